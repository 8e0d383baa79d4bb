name: effectd

x-effectd: &effectd
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  volumes:
    - data:/data

x-redis: &redis
  image: redis:7.4-alpine
  restart: unless-stopped
  healthcheck:
    test: ["CMD", "redis-cli", "ping"]
    interval: 5s

services:
  effectd:
    <<: *effectd
    command: ["serve", "--host", "0.0.0.0", "--demo"]
    # Without keys this is safe only because the port is published on loopback. Set keys before you change that.
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      EFFECTD_REDIS_URL: redis://redis:6379/0
      EFFECTD_BROKER_URL: ${EFFECTD_BROKER_URL:-}
      EFFECTD_WORKERS: ${EFFECTD_WORKERS:-}
      EFFECTD_PUBLIC_URL: ${EFFECTD_PUBLIC_URL:-}
      EFFECTD_API_KEYS: ${EFFECTD_API_KEYS:-}
      EFFECTD_READ_KEYS: ${EFFECTD_READ_KEYS:-}
      EFFECTD_ALLOW_OPEN_NETWORK: "true"
      EFFECTD_ALLOWED_HOSTS: effectd
    depends_on:
      redis:
        condition: service_healthy

  redis:
    <<: *redis
    command: ["redis-server", "--maxmemory", "256mb", "--maxmemory-policy", "allkeys-lru", "--save", ""]

  # EFFECTD_BROKER_URL=redis://broker:6379/0 docker compose --profile workers up --scale worker=3
  broker:
    <<: *redis
    profiles: [workers]
    # Apart from the cache, which evicts.
    command: ["redis-server", "--maxmemory", "512mb", "--maxmemory-policy", "noeviction", "--save", ""]

  worker:
    <<: *effectd
    profiles: [workers]
    command: ["worker"]
    environment:
      EFFECTD_BROKER_URL: redis://broker:6379/0
      EFFECTD_WORKERS: ${EFFECTD_WORKERS:-2}
    healthcheck:
      disable: true
    depends_on:
      broker:
        condition: service_healthy

  # docker compose --profile monitoring up
  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes:
      - ./docker/prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    ports:
      - "127.0.0.1:3000:3000"
    environment:
      GF_PLUGINS_PREINSTALL_SYNC: yesoreyeram-infinity-datasource
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      EFFECTD_KEY: ${EFFECTD_KEY:-none}
    volumes:
      - ./docker/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./docker/grafana/dashboards:/var/lib/grafana/dashboards:ro

volumes:
  data:
