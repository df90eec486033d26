# Prometheus rules for a console's /metrics. With several consoles, each alert fires once.
groups:
  - name: shardhelm
    rules:
      - alert: ShardhelmConsoleAbsent
        expr: absent(shardhelm_problems)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No console is being scraped, so no other alert can fire."}
      - alert: ShardhelmNodeDown
        expr: max by (node) (shardhelm_node_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.node }} does not answer, or takes no writes."}
      - alert: ShardhelmLinkBroken
        expr: max by (router, node) (shardhelm_link_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.router }} cannot use its link to {{ $labels.node }}."}
      - alert: ShardhelmOtherDatabase
        expr: max by (node) (shardhelm_node_other_database) == 1
        labels: {severity: critical}
        annotations: {summary: "The database at the address of {{ $labels.node }} is empty, or is another node."}
      - alert: ShardhelmNodeWentBack
        expr: max by (node) (shardhelm_node_went_back) == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.node }} has lost commits."}
      - alert: ShardhelmNoGateway
        expr: max(shardhelm_gateway_switched_on) == 1 and max(shardhelm_gateways) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The links go to a gateway, and none is running."}
      - alert: ShardhelmTransactionsInDoubt
        expr: max by (node) (shardhelm_node_in_doubt_transactions) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Prepared transactions hold their locks on {{ $labels.node }}."}
      - alert: ShardhelmJobFailed
        expr: max(shardhelm_jobs_failed) > 0
        labels: {severity: warning}
        annotations: {summary: "A job has failed, and has not been run again."}
      - alert: ShardhelmJobStuck
        expr: max(shardhelm_jobs_stuck) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A job cannot finish its clean-up.}
      # A reference copy that has come apart is mended before this fires.
      - alert: ShardhelmDrift
        expr: max by (node) (shardhelm_drift_findings) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} has drifted."}
      - alert: ShardhelmDriftNotChecked
        expr: time() - max(shardhelm_drift_checked_timestamp_seconds) > 3600
        labels: {severity: warning}
        annotations: {summary: Drift has not been measured for an hour.}
      - alert: ShardhelmConnectionsShort
        expr: max by (node) (shardhelm_node_connections / (shardhelm_node_max_connections > 0)) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} uses over 90% of max_connections."}
