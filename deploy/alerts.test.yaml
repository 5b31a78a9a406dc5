# promtool test rules deploy/alerts.test.yaml
rule_files: [poolwatch/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: two replicas page once, for the cause and not its consequence
    interval: 1m
    input_series:
      - {series: 'poolwatch_finding{pod="a", pool_namespace="llm", pool="qwen", code="overloaded", severity="critical"}', values: 1x5}
      - {series: 'poolwatch_finding{pod="b", pool_namespace="llm", pool="qwen", code="overloaded", severity="critical"}', values: 1x5}
      - {series: 'poolwatch_finding{pod="a", pool_namespace="llm", pool="qwen", code="ttl-expired", severity="critical", caused_by="overloaded"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: InferencePoolCritical, exp_alerts: []}
      - eval_time: 2m
        alertname: InferencePoolCritical
        exp_alerts:
          - exp_labels: {severity: critical, pool_namespace: llm, pool: qwen, code: overloaded}
            exp_annotations:
              summary: "llm/qwen is failing its top band: overloaded."
              description: ""
              moment_url: http://localhost:8000/pools/llm/qwen/?at=0
              dashboard_url: http://localhost:8000/pools/llm/qwen/
              runbook_url: http://localhost:8000/runbook/#overloaded
  - name: the largest cause ends the summary
    interval: 1m
    input_series:
      - {series: 'poolwatch_finding{pool_namespace="llm", pool="qwen", code="overloaded", severity="critical"}', values: 1x5}
      - {series: 'poolwatch_pool_why{pool_namespace="llm", pool="qwen", title="Fewer endpoints"}', values: 2x5}
      - {series: 'poolwatch_pool_why{pool_namespace="llm", pool="qwen", title="More requests from ocr"}', values: 1x5}
      - {series: 'poolwatch_pool_why{pool_namespace="llm", pool="other", title="EPP rollout"}', values: 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: InferencePoolCritical
        exp_alerts:
          - exp_labels: {severity: critical, pool_namespace: llm, pool: qwen, code: overloaded}
            exp_annotations:
              summary: "llm/qwen is failing its top band: overloaded. More requests from ocr."
              description: ""
              moment_url: http://localhost:8000/pools/llm/qwen/?at=0
              dashboard_url: http://localhost:8000/pools/llm/qwen/
              runbook_url: http://localhost:8000/runbook/#overloaded
  - name: the words change and the alert goes on, with its owner and the moment at which it began
    interval: 1m
    input_series:
      - {series: 'poolwatch_finding{pool_namespace="llm", pool="qwen", owner="search", code="overloaded", severity="critical"}', values: _x3 1x9}
      - {series: 'poolwatch_finding_words_timestamp_seconds{pool_namespace="llm", pool="qwen", code="overloaded", summary="Old.", next_step="Wait."}', values: _x3 180x3}
      - {series: 'poolwatch_finding_words_timestamp_seconds{pool_namespace="llm", pool="qwen", code="overloaded", impact="Nothing is being served.", when="Do now", summary="New.", next_step="Scale."}', values: _x7 420x5}
    alert_rule_test:
      - eval_time: 7m
        alertname: InferencePoolCritical
        exp_alerts:
          - exp_labels: {severity: critical, pool_namespace: llm, pool: qwen, owner: search, code: overloaded}
            exp_annotations:
              summary: "llm/qwen: Nothing is being served."
              description: "Nothing is being served. New. Do now: Scale."
              moment_url: http://localhost:8000/pools/llm/qwen/?at=180
              dashboard_url: http://localhost:8000/pools/llm/qwen/
              runbook_url: http://localhost:8000/runbook/#overloaded
  - name: a budget that burns fast alerts until that stops, and one that is just overspent alerts later
    interval: 1m
    input_series:
      - {series: 'poolwatch_goal_allowed_per_second{pool_namespace="llm", pool="fast", priority="0", measure="lost"}', values: 1x200}
      - {series: 'poolwatch_goal_spent_per_second{pool_namespace="llm", pool="fast", priority="0", measure="lost"}', values: 10x20 0x180}
      - {series: 'poolwatch_goal_allowed_per_second{pool_namespace="llm", pool="slow", priority="0", measure="lost"}', values: 1x200}
      - {series: 'poolwatch_goal_spent_per_second{pool_namespace="llm", pool="slow", priority="0", measure="lost"}', values: 2x200}
    alert_rule_test:
      - eval_time: 10m
        alertname: InferencePoolGoalBurning
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: llm, pool: fast, priority: "0", measure: lost}
            exp_annotations:
              summary: Band 0 of llm/fast spends the error budget of its lost goal 10.0 times as fast as it may
              dashboard_url: http://localhost:8000/goals/?namespace=llm&name=fast&range=1h
              runbook_url: http://localhost:8000/runbook/#goal-burning
      - {eval_time: 28m, alertname: InferencePoolGoalBurning, exp_alerts: []}
      - eval_time: 180m
        alertname: InferencePoolGoalMissed
        exp_alerts:
          - exp_labels: {severity: info, pool_namespace: llm, pool: slow, priority: "0", measure: lost}
            exp_annotations:
              summary: Band 0 of llm/slow spends the error budget of its lost goal 2.0 times as fast as it may
              dashboard_url: http://localhost:8000/goals/?namespace=llm&name=slow&range=24h
              runbook_url: http://localhost:8000/runbook/#goal-burning
  - name: a warning waits a quarter of an hour, and info never alerts
    interval: 1m
    input_series:
      - {series: 'poolwatch_finding{pool_namespace="llm", pool="qwen", code="config-drift", severity="warning"}', values: 1x20}
      - {series: 'poolwatch_finding{pool_namespace="llm", pool="qwen", code="holdback-active", severity="info"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: InferencePoolWarning, exp_alerts: []}
      - {eval_time: 20m, alertname: InferencePoolCritical, exp_alerts: []}
      - eval_time: 20m
        alertname: InferencePoolWarning
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: llm, pool: qwen, code: config-drift}
            exp_annotations:
              summary: "llm/qwen needs attention: config-drift."
              description: ""
              moment_url: http://localhost:8000/pools/llm/qwen/?at=0
              dashboard_url: http://localhost:8000/pools/llm/qwen/
              runbook_url: http://localhost:8000/runbook/#config-drift
  - name: a pool that no replica can judge alerts, unless a finding already does
    interval: 1m
    input_series:
      - {series: 'poolwatch_pool_state{pod="a", pool_namespace="llm", pool="qwen", state="unknown"}', values: 1x20}
      - {series: 'poolwatch_pool_state{pod="a", pool_namespace="llm", pool="seen", state="unknown"}', values: 1x20}
      - {series: 'poolwatch_pool_state{pod="b", pool_namespace="llm", pool="seen", state="unknown"}', values: 0x20}
      - {series: 'poolwatch_pool_state{pod="a", pool_namespace="llm", pool="stale", state="unknown"}', values: 1x20}
      - {series: 'poolwatch_finding{pool_namespace="llm", pool="stale", code="metrics-stale", severity="warning"}', values: 1x20}
      - {series: 'poolwatch_source_up{source="prometheus"}', values: 1x17 0x3}
    alert_rule_test:
      - eval_time: 16m
        alertname: InferencePoolUnknown
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: llm, pool: qwen}
            exp_annotations:
              summary: Poolwatch cannot tell whether llm/qwen is well
              dashboard_url: http://localhost:8000/pools/llm/qwen/
              runbook_url: http://localhost:8000/runbook/#pool-unknown
      - {eval_time: 20m, alertname: InferencePoolUnknown, exp_alerts: []}
  - name: pools that are unknown because Kubernetes is down do not each alert
    interval: 1m
    input_series:
      - {series: 'poolwatch_pool_state{pool_namespace="llm", pool="qwen", state="unknown"}', values: 1x20}
      - {series: 'poolwatch_source_up{source="prometheus"}', values: 1x20}
      - {series: 'poolwatch_source_up{source="kubernetes"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: InferencePoolUnknown, exp_alerts: []}
  - name: only the band that stays gated is reported
    interval: 1m
    input_series:
      - {series: 'poolwatch_band_gated{pool_namespace="llm", pool="qwen", priority="-10"}', values: 1x40}
      - {series: 'poolwatch_band_gated{pool_namespace="llm", pool="qwen", priority="0"}', values: 1x10 0x30}
    alert_rule_test:
      - eval_time: 35m
        alertname: InferencePoolBandGated
        exp_alerts:
          - exp_labels: {severity: info, pool_namespace: llm, pool: qwen, priority: "-10"}
            exp_annotations:
              summary: Band -10 of llm/qwen is nearly always gated
              dashboard_url: http://localhost:8000/pools/llm/qwen/
              runbook_url: http://localhost:8000/runbook/#holdback-active
  - name: Poolwatch's own health
    interval: 1m
    input_series:
      - {series: 'poolwatch_source_up{pod="a", source="prometheus"}', values: 0x15}
      - {series: 'poolwatch_source_up{pod="a", source="kubernetes"}', values: 0x15}
      - {series: 'poolwatch_source_up{pod="b", source="kubernetes"}', values: 1x15}
      - {series: poolwatch_task_restarts_total, values: 0x5 1+1x10}
      - {series: poolwatch_pools, values: 3x2 0x13}
    alert_rule_test:
      - {eval_time: 4m, alertname: PoolwatchTaskDying, exp_alerts: []}
      - {eval_time: 8m, alertname: PoolwatchBlind, exp_alerts: []}
      - eval_time: 15m
        alertname: PoolwatchSourceDown
        exp_alerts:
          - exp_labels: {severity: warning, source: prometheus}
            exp_annotations:
              summary: Poolwatch cannot use its prometheus source
              runbook_url: http://localhost:8000/runbook/#poolwatch-source-down
      - eval_time: 15m
        alertname: PoolwatchTaskDying
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A background task of Poolwatch keeps dying
              runbook_url: http://localhost:8000/runbook/#poolwatch-task-dying
      - eval_time: 15m
        alertname: PoolwatchBlind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No pool is reported by Poolwatch, so the alerts on pools cannot fire
              runbook_url: http://localhost:8000/runbook/#poolwatch-blind
  - name: twins alert apart, each with its own cause and link
    interval: 1m
    input_series:
      - {series: 'poolwatch_finding{cluster="east", pool_namespace="llm", pool="qwen", code="overloaded", severity="critical"}', values: 1x5}
      - {series: 'poolwatch_finding{cluster="west", pool_namespace="llm", pool="qwen", code="overloaded", severity="critical"}', values: 1x5}
      - {series: 'poolwatch_pool_why{cluster="west", pool_namespace="llm", pool="qwen", title="Fewer endpoints"}', values: 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: InferencePoolCritical
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east, pool_namespace: llm, pool: qwen, code: overloaded}
            exp_annotations:
              summary: "east/llm/qwen is failing its top band: overloaded."
              description: ""
              moment_url: http://localhost:8000/pools/llm/qwen/?cluster=east&at=0
              dashboard_url: http://localhost:8000/pools/llm/qwen/?cluster=east
              runbook_url: http://localhost:8000/runbook/#overloaded
          - exp_labels: {severity: critical, cluster: west, pool_namespace: llm, pool: qwen, code: overloaded}
            exp_annotations:
              summary: "west/llm/qwen is failing its top band: overloaded. Fewer endpoints."
              description: ""
              moment_url: http://localhost:8000/pools/llm/qwen/?cluster=west&at=0
              dashboard_url: http://localhost:8000/pools/llm/qwen/?cluster=west
              runbook_url: http://localhost:8000/runbook/#overloaded
  - name: one cluster's source or scrape fails while the other is well
    interval: 1m
    input_series:
      - {series: 'poolwatch_source_up{cluster="east", source="kubernetes"}', values: 1x30}
      - {series: 'poolwatch_source_up{cluster="west", source="kubernetes"}', values: 0x30}
      - {series: 'poolwatch_pools{cluster="east"}', values: 3x30}
      - {series: 'poolwatch_pools{cluster="west"}', values: 3x5}
    alert_rule_test:
      - eval_time: 25m
        alertname: PoolwatchSourceDown
        exp_alerts:
          - exp_labels: {severity: warning, cluster: west, source: kubernetes}
            exp_annotations:
              summary: Poolwatch cannot use its kubernetes source for west
              runbook_url: http://localhost:8000/runbook/#poolwatch-source-down
      - eval_time: 25m
        alertname: PoolwatchClusterUnreported
        exp_alerts:
          - exp_labels: {severity: warning, cluster: west}
            exp_annotations:
              summary: Poolwatch no longer reports any pool of west, so their alerts cannot fire
              runbook_url: http://localhost:8000/runbook/#poolwatch-blind
