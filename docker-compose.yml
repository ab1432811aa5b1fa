# Redis, a broker and relays in two regions, on one machine. docs/deploy.md says how to make the .env that it needs.
# Every published port is encrypted and pinned. Rooms are off, because their protocol is in the clear.
name: culvert

x-confined: &confined
  restart: unless-stopped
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
    CULVERT_BROKER_PIN: ${CULVERT_BROKER_PIN:-} # empty until the broker has first run
    CULVERT_RELAY_SECRET: ${CULVERT_RELAY_SECRET:?see .env.example}
    CULVERT_PUBLIC_HOST: ${CULVERT_PUBLIC_HOST:?see .env.example}
    CULVERT_DRAIN_TIMEOUT: 30s
  stop_grace_period: 45s # the drain, and then time to move the matches that are left
  depends_on:
    broker: {condition: service_healthy}

services:
  redis:
    <<: *confined
    image: redis:8-alpine
    user: redis
    # Nothing is saved, as relays refill an empty store. Standard input keeps the password out of ps.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass "$$REDISCLI_AUTH"
        save ""
        maxmemory 512mb
        maxmemory-policy noeviction
        END
    environment:
      REDISCLI_AUTH: ${CULVERT_REDIS_PASSWORD:?see .env.example}
    networks: [store]
    healthcheck:
      <<: *health
      test: [CMD, sh, -c, redis-cli ping | grep -q PONG]

  broker:
    <<: *confined
    build: .
    command: [broker, "--redis=redis://redis:6379", "--metrics-addr=:9700"]
    environment:
      CULVERT_PUBLIC_URL: https://${CULVERT_PUBLIC_HOST:?see .env.example}:7700
      CULVERT_API_KEYS: ${CULVERT_API_KEYS:?see .env.example}
      CULVERT_RELAY_SECRET: ${CULVERT_RELAY_SECRET:?see .env.example}
      CULVERT_ADMIN_TOKEN: ${CULVERT_ADMIN_TOKEN:-} # without it, the admin routes are off
      CULVERT_REDIS_PASSWORD: ${CULVERT_REDIS_PASSWORD:?see .env.example}
      CULVERT_SIGNING_KEY: ${CULVERT_SIGNING_KEY:?see .env.example}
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

networks:
  store: {internal: true}
