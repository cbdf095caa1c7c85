# Prometheus alert rules. config/alerts.test.yml checks them: promtool test rules config/alerts.test.yml

groups:
  - name: levee-gateway
    rules:
      - alert: LeveeDown
        expr: up{job=~"levee|levee-backend"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} cannot be scraped"
          description: It is down or unreachable, or it refuses Prometheus's token.

      - alert: LeveeRedisDown
        expr: levee_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis"
          description: Purges fail, entries are kept only for cut_off_ttl, and the origin takes more load.

      - alert: LeveeLeaseLost
        expr: levee_purge_log_leased == 0 unless levee_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} reaches Redis but holds no lease"
          description: Redis is slow, full or read-only. The dashboard names the cause.

      - alert: LeveePurgesFailing
        expr: increase(levee_purge_failures_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Purges from {{ $labels.instance }} were not acknowledged
          description: Those of writes are retried. Those from the admin API must be sent again.

      - alert: LeveeUpstreamDown
        expr: max by (upstream) (levee_upstream_server_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No node can use any server of upstream {{ $labels.upstream }}
          description: Only cached responses are served.

      - alert: LeveeUpstreamServerDown
        expr: min by (upstream, server) (levee_upstream_server_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Server {{ $labels.server }} of upstream {{ $labels.upstream }} is down
          description: At least one node has taken it out of use.

      - alert: LeveeUpstreamOverloaded
        expr: sum by (upstream) (rate(levee_upstream_refusals_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Requests for upstream {{ $labels.upstream }} are being turned away
          description: It is at max_in_flight and its queue is full. Cache more, or add servers.

      - alert: LeveeServerErrors
        expr: |
          sum by (route) (rate(levee_responses_total{class="5xx"}[5m]))
            / (sum by (route) (rate(levee_responses_total[5m])) > 1) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of responses on {{ $labels.route }} are 5xx"
          description: Routes with under one request a second are left out.

      - alert: LeveeDiskFailing
        expr: levee_disk_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The disk tier of {{ $labels.instance }} is failing
          description: Requests succeed, but more of them reach the origin. The dashboard and the log have the cause.

      - alert: LeveeGuardOpen
        expr: levee_guard_in_force == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Guard {{ $labels.guard }} on {{ $labels.instance }} lets everything through
          description: Requests for absent ids reach the origin. Check the guard's source.

      - alert: LeveeGuardNotRebuilt
        expr: increase(levee_guard_download_failures_total[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Guard {{ $labels.guard }} on {{ $labels.instance }} cannot download its ids
          description: Rows that were inserted behind the origin's back are refused until it can.

      - alert: LeveeCertificateExpiring
        # A sixth of its life, and at most three weeks. By then a renewal is well overdue.
        expr: >
          levee_certificate_expiry_time_seconds - time()
          < clamp_max((levee_certificate_expiry_time_seconds - levee_certificate_start_time_seconds) / 6, 21 * 86400)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The certificate of {{ $labels.certificate }} on {{ $labels.instance }} is about to expire, or has"
          description: Replace the file and reload. For `acme`, the log and the dashboard say why orders fail.

      - alert: LeveeCertificateOrdersFailing
        expr: sum(increase(levee_acme_failures_total[2h])) > 1.5
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Orders for a certificate fail
          description: The old certificate stays in use, if there is one. The log and the dashboard have the cause.

      - alert: LeveeDatabaseBehind
        expr: max by (database) (levee_database_lag_seconds) > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Changes in the database {{ $labels.database }} are not being purged"
          description: Pages may be stale, and PostgreSQL keeps its log meanwhile. The dashboard has the cause.

  - name: levee-backend
    rules:
      - alert: LeveeBackendBinlogBehind
        expr: max(levee_backend_binlog_lag_seconds) > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Changes made in SQL are not being purged
          description: Readers may get the older version. The backends' logs have the cause.

      - alert: LeveeBackendPurgesOverdue
        expr: max(levee_backend_outbox_overdue) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Committed writes have not been purged
          description: Readers may get the older version. Check that the backends reach Redis.

      - alert: LeveeOrdersNotWritten
        expr: max(levee_backend_orders_queued) > 0 and sum(rate(levee_backend_orders_written_total[2m])) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} accepted orders are waiting, and none is being written"
          description: Check the database, and RabbitMQ if it is used.

      - alert: LeveeOrdersFailed
        expr: max(delta(levee_backend_dead_letters[15m])) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Accepted orders could not be written
          description: They are recorded as dead letters, and their buyers are told that they failed.

      - alert: LeveeWebhookFailing
        expr: max(levee_backend_webhooks_failing) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A webhook is not taking its order events
          description: They wait, and none is lost. The backends' logs have the cause.
