# Set the three secrets in .env first; see docs/operating.md.
#   docker compose up                  the server on :8000, Prometheus on :9090, Grafana on :3000
#   docker compose --profile gpu up    also a GPU replica on :8001 and a GPU worker
name: geocluster

x-cpu: &cpu
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  volumes: [models:/models, cache:/cache]
  depends_on: [redis]

x-gpu: &gpu
  <<: *cpu
  profiles: [gpu]
  build:
    context: .
    args: {EXTRAS: "files,gds,gpu"}
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

x-server: &server
  environment:
    GEOCLUSTER_REDIS: redis://redis:6379/0
    GEOCLUSTER_API_KEY: ${GEOCLUSTER_API_KEY:?set it in .env}
    GEOCLUSTER_QUERY_KEY: ${GEOCLUSTER_QUERY_KEY:?set it in .env}
  networks:
    default: {aliases: [replicas]}
    queue: {}

# A worker opens uploaded files, so it gets no keys and no route out.
x-worker: &worker
  command: [worker]
  environment:
    GEOCLUSTER_REDIS: redis://redis:6379/0
  networks: [queue]
  healthcheck: {disable: true}

services:
  server:
    <<: [*cpu, *server]
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: [*cpu, *worker]

  server-gpu:
    <<: [*gpu, *server]
    ports: ["127.0.0.1:8001:8000"]

  worker-gpu:
    <<: [*gpu, *worker]

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --save, ""]
    restart: unless-stopped
    networks: [queue]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [query_key]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/geocluster.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/geocluster.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/geocluster.json:ro
      - grafana:/var/lib/grafana

networks:
  queue: {internal: true}

secrets:
  query_key: {environment: GEOCLUSTER_QUERY_KEY}

volumes:
  models:
  cache:
  prometheus:
  grafana:
