groups:
- name: effectd
  rules:
  - alert: EffectdDown
    expr: up{job="effectd"} == 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: effectd does not answer scrapes.
  - alert: EffectdNoWorkers
    expr: effectd_workers == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No worker is ready, so only cached answers are served.
  - alert: EffectdCacheDown
    expr: effectd_cache_up == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Redis is down or refuses writes. Answers are right, but replicas share neither results nor jobs.
  - alert: EffectdErrors
    expr: sum(increase(effectd_failures_total{status="500"}[5m])) > 0
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: Requests are failing unexpectedly. The log has each one's stack.
  - alert: EffectdDiskFull
    expr: sum(increase(effectd_failures_total{status="507"}[5m])) > 0
    for: 0m
    labels:
      severity: critical
    annotations:
      summary: The disk is full, and registrations are refused.
  - alert: EffectdWorkersRestarting
    expr: increase(effectd_worker_restarts_total[15m]) > 10
    for: 0m
    labels:
      severity: warning
    annotations:
      summary: Workers keep dying or timing out. A model may loop or exhaust memory.
  - alert: EffectdQueueSlow
    expr: histogram_quantile(0.95, sum by (le) (rate(effectd_queue_wait_seconds_bucket[10m]))) > 5
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Jobs wait over 5 s for a worker. Add workers.
