# Scrapes one gateway and one backend, as `./dev up` runs them:
#
#   prometheus --config.file config/prometheus.yml
#
# The alert rules and the Grafana dashboard expect these two job names.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: levee
    # The gateway's LEVEE_ADMIN_TOKEN, in a file named relative to this one. Leave it out if the gateway has none.
    authorization:
      credentials_file: ../.dev/token
    static_configs:
      - targets: ["127.0.0.1:8090"]

  - job_name: levee-backend
    static_configs:
      - targets: ["127.0.0.1:8081"]
