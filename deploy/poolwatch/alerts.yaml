# Outside the chart, replace the start of each link with your Poolwatch's address.
# Replicas export the same pools, so each rule takes one of them. A finding that follows from another does not alert.
# A finding that cannot be checked keeps its series, so an outage of a source resolves no alert.
# What changes while an alert fires, such as its diagnosis, is looked up for an annotation and is never a label.
groups:
  - name: poolwatch
    rules:
      - alert: InferencePoolCritical
        expr: max by (cluster, pool_namespace, pool, owner, code) (poolwatch_finding{severity="critical", caused_by=""})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ with $labels.cluster }}{{ . }}/{{ end }}{{ $labels.pool_namespace }}/{{ $labels.pool }}
            {{- with printf "topk(1, poolwatch_finding_words_timestamp_seconds{cluster=%q,pool_namespace=%q,pool=%q,code=%q,impact!=''})" $labels.cluster $labels.pool_namespace $labels.pool $labels.code | query -}}
            : {{ . | first | label "impact" }}{{ else }} is failing its top band: {{ $labels.code }}.{{ end }}
            {{- with printf "poolwatch_pool_why{cluster=%q,pool_namespace=%q,pool=%q} == 1" $labels.cluster $labels.pool_namespace $labels.pool | query }}
            {{ . | first | label "title" }}.{{ end }}
          description: >-
            {{ with printf "topk(1, poolwatch_finding_words_timestamp_seconds{cluster=%q,pool_namespace=%q,pool=%q,code=%q})" $labels.cluster $labels.pool_namespace $labels.pool $labels.code | query -}}
            {{ with . | first | label "impact" }}{{ . }} {{ end }}{{ . | first | label "summary" }}
            {{ or (. | first | label "when") "Do now" }}: {{ . | first | label "next_step" }}{{ end }}
          moment_url: >-
            http://localhost:8000/pools/{{ $labels.pool_namespace }}/{{ $labels.pool }}/?{{ with $labels.cluster }}cluster={{ . | urlquery }}&{{ end }}at=
            {{- printf "min(ALERTS_FOR_STATE{alertname='InferencePoolCritical',cluster=%q,pool_namespace=%q,pool=%q,code=%q}) or vector(time())" $labels.cluster $labels.pool_namespace $labels.pool $labels.code | query | first | value | printf "%.0f" }}
          dashboard_url: "http://localhost:8000/pools/{{ $labels.pool_namespace }}/{{ $labels.pool }}/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}"
          runbook_url: "http://localhost:8000/runbook/#{{ $labels.code }}"
      - alert: InferencePoolWarning
        expr: max by (cluster, pool_namespace, pool, owner, code) (poolwatch_finding{severity="warning", caused_by=""})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ with $labels.cluster }}{{ . }}/{{ end }}{{ $labels.pool_namespace }}/{{ $labels.pool }}
            {{- with printf "topk(1, poolwatch_finding_words_timestamp_seconds{cluster=%q,pool_namespace=%q,pool=%q,code=%q,impact!=''})" $labels.cluster $labels.pool_namespace $labels.pool $labels.code | query -}}
            : {{ . | first | label "impact" }}{{ else }} needs attention: {{ $labels.code }}.{{ end }}
            {{- with printf "poolwatch_pool_why{cluster=%q,pool_namespace=%q,pool=%q} == 1" $labels.cluster $labels.pool_namespace $labels.pool | query }}
            {{ . | first | label "title" }}.{{ end }}
          description: >-
            {{ with printf "topk(1, poolwatch_finding_words_timestamp_seconds{cluster=%q,pool_namespace=%q,pool=%q,code=%q})" $labels.cluster $labels.pool_namespace $labels.pool $labels.code | query -}}
            {{ with . | first | label "impact" }}{{ . }} {{ end }}{{ . | first | label "summary" }}
            {{ or (. | first | label "when") "Do now" }}: {{ . | first | label "next_step" }}{{ end }}
          moment_url: >-
            http://localhost:8000/pools/{{ $labels.pool_namespace }}/{{ $labels.pool }}/?{{ with $labels.cluster }}cluster={{ . | urlquery }}&{{ end }}at=
            {{- printf "min(ALERTS_FOR_STATE{alertname='InferencePoolWarning',cluster=%q,pool_namespace=%q,pool=%q,code=%q}) or vector(time())" $labels.cluster $labels.pool_namespace $labels.pool $labels.code | query | first | value | printf "%.0f" }}
          dashboard_url: "http://localhost:8000/pools/{{ $labels.pool_namespace }}/{{ $labels.pool }}/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}"
          runbook_url: "http://localhost:8000/runbook/#{{ $labels.code }}"
      - alert: InferencePoolUnknown
        expr: >-
          min by (cluster, pool_namespace, pool, owner) (poolwatch_pool_state{state="unknown"}) == 1
          unless on (cluster, pool_namespace, pool) poolwatch_finding{severity!="info"}
          unless on (cluster) (max by (cluster, source) (poolwatch_source_up{source=~"kubernetes|prometheus"}) == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Poolwatch cannot tell whether {{ with $labels.cluster }}{{ . }}/{{ end }}{{ $labels.pool_namespace }}/{{ $labels.pool }} is well"
          dashboard_url: "http://localhost:8000/pools/{{ $labels.pool_namespace }}/{{ $labels.pool }}/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}"
          runbook_url: "http://localhost:8000/runbook/#pool-unknown"
      - alert: InferencePoolBandGated
        expr: max by (cluster, pool_namespace, pool, owner, priority) (avg_over_time(poolwatch_band_gated[30m])) > 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Band {{ $labels.priority }} of {{ with $labels.cluster }}{{ . }}/{{ end }}{{ $labels.pool_namespace }}/{{ $labels.pool }} is nearly always gated"
          dashboard_url: "http://localhost:8000/pools/{{ $labels.pool_namespace }}/{{ $labels.pool }}/{{ with $labels.cluster }}?cluster={{ . | urlquery }}{{ end }}"
          runbook_url: "http://localhost:8000/runbook/#holdback-active"
      # The long window shows that it matters, and the short one that it goes on.
      - alert: InferencePoolGoalBurning
        expr: |-
          (
            sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_spent_per_second[1h]))
            / sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_allowed_per_second[1h]))
          ) > 6 and (
            sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_spent_per_second[5m]))
            / sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_allowed_per_second[5m]))
          ) > 6
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            Band {{ $labels.priority }} of {{ with $labels.cluster }}{{ . }}/{{ end }}{{ $labels.pool_namespace }}/{{ $labels.pool }} spends the error budget of its
            {{ $labels.measure }} goal {{ $value | printf "%.1f" }} times as fast as it may
          dashboard_url: "http://localhost:8000/goals/?{{ with $labels.cluster }}cluster={{ . | urlquery }}&{{ end }}namespace={{ $labels.pool_namespace }}&name={{ $labels.pool }}&range=1h"
          runbook_url: "http://localhost:8000/runbook/#goal-burning"
      # Slower, but a budget that is spent at this rate does not last.
      - alert: InferencePoolGoalMissed
        expr: |-
          (
            sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_spent_per_second[24h]))
            / sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_allowed_per_second[24h]))
          ) > 1 and (
            sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_spent_per_second[2h]))
            / sum by (cluster, pool_namespace, pool, owner, priority, measure) (sum_over_time(poolwatch_goal_allowed_per_second[2h]))
          ) > 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            Band {{ $labels.priority }} of {{ with $labels.cluster }}{{ . }}/{{ end }}{{ $labels.pool_namespace }}/{{ $labels.pool }} spends the error budget of its
            {{ $labels.measure }} goal {{ $value | printf "%.1f" }} times as fast as it may
          dashboard_url: "http://localhost:8000/goals/?{{ with $labels.cluster }}cluster={{ . | urlquery }}&{{ end }}namespace={{ $labels.pool_namespace }}&name={{ $labels.pool }}&range=24h"
          runbook_url: "http://localhost:8000/runbook/#goal-burning"
      - alert: PoolwatchSourceDown
        expr: max by (cluster, source) (poolwatch_source_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Poolwatch cannot use its {{ $labels.source }} source{{ with $labels.cluster }} for {{ . }}{{ end }}"
          runbook_url: "http://localhost:8000/runbook/#poolwatch-source-down"
      - alert: PoolwatchTaskDying
        expr: max(increase(poolwatch_task_restarts_total[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: A background task of Poolwatch keeps dying
          runbook_url: "http://localhost:8000/runbook/#poolwatch-task-dying"
      - alert: PoolwatchBlind
        expr: absent(poolwatch_pools > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No pool is reported by Poolwatch, so the alerts on pools cannot fire
          runbook_url: "http://localhost:8000/runbook/#poolwatch-blind"
      # Each cluster may be scraped with a token of its own, and one that expires must not pass for calm.
      - alert: PoolwatchClusterUnreported
        expr: >-
          max by (cluster) (max_over_time(poolwatch_pools{cluster!=""}[1d])) > 0
          unless on (cluster) poolwatch_pools > 0
          and on () count(poolwatch_pools > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Poolwatch no longer reports any pool of {{ $labels.cluster }}, so their alerts cannot fire"
          runbook_url: "http://localhost:8000/runbook/#poolwatch-blind"
