# Each alert stays quiet for a healthy fleet, and fires for the fault that it is about. One value is one minute.

rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="levee", instance="a"}', values: 1+0x60 0+0x60 }
      - { series: 'levee_redis_up{instance="a"}', values: 1+0x60 0+0x60 }
      - { series: 'levee_redis_up{instance="b"}', values: 1+0x120 }
      - { series: 'levee_purge_log_leased{instance="a"}', values: 1+0x60 0+0x60 }
      - { series: 'levee_purge_log_leased{instance="b"}', values: 1+0x60 0+0x60 }
      - { series: 'levee_purge_failures_total{instance="a"}', values: 3+0x60 3+1x60 }
      - { series: 'levee_upstream_server_up{instance="a", upstream="shop", server="s"}', values: 1+0x60 0+0x60 }
      - { series: 'levee_upstream_refusals_total{instance="a", upstream="shop"}', values: 9+0x60 9+9x60 }
      - { series: 'levee_responses_total{route="/busy", class="2xx"}', values: 0+600x120 }
      - { series: 'levee_responses_total{route="/busy", class="5xx"}', values: 0+6x60 360+60x60 }
      - { series: 'levee_responses_total{route="/rare", class="5xx"}', values: 0+1x120 }
      - { series: 'levee_guard_in_force{instance="a", guard="shops"}', values: 1+0x60 0+0x60 }
      - { series: 'levee_guard_download_failures_total{instance="a", guard="shops"}', values: 0+0x60 0+1x60 }
      - { series: 'levee_certificate_start_time_seconds{instance="a", certificate="acme"}', values: 0+0x120 }
      - { series: 'levee_certificate_expiry_time_seconds{instance="a", certificate="acme"}', values: 6000+0x120 }
      - { series: 'levee_acme_failures_total{instance="a"}', values: 0+0x30 1+0x29 2+1x60 }
      - { series: 'levee_database_lag_seconds{instance="a", database="shop"}', values: 1+0x60 0+60x60 }
      - { series: levee_backend_binlog_lag_seconds, values: 1+0x60 0+60x60 }
      - { series: levee_backend_outbox_overdue, values: 0+0x60 2+0x60 }
      - { series: levee_backend_orders_queued, values: 5+0x120 }
      - { series: levee_backend_orders_written_total, values: 0+100x60 6000+0x60 }
      - { series: levee_backend_dead_letters, values: 4+0x60 4+1x60 }
      - { series: levee_backend_webhooks_failing, values: 0+0x60 1+0x60 }
      - { series: levee_disk_failing, values: 0+0x60 1+0x60 }
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 59m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 119m
        exp_samples:
          - { labels: '{alertname="LeveeDown"}', value: 1 }
          - { labels: '{alertname="LeveeRedisDown"}', value: 1 }
          - { labels: '{alertname="LeveeLeaseLost"}', value: 1 }
          - { labels: '{alertname="LeveePurgesFailing"}', value: 1 }
          - { labels: '{alertname="LeveeUpstreamDown"}', value: 1 }
          - { labels: '{alertname="LeveeUpstreamServerDown"}', value: 1 }
          - { labels: '{alertname="LeveeUpstreamOverloaded"}', value: 1 }
          - { labels: '{alertname="LeveeServerErrors"}', value: 1 }
          - { labels: '{alertname="LeveeGuardOpen"}', value: 1 }
          - { labels: '{alertname="LeveeGuardNotRebuilt"}', value: 1 }
          - { labels: '{alertname="LeveeCertificateExpiring"}', value: 1 }
          - { labels: '{alertname="LeveeCertificateOrdersFailing"}', value: 1 }
          - { labels: '{alertname="LeveeDatabaseBehind"}', value: 1 }
          - { labels: '{alertname="LeveeBackendBinlogBehind"}', value: 1 }
          - { labels: '{alertname="LeveeBackendPurgesOverdue"}', value: 1 }
          - { labels: '{alertname="LeveeOrdersNotWritten"}', value: 1 }
          - { labels: '{alertname="LeveeOrdersFailed"}', value: 1 }
          - { labels: '{alertname="LeveeWebhookFailing"}', value: 1 }
          - { labels: '{alertname="LeveeDiskFailing"}', value: 1 }
