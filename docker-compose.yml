# Redis, a broker and relays in two regions, on one machine: docker compose up
# Every published port is encrypted and pinned. Rooms are off, because their protocol is in the clear.
name: culvert

x-confined: &confined
  restart: unless-stopped
  user: "65532:65532" # who owns the secrets
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # it rotates its files

x-health: &health
  interval: 5s
  timeout: 3s
  retries: 3
  start_period: 10s

x-relay: &relay
  <<: *confined
  build: .
  environment:
    CULVERT_BROKER: https://broker:7700
    CULVERT_BROKER_PIN_FILE: /secrets/relay/broker-pin
    CULVERT_RELAY_SECRET_FILE: /secrets/relay/relay-secret
    CULVERT_PUBLIC_HOST: ${CULVERT_PUBLIC_HOST:-127.0.0.1}
    CULVERT_DRAIN_TIMEOUT: 30s
  volumes: ["relay:/secrets/relay:ro"]
  stop_grace_period: 45s # the drain, and then time to move the matches that are left
  depends_on:
    broker: {condition: service_healthy}

services:
  # This makes random secrets the first time, unless .env gives them. Each part mounts only its own.
  secrets:
    <<: *confined
    build: .
    restart: "no"
    network_mode: none
    command: [secrets, --dir=/secrets]
    environment:
      CULVERT_API_KEYS: ${CULVERT_API_KEYS:-}
      CULVERT_RELAY_SECRET: ${CULVERT_RELAY_SECRET:-}
      CULVERT_ADMIN_TOKEN: ${CULVERT_ADMIN_TOKEN:-}
      CULVERT_REDIS_PASSWORD: ${CULVERT_REDIS_PASSWORD:-}
      CULVERT_SIGNING_KEY: ${CULVERT_SIGNING_KEY:-}
    volumes: ["broker:/secrets/broker", "relay:/secrets/relay", "redis:/secrets/redis", "game:/secrets/game"]

  redis:
    <<: *confined
    image: redis:8-alpine
    # Nothing is saved, as relays refill an empty store. Standard input keeps the password out of ps, and sed escapes it for Redis.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass "$$(sed 's/[\\"]/\\&/g' /secrets/redis/redis-password)"
        save ""
        maxmemory 512mb
        maxmemory-policy noeviction
        END
    volumes: ["redis:/secrets/redis:ro"]
    networks: [store]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, sh, -c, "REDISCLI_AUTH=$$(cat /secrets/redis/redis-password) redis-cli ping | grep -q PONG"]

  broker:
    <<: *confined
    build: .
    command: [broker, "--redis=redis://redis:6379", "--metrics-addr=:9700"]
    environment:
      CULVERT_PUBLIC_URL: https://${CULVERT_PUBLIC_HOST:-127.0.0.1}:7700
      CULVERT_API_KEYS_FILE: /secrets/broker/api-keys
      CULVERT_RELAY_SECRET_FILE: /secrets/broker/relay-secret
      CULVERT_ADMIN_TOKEN_FILE: /secrets/broker/admin-token
      CULVERT_REDIS_PASSWORD_FILE: /secrets/broker/redis-password
      CULVERT_SIGNING_KEY_FILE: /secrets/broker/signing.pem
    volumes: ["broker:/secrets/broker:ro"]
    ports: ["7700:7700/tcp"]
    networks: [default, store]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, culvert, health, "--url=http://127.0.0.1:9700/health"]

  # Tickets name the port that a relay binds, so each is published under its own number.
  relay-eu:
    <<: *relay
    command: [relay, --relay-id=eu-1, --region=eu, --region-name=Europe, --pipe-port=7772, "--metrics-addr=:9772"]
    ports: ["7772:7772/udp", "7772:7772/tcp"]
    healthcheck:
      <<: *health
      test: [CMD, culvert, health, "--url=http://127.0.0.1:9772/health"]

  relay-us:
    <<: *relay
    command: [relay, --relay-id=us-1, --region=us, --region-name=America, --pipe-port=7782, "--metrics-addr=:9782"]
    ports: ["7782:7782/udp", "7782:7782/tcp"]
    healthcheck:
      <<: *health
      test: [CMD, culvert, health, "--url=http://127.0.0.1:9782/health"]

  # This stands in for a game server, and runs only when it is asked for.
  game:
    <<: *confined
    build: .
    restart: "no"
    profiles: [game]
    environment:
      CULVERT_BROKER: https://broker:7700
      CULVERT_BROKER_PIN_FILE: /secrets/game/broker-pin
      CULVERT_API_KEY_FILE: /secrets/game/api-key
    volumes: ["game:/secrets/game:ro"]

  ready:
    <<: *confined
    image: redis:8-alpine # for its shell
    network_mode: none
    init: true
    # It stays, since "up --wait" takes an exit for a failure.
    command:
      - sh
      - -c
      - |
        echo "The fleet is ready. Get a ticket with:"
        echo "  docker compose run --rm game token --match demo --pipe chat --player alice"
        echo "A game server needs https://${CULVERT_PUBLIC_HOST:-127.0.0.1}:7700, the pin above, and the API key from:"
        echo "  docker compose cp secrets:/secrets/game/api-key ."
        exec tail -f /dev/null
    depends_on:
      relay-eu: {condition: service_healthy}
      relay-us: {condition: service_healthy}

networks:
  store: {internal: true}

volumes:
  broker:
  relay:
  redis:
  game:
