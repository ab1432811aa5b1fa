# Two brokers behind a load balancer, and a relay on each node that is labelled culvert-relay=true.
# It needs a Redis, an image that you have built and pushed, and the two Secrets of docs/deploy.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: culvert}
data:
  CULVERT_PUBLIC_URL: https://broker.example.com:7700
  CULVERT_REDIS: redis://redis:6379
  CULVERT_REGION: eu
---
apiVersion: v1
kind: Service
metadata: {name: culvert-broker}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local # limits count by the caller's address
  selector: {app: culvert-broker}
  ports: [{name: api, port: 7700}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: culvert-broker}
spec:
  replicas: 2
  selector: {matchLabels: {app: culvert-broker}}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {app: culvert-broker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9700"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: broker
          image: registry.example.com/culvert
          args: [broker, "--metrics-addr=:9700"]
          envFrom: [{configMapRef: {name: culvert}}]
          env:
            - {name: CULVERT_API_KEYS_FILE, value: /secrets/api-keys}
            - {name: CULVERT_RELAY_SECRET_FILE, value: /secrets/relay-secret}
            - {name: CULVERT_ADMIN_TOKEN_FILE, value: /secrets/admin-token}
            - {name: CULVERT_REDIS_PASSWORD_FILE, value: /secrets/redis-password}
            - {name: CULVERT_SIGNING_KEY_FILE, value: /secrets/signing.pem}
          ports: [{name: api, containerPort: 7700}, {name: metrics, containerPort: 9700}]
          readinessProbe: {httpGet: {path: /health, port: metrics}, periodSeconds: 2, timeoutSeconds: 3}
          lifecycle: {preStop: {sleep: {seconds: 5}}} # until the balancer has stopped sending here
          resources: {requests: {cpu: 250m}, limits: {memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: secrets, mountPath: /secrets, readOnly: true}]
      volumes: [{name: secrets, secret: {secretName: culvert-broker, defaultMode: 0440}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: culvert-broker}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: culvert-broker}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: culvert-relay}
spec:
  selector: {matchLabels: {app: culvert-relay}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 1}}
  template:
    metadata:
      labels: {app: culvert-relay}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9772"}
    spec:
      nodeSelector: {culvert-relay: "true"}
      terminationGracePeriodSeconds: 310 # the drain, and then time to move the matches that are left
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: relay
          image: registry.example.com/culvert
          args: [relay, "--broker=https://culvert-broker:7700", "--metrics-addr=:9772", --drain-timeout=5m]
          envFrom: [{configMapRef: {name: culvert}}]
          env:
            - {name: CULVERT_RELAY_ID, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Players dial the node. If its own address is private, give its public name, such as $(CULVERT_RELAY_ID).example.com.
            - {name: CULVERT_PUBLIC_HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: CULVERT_RELAY_SECRET_FILE, value: /secrets/relay-secret}
            - {name: CULVERT_BROKER_PIN_FILE, value: /secrets/broker-pin}
          ports:
            - {name: pipes-udp, containerPort: 7772, hostPort: 7772, protocol: UDP}
            - {name: pipes-tcp, containerPort: 7772, hostPort: 7772}
            - {name: metrics, containerPort: 9772}
          # There is no liveness probe, as a relay that has lost its brokers still carries its players.
          readinessProbe: {httpGet: {path: /health, port: metrics}, periodSeconds: 2}
          resources: {requests: {cpu: "1"}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: secrets, mountPath: /secrets, readOnly: true}]
      volumes: [{name: secrets, secret: {secretName: culvert-relay, defaultMode: 0440}}]
