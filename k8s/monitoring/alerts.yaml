# Prometheus rules for one installation. docs/monitoring.md says what to do about each alert.
groups:
  - name: nodeherd.services
    rules:
      - alert: NodeherdAbsent
        expr: absent(nodeherd_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus scrapes no nodeherd service.
      - alert: NodeherdNotReady
        expr: min by (component) (nodeherd_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} is not ready. Its /ready names the cause."
      - alert: NodeherdStalled
        expr: min by (component) (nodeherd_alive) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} has work and makes no progress."
      - alert: NodeherdQueueNotServed
        expr: min by (queue) (min_over_time(nodeherd_queue_depth[5m])) > 10
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Tasks pile up in the queue {{ $labels.queue }}."
      - alert: NodeherdNotPlanning
        expr: time() - max by (scope) (max_over_time(nodeherd_last_plan_timestamp_seconds[1d])) > 180
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.scope }} plan for {{ $value | humanizeDuration }}."
      - alert: NodeherdViewStale
        expr: time() - max by (of) (nodeherd_view_timestamp_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Plans rest on an old view of the {{ $labels.of }}."

  - name: nodeherd.nodes
    rules:
      - alert: NodeherdPodsPending
        expr: max(nodeherd_oldest_pending_pod_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods have found no node for a long time. `nodeherd status` gives the reasons.
      - alert: NodeherdPriceCapReached
        expr: max(nodeherd_pending_pods{reason="PriceCapReached"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "--max-price-per-hour keeps {{ $value }} pods from getting a node."
      - alert: NodeherdScalingHeld
        expr: max by (reason) (nodeherd_scaling_held) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The cluster is not being scaled: {{ $labels.reason }}."
      - alert: NodeherdLaunchesFailing
        expr: max by (node_group) (avg_over_time(nodeherd_group_backed_off[20m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_group }} keeps failing to launch machines."
      - alert: NodeherdActionsFailing
        expr: sum by (kind) (increase(nodeherd_actions_total{outcome="failed"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} actions fail. See `nodeherd history --failed`."
      - alert: NodeherdDrainStuck
        expr: max(nodeherd_oldest_action_seconds{kind="Retire"}) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: A node has been leaving for over four hours.
      - alert: NodeherdLeftPaused
        expr: max by (activity) (nodeherd_pauses) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.activity }} has been paused for four hours."
      - alert: NodeherdCycleFailed
        expr: max(nodeherd_cycles{phase="Failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A CycleNodeRequest has failed. Retry it, or delete it.

  - name: nodeherd.janitor
    rules:
      - alert: NodeherdJanitorNotSweeping
        expr: time() - max by (server) (nodeherd_janitor_last_sweep_timestamp_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No sweep of {{ $labels.server }} has finished for {{ $value | humanizeDuration }}."
      - alert: NodeherdJobsGivenUp
        expr: sum by (server) (increase(nodeherd_janitor_jobs_total{outcome="givenUp"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.server }} keeps losing its worker, and is no longer requeued."
