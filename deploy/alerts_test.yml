# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: all is well for ten minutes, and then nothing is
    interval: 1m
    input_series:
      - {series: 'shardhelm_problems', values: 0x10 1x60}
      - {series: 'shardhelm_node_up{node="w"}', values: 1x10 0x60}
      - {series: 'shardhelm_link_up{router="coordinator",node="w"}', values: 1x10 0x60}
      - {series: 'shardhelm_node_other_database{node="w"}', values: 0x10 1x60}
      - {series: 'shardhelm_node_went_back{node="w"}', values: 0x10 1x60}
      - {series: 'shardhelm_gateway_switched_on', values: 1x10 1x60}
      - {series: 'shardhelm_gateways', values: 2x10 0x60}
      - {series: 'shardhelm_node_in_doubt_transactions{node="w"}', values: 0x10 3x60}
      - {series: 'shardhelm_jobs_failed', values: 0x10 1x60}
      - {series: 'shardhelm_jobs_stuck', values: 0x10 1x60}
      - {series: 'shardhelm_drift_findings{node="w"}', values: 0x10 4x60}
      - {series: 'shardhelm_drift_checked_timestamp_seconds', values: 0x10 0x60}
      - {series: 'shardhelm_node_connections{node="w"}', values: 10x10 95x60}
      - {series: 'shardhelm_node_max_connections{node="w"}', values: 100x10 100x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: ShardhelmNodeDown
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: critical, node: w}, exp_annotations: {summary: "w does not answer, or takes no writes."}}]
      - alertname: ShardhelmLinkBroken
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: critical, router: coordinator, node: w}, exp_annotations: {summary: "coordinator cannot use its link to w."}}]
      - alertname: ShardhelmOtherDatabase
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: critical, node: w}, exp_annotations: {summary: "The database at the address of w is empty, or is another node."}}]
      - alertname: ShardhelmNodeWentBack
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: critical, node: w}, exp_annotations: {summary: "w has lost commits."}}]
      - alertname: ShardhelmNoGateway
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: "The links go to a gateway, and none is running."}}]
      - alertname: ShardhelmTransactionsInDoubt
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: critical, node: w}, exp_annotations: {summary: "Prepared transactions hold their locks on w."}}]
      - alertname: ShardhelmJobFailed
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "A job has failed, and has not been run again."}}]
      - alertname: ShardhelmJobStuck
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "A job cannot finish its clean-up."}}]
      - alertname: ShardhelmDrift
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: warning, node: w}, exp_annotations: {summary: "w has drifted."}}]
      - alertname: ShardhelmDriftNotChecked
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "Drift has not been measured for an hour."}}]
      - alertname: ShardhelmConnectionsShort
        eval_time: 65m
        exp_alerts: [{exp_labels: {severity: warning, node: w}, exp_annotations: {summary: "w uses over 90% of max_connections."}}]
      - alertname: ShardhelmConsoleAbsent
        eval_time: 90m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: "No console is being scraped, so no other alert can fire."}}]
