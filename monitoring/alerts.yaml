# Prometheus alerting rules for muster, whose metrics docs/monitoring.md describes. Load this as a
# rule file or, with the Prometheus operator, put its contents under a PrometheusRule's `spec`.
groups:
  - name: muster
    rules:
      - alert: MusterHasNoLeader
        expr: absent(muster_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No job is being admitted or recovered. Running jobs run on.
          description: Read the controller's log, and check that Prometheus can scrape it.
      - alert: MusterKeepsFailing
        expr: sum(rate(muster_reconcile_errors_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some of the controller's writes keep being refused.
          description: Its log names the object and the refusal.
      - alert: MusterQueueIsInactive
        expr: >
          kueue_cluster_queue_status{status="pending"} == 1
          and on (cluster_queue) sum by (cluster_queue) (kueue_pending_workloads) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster_queue }} has jobs waiting, and admits none."
          description: "`muster queues -A` says why."
      - alert: MusterJobsCannotStart
        expr: >
          sum by (cluster_queue, reason)
          (muster_waiting_jobs{reason=~"NoNode|NoQueue|WrongNamespace|TooLarge|NoFlavor|Invalid"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} jobs will not start until something is changed: {{ $labels.reason }}."
          description: "`muster jobs -A` gives the remedy for each."
      - alert: MusterJobWaitsLong
        expr: muster_oldest_wait_seconds > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: A job has waited for over a day in {{ $labels.cluster_queue }}.
          description: "`muster why JOB` says for what."
      - alert: MusterMachinesAreFailing
        expr: sum(increase(muster_restarts_total{cause="machine"}[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: Jobs keep losing their machines.
          description: The controller's log names the nodes, under the reason MachineFault.
      - alert: MusterHistoryIsBehind
        expr: muster_history_up == 0 or muster_history_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The history is not being written. Jobs are not affected.
          description: The controller's log gives the database's error.
      - alert: MusterHistoryLosesJobs
        expr: increase(muster_history_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some jobs will be missing from the history.
          description: Bring the database back. If it is up, the controller's log names the jobs.
