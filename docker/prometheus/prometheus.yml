global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: effectd
    # If the service has keys, put a read-only one in a file:
    # authorization:
    #   credentials_file: /run/secrets/effectd_key
    static_configs:
      - targets: ["effectd:8000"]
