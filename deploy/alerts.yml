# Prometheus alert rules, for a scrape job named culvert. alerts_test.yml tests them.
groups:
  - name: culvert
    rules:
      - alert: CulvertDown
        expr: up{job="culvert"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: The server does not answer.}
      - alert: CulvertStoreDown
        expr: culvert_broker_store_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The broker cannot use its store, so it issues no tickets."}
      - alert: CulvertRelayCutOff
        expr: culvert_relay_heartbeat_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No broker answers the relay, so it gets no new matches."}
      - alert: CulvertBrokerErrors
        expr: |
          sum by (instance) (rate(culvert_broker_requests_total{code=~"5.."}[5m]))
            / sum by (instance) (rate(culvert_broker_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations: {summary: The broker fails over 5% of its requests.}
      - alert: CulvertVoiceDropped
        expr: |
          sum by (instance) (rate(culvert_relay_drops_total{reason=~"stale|backlog"}[5m]))
            / sum by (instance) (rate(culvert_relay_queue_delay_seconds_count{delivery!="reliable"}[5m])) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The relay or its players' links cannot keep up.}
      - alert: CulvertLimitReached
        expr: rate(culvert_relay_limit_refusals_total[5m]) > 0 or rate(culvert_broker_limit_refusals_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: A limit keeps turning players away.}
      - alert: CulvertCertificateNotRenewed
        expr: culvert_certificate_order_failures > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: Orders for the domain's certificate fail. The log names the cause.}
      - alert: CulvertCertificateExpiring
        expr: culvert_certificate_expiry_timestamp_seconds - time() < 86400
        for: 15m
        labels: {severity: page}
        annotations: {summary: "The domain has no certificate, or it runs out within a day."}
