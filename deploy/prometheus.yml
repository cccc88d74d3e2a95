global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: geocluster
    authorization:
      credentials_file: /run/secrets/query_key
    # Every running server has this alias in docker-compose.yml.
    dns_sd_configs:
      - {names: [replicas], type: A, port: 8000, refresh_interval: 10s}
