# To merge into your own. The alerts and the dashboard expect the job's name.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: stitch
    scrape_interval: 15s
    dns_sd_configs:
      - names: [stitch-workers.default.svc.cluster.local]
        type: A
        port: 6066
