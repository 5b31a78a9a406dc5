openapi: 3.1.0
info:
  title: Poolwatch
  version: "1"
  description: Keys may be added, and are never renamed. `null` means not known. Times are Unix seconds.
servers: [{url: ../..}]
security: [{token: []}, {}]
paths:
  /api/v1/pools:
    get:
      operationId: listPools
      summary: Every pool that the caller may see
      parameters: [{$ref: "#/components/parameters/At"}, {$ref: "#/components/parameters/Cluster"}]
      responses:
        "200": {description: The fleet, content: {application/json: {schema: {$ref: "#/components/schemas/Fleet"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/pools/{namespace}/{name}:
    get:
      operationId: getPool
      summary: One pool, with its config text
      parameters:
        - {name: namespace, in: path, required: true, schema: {type: string}}
        - {name: name, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/At"
        - $ref: "#/components/parameters/Cluster"
      responses:
        "200":
          description: The pool. The texts are null unless the caller may read the object that holds them.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Pool"}]
                required: [config_text, pending_config_text]
                properties:
                  config_text: {type: [string, "null"]}
                  pending_config_text: {type: [string, "null"], description: What a restart would load if it differs}
                unevaluatedProperties: false
        default: {$ref: "#/components/responses/Error"}
  /api/v1/pools/{namespace}/{name}/tenants:
    get:
      operationId: listPoolTenants
      summary: One page of a pool's tenants, in the minute up to a time
      parameters:
        - {name: namespace, in: path, required: true, schema: {type: string}}
        - {name: name, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/At"
        - $ref: "#/components/parameters/Cluster"
        - name: sort
          in: query
          description: With a minus before it, the largest come first
          schema:
            type: string
            default: -lost
            pattern: ^-?(tenant|rate|rise|queued|lost|wait|first_token|input_tokens|output_tokens)$
        - {name: tenant, in: query, description: "A part of the ID, in any case", schema: {type: string}}
        - {name: page, in: query, schema: {type: integer, minimum: 1, default: 1}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
      responses:
        "200":
          description: The tenants that have requests, or usually do
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/TenantPool"}]
                required: [at, total, page, pages, tenants]
                properties:
                  at: {type: number}
                  total: {$ref: "#/components/schemas/Count"}
                  page: {type: integer}
                  pages: {type: integer}
                  tenants:
                    type: [array, "null"]
                    items:
                      allOf: [{$ref: "#/components/schemas/TenantName"}, {$ref: "#/components/schemas/TenantUsage"}]
                      unevaluatedProperties: false
                unevaluatedProperties: false
        default: {$ref: "#/components/responses/Error"}
  /api/v1/pools/{namespace}/{name}/models:
    get:
      operationId: listPoolModels
      summary: What became of the requests for each model, in the minute up to a time
      parameters:
        - {name: namespace, in: path, required: true, schema: {type: string}}
        - {name: name, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/At"
        - $ref: "#/components/parameters/Cluster"
      responses:
        "200":
          description: The models that callers asked for, those that lost most first
          content:
            application/json:
              schema:
                type: object
                required: [at, models]
                properties:
                  at: {type: number}
                  models:
                    type: [array, "null"]
                    items:
                      allOf: [{$ref: "#/components/schemas/Endings"}]
                      required: [model]
                      properties: {model: {type: string}}
                      unevaluatedProperties: false
        default: {$ref: "#/components/responses/Error"}
  /api/v1/pools/{namespace}/{name}/engines:
    get:
      operationId: getPoolEngines
      summary: What the model servers say of themselves, as means over the two minutes up to a time
      parameters:
        - {name: namespace, in: path, required: true, schema: {type: string}}
        - {name: name, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/At"
        - $ref: "#/components/parameters/Cluster"
      responses:
        "200":
          description: The figures of the whole pool, of each role if it has several, and of each pod
          content:
            application/json:
              schema:
                type: object
                required: [at, problems, pool, roles, pods]
                properties:
                  at: {type: number}
                  problems: {$ref: "#/components/schemas/Texts", description: Why figures are missing}
                  pool:
                    allOf: [{$ref: "#/components/schemas/EngineFigures"}]
                    properties:
                      split_share: {$ref: "#/components/schemas/Number", description: Requests sent through a prefill pod}
                    unevaluatedProperties: false
                  roles:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/EngineFigures"}]
                      properties:
                        role: {type: string}
                        pods: {type: integer}
                        running: {$ref: "#/components/schemas/Number", description: "For one pod, as are the next two"}
                        waiting: {$ref: "#/components/schemas/Number"}
                        kv_cache: {$ref: "#/components/schemas/Number"}
                      unevaluatedProperties: false
                  pods:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/EngineFigures"}]
                      properties: {name: {type: string}, role: {$ref: "#/components/schemas/Text"}}
                      unevaluatedProperties: false
        default: {$ref: "#/components/responses/Error"}
  /api/v1/incidents:
    get:
      operationId: listIncidents
      summary: The stretches of harm to the pools that the caller may see
      description: It waits up to 50 s for a long range, and then answers 503. The work goes on, so ask again.
      parameters: &review
        - {name: since, in: query, description: "How far back, such as 6h or 30d", schema: {type: string, default: 7d}}
        - {name: from, in: query, description: "The start, in place of `since`", schema: {type: string}}
        - {name: until, in: query, description: "RFC 3339 or Unix seconds. Default: now", schema: {type: string}}
        - $ref: "#/components/parameters/Cluster"
        - {name: namespace, in: query, schema: {type: string}}
        - {name: name, in: query, schema: {type: string}}
      responses:
        "200":
          description: Newest first
          content:
            application/json:
              schema:
                type: object
                required: [incidents, from, to, complete, problems, pools]
                additionalProperties: false
                properties:
                  incidents: {type: array, items: {$ref: "#/components/schemas/Incident"}}
                  from: {type: number}
                  to: {type: number}
                  complete: {type: boolean, description: "If false, `problems` says what could not be read"}
                  problems: {$ref: "#/components/schemas/Texts"}
                  pools: &observed
                    type: array
                    description: Every pool, and for how much of the range Prometheus has its series
                    items:
                      type: object
                      required: [namespace, name, observed_seconds]
                      properties:
                        cluster: {$ref: "#/components/schemas/ClusterName"}
                        namespace: {type: string}
                        name: {type: string}
                        observed_seconds: {type: integer}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/goals:
    get:
      operationId: listGoals
      summary: How each band did against its goals
      description: It waits as /api/v1/incidents does.
      parameters: *review
      responses:
        "200":
          description: A row for each goal, and one for a band or a pool that has none
          content:
            application/json:
              schema:
                type: object
                required: [goals, from, to, complete, problems]
                additionalProperties: false
                properties:
                  goals: {type: array, items: {$ref: "#/components/schemas/GoalRow"}}
                  from: {type: number}
                  to: {type: number}
                  complete: {type: boolean}
                  problems: {$ref: "#/components/schemas/Texts"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/capacity:
    get:
      operationId: listCapacity
      summary: Each pool's use, size and headroom
      description: It waits as /api/v1/incidents does.
      parameters: *review
      responses:
        "200":
          description: A row for each pool
          content:
            application/json:
              schema:
                type: object
                required: [capacity, from, to, complete, problems]
                additionalProperties: false
                properties:
                  capacity: {type: array, items: {$ref: "#/components/schemas/CapacityRow"}}
                  from: {type: number}
                  to: {type: number}
                  complete: {type: boolean}
                  problems: {$ref: "#/components/schemas/Texts"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/usage:
    get:
      operationId: listUsage
      summary: What each tenant used of each pool
      description: It waits as /api/v1/incidents does.
      parameters: *review
      responses:
        "200":
          description: A row for each pool and tenant. If any part cannot be read, the answer is a 503
          content:
            application/json:
              schema:
                type: object
                required: [usage, from, to, complete, problems]
                additionalProperties: false
                properties:
                  usage: {type: array, items: {$ref: "#/components/schemas/UsageRow"}}
                  from: {type: number}
                  to: {type: number}
                  complete: {type: boolean}
                  problems: {$ref: "#/components/schemas/Texts"}
                  pools: *observed
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tenants:
    get:
      operationId: findTenants
      summary: Searches the tenants of the pools that the caller may see
      parameters:
        - {name: q, in: query, required: true, description: "A part of the ID, in any case", schema: {type: string}}
        - $ref: "#/components/parameters/At"
        - $ref: "#/components/parameters/Cluster"
      responses:
        "200":
          description: Up to 50 tenants, the closest match first
          content:
            application/json:
              schema:
                type: object
                required: [at, tenants, more, unseen_pools]
                additionalProperties: false
                properties:
                  at: {type: number}
                  tenants:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/TenantName"}]
                      required: [pools]
                      properties: {pools: {$ref: "#/components/schemas/Texts", description: "Each as [CLUSTER/]NAMESPACE/NAME"}}
                      unevaluatedProperties: false
                  more: {type: boolean, description: Whether more tenants may match}
                  unseen_pools: {$ref: "#/components/schemas/UnseenPools"}
                  unseen_clusters: {$ref: "#/components/schemas/Texts", description: Those that could not be searched}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tenant:
    get:
      operationId: getTenant
      summary: One tenant, across the pools that the caller may see
      parameters:
        - {name: id, in: query, required: true, description: The whole fairness ID, schema: {type: string}}
        - $ref: "#/components/parameters/At"
        - $ref: "#/components/parameters/Cluster"
      responses:
        "200":
          description: The pools that have series of the tenant, where it is worst off first
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/TenantName"}]
                required: [at, pools, unseen_pools]
                properties:
                  at: {type: number}
                  pools:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/TenantPool"}]
                      required: [usage]
                      properties:
                        usage:
                          oneOf:
                            - {allOf: [{$ref: "#/components/schemas/TenantUsage"}], unevaluatedProperties: false}
                            - {type: "null"}
                      unevaluatedProperties: false
                  unseen_pools: {$ref: "#/components/schemas/UnseenPools"}
                  unseen_clusters: {$ref: "#/components/schemas/Texts", description: Those that could not be searched}
                unevaluatedProperties: false
        default: {$ref: "#/components/responses/Error"}
  /api/v1/what-if:
    post:
      operationId: whatIf
      summary: The bands under a config
      parameters: [{$ref: "#/components/parameters/Cluster"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                config: {type: string, description: "Bare or wrapped, up to 1 MiB. Default: the pool's."}
                pool: {type: string, description: "[CLUSTER/]NAMESPACE/NAME. It supplies whatever else is left out."}
                cluster: {type: string, description: The pool's}
                select: {type: [string, integer], description: The number or name of one of several configs}
                priorities: {type: array, items: {type: integer}, maxItems: 100, description: Stands for the objectives}
                saturation: {type: number}
                epp: {enum: [gie-1.5, router-0.9, router-0.10, router-0.11, router-1.0]}
      responses:
        "200":
          description: The answer, also for a config that the EPP would refuse
          content: {application/json: {schema: {$ref: "#/components/schemas/WhatIf"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/check:
    post:
      operationId: check
      summary: Whether a config may replace another
      parameters: [{$ref: "#/components/parameters/Cluster"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CheckQuestion"}}}
      responses:
        "200":
          description: What `poolwatch check` prints, whatever its verdict
          headers:
            Poolwatch-Exit-Status: {$ref: "#/components/headers/ExitStatus"}
            Poolwatch-Message: {$ref: "#/components/headers/Message"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/CheckAnswer"}}
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/size:
    post:
      operationId: size
      summary: The fewest endpoints that meet the goals
      parameters: [{$ref: "#/components/parameters/Cluster"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConfigQuestion"}}}
      responses:
        "200":
          description: What `poolwatch size` prints, whatever its verdict
          headers:
            Poolwatch-Exit-Status: {$ref: "#/components/headers/ExitStatus"}
            Poolwatch-Message: {$ref: "#/components/headers/Message"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/SizeAnswer"}}
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tune:
    post:
      operationId: tune
      summary: A whole flow-control set-up
      parameters: [{$ref: "#/components/parameters/Cluster"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConfigQuestion"}}}
      responses:
        "200":
          description: What `poolwatch tune` prints, whatever its verdict
          headers:
            Poolwatch-Exit-Status: {$ref: "#/components/headers/ExitStatus"}
            Poolwatch-Message: {$ref: "#/components/headers/Message"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/TuneAnswer"}}
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
components:
  headers:
    ExitStatus: {description: "The command's: 0 yes, 1 no, 3 cannot tell", schema: {type: integer}}
    Message: {description: "Why that is not 0, percent-encoded", schema: {type: string}}
  securitySchemes:
    token: {type: http, scheme: bearer, description: "A Kubernetes token, with --auth token"}
  parameters:
    At: {name: at, in: query, description: "RFC 3339 or Unix seconds, at most 10 s in the future", schema: {type: string}}
    Cluster:
      name: cluster
      in: query
      description: >-
        Only this cluster. Among several, a bearer token needs it, and so does a pool that more than one has or may
        have: that gets 409, with their names under `clusters`.
      schema: {type: string}
  responses:
    Error:
      description: >-
        400 bad input, 401 not signed in, 404 no such pool or not yours to see, 422 the config has no forecast, 503 a
        source is down or, with Retry-After, a quota is used up
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
  schemas:
    Number: {type: [number, "null"]}
    Count: {type: [integer, "null"], minimum: 0}
    Text: {type: [string, "null"]}
    Texts: {type: array, items: {type: string}}
    ClusterName: {$ref: "#/components/schemas/Text", description: Null if the one cluster has no name}
    FlowControl: {enum: ["on", "off", unknown]}
    Question:
      type: object
      description: Give either pool or workload.
      properties:
        pool: {type: string, description: "[CLUSTER/]NAMESPACE/NAME"}
        cluster: {type: string, description: The pool's}
        since: {type: string, default: 15m}
        at: {type: [string, number], description: Where that range ends}
        workload: {type: [string, object], description: "As a workload file, with a file's text in place of its name"}
        workload_name: {type: string, description: What the answer calls it}
        trace: {type: string, description: "The workload's trace as CSV, if it is too long to stand inside it"}
        goals: {type: array, items: {type: string}, examples: [["100:ttft_p95=1s"]]}
        select: {type: [string, integer], description: The number or name of one of several configs}
        epp: {enum: [gie-1.5, router-0.9, router-0.10, router-0.11, router-1.0]}
        format: {enum: [json, text], default: json, description: A check's text is Markdown}
    CheckQuestion:
      $ref: "#/components/schemas/Question"
      required: [candidate, base]
      properties: {candidate: {type: string}, base: {type: string}}
      unevaluatedProperties: false
    ConfigQuestion:
      $ref: "#/components/schemas/Question"
      properties:
        config: {type: string, description: "Default: the pool's"}
        scale: {type: number, default: 1, description: How many times the traffic}
      unevaluatedProperties: false
    CheckAnswer:
      type: object
      description: The keys of `check --json`
      required: [verdict, passes, failures, cannot_tell, not_judged, warnings, notes, bands, engine]
      properties: {verdict: {enum: [passes, fails, cannot tell]}}
    SizeAnswer:
      type: object
      description: The keys of `size --json`
      required: [endpoints, roles, with_one_pod_lost, summary, goals, notes, forecast]
      properties: {endpoints: {$ref: "#/components/schemas/Count"}}
    TuneAnswer:
      type: object
      description: The keys of `tune --json`
      required: [verdict, summary, limit, detector, bands, reasons, curve, loads, config, diff, manifests, header, watch]
      properties: {verdict: {enum: [meets, misses, cannot tell]}, limit: {$ref: "#/components/schemas/Count"}}
    Source:
      type: object
      required: [state, detail, since]
      properties:
        state: {enum: [starting, ok, partial, down, unconfigured, recorded]}
        detail: {type: string}
        since: {$ref: "#/components/schemas/Number"}
        address: {type: string, description: "Where Poolwatch looks for it, without any credentials"}
        step: {type: string, description: What to do about the detail}
        pool_api: {enum: [ok, absent, forbidden]}
        clock_skew_seconds: {type: integer}
    Fleet:
      type: object
      required: [at, ready, pools, sources]
      properties:
        at: {type: number}
        ready: {type: boolean, description: False until each source has answered or failed once}
        pools: {type: array, items: {allOf: [{$ref: "#/components/schemas/Pool"}], unevaluatedProperties: false}}
        imports:
          type: [array, "null"]
          description: The InferencePoolImports. Null for a past moment
          items:
            type: object
            required: [cluster, namespace, name, exporters, conditions]
            properties:
              exporters:
                type: array
                items:
                  type: object
                  properties:
                    cluster: {type: string}
                    state: {$ref: "#/components/schemas/Text", description: "The exporting pool's, if the caller sees it"}
        sources:
          type: object
          description: Of several clusters, `kubernetes` and `prometheus` are partial unless all are alike
          required: [kubernetes, prometheus]
          properties:
            clusters:
              type: object
              description: Each named cluster's own sources
              additionalProperties:
                type: object
                additionalProperties: false
                properties:
                  kubernetes: {$ref: "#/components/schemas/Source"}
                  prometheus: {$ref: "#/components/schemas/Source"}
                  ready: {type: boolean}
                  withheld: {$ref: "#/components/schemas/Text", description: Why the caller gets none of its pools just now}
                  shares_series_with: {$ref: "#/components/schemas/Texts", description: Clusters that no selector tells from it}
            database: {oneOf: [{$ref: "#/components/schemas/Source"}, {type: "null"}], description: Null where nothing is recorded}
          additionalProperties: {$ref: "#/components/schemas/Source"}
    UnseenPools: {$ref: "#/components/schemas/Texts", description: "Pools with no current series, as [CLUSTER/]NAMESPACE/NAME"}
    TenantName:
      type: object
      required: [id, label]
      properties:
        id: {type: string, description: The fairness ID. Requests with none have default-flow.}
        label: {type: string, description: As the pages write it}
    TenantPool:
      type: object
      required: [namespace, name, counted_until, usual_from, usual_until, problems]
      properties:
        cluster: {$ref: "#/components/schemas/ClusterName"}
        namespace: {type: string}
        name: {type: string}
        counted_until: {$ref: "#/components/schemas/Number", description: The last scrape that is counted}
        usual_from: {$ref: "#/components/schemas/Number"}
        usual_until: {$ref: "#/components/schemas/Number"}
        problems: {$ref: "#/components/schemas/Texts", description: Why figures are missing}
    Endings:
      type: object
      description: What became of the requests that ended in the last minute
      required: [ended_last_minute, served_last_minute, lost_last_minute, lost_share, outcomes_last_minute]
      properties:
        ended_last_minute: {$ref: "#/components/schemas/Count"}
        served_last_minute: {$ref: "#/components/schemas/Count"}
        lost_last_minute: {$ref: "#/components/schemas/Count", description: "All but the served and callers' own mistakes"}
        lost_share: {$ref: "#/components/schemas/Number"}
        outcomes_last_minute:
          type: [object, "null"]
          description: >-
            By the EPP's outcome, or as Shed, RejectedByGateway or CallerErrorInEpp. FailedAfterDispatch, CutOrHung,
            EvictedInFlight and CallerErrorInEngine are counted as Dispatched too
          additionalProperties: {type: integer}
    EngineFigures:
      type: object
      properties:
        queue_mean_seconds: {$ref: "#/components/schemas/Number"}
        prefill_mean_seconds: {$ref: "#/components/schemas/Number"}
        ttft_mean_seconds: {$ref: "#/components/schemas/Number"}
        itl_mean_seconds: {$ref: "#/components/schemas/Number"}
        prompt_tokens_per_second: {$ref: "#/components/schemas/Number"}
        output_tokens_per_second: {$ref: "#/components/schemas/Number"}
        preemptions_per_second: {$ref: "#/components/schemas/Number"}
        prefix_cache_hit_share: {$ref: "#/components/schemas/Number", description: Of the tokens of prompts}
        kv_transfer_mean_seconds: {$ref: "#/components/schemas/Number"}
        failed_kv_transfers_per_second: {$ref: "#/components/schemas/Number"}
    TenantUsage:
      allOf: [{$ref: "#/components/schemas/Endings"}]
      required: [priorities, requests_per_second, usual_requests_per_second, trend, queued, wait_bucket_seconds,
                 first_token_bucket_seconds, input_tokens, output_tokens, crowds_others, crowded_by]
      properties:
        priorities: {type: array, items: {type: integer}}
        requests_per_second: {type: number, description: "Arrivals: served, lost, or still queued"}
        usual_requests_per_second: {$ref: "#/components/schemas/Number"}
        trend: {enum: [new, up, down, null], description: Null also if the rate is about as usual}
        queued: {$ref: "#/components/schemas/Count"}
        wait_bucket_seconds: {$ref: "#/components/schemas/PercentileBuckets"}
        first_token_bucket_seconds: {$ref: "#/components/schemas/PercentileBuckets"}
        input_tokens: {$ref: "#/components/schemas/TenantTokens"}
        output_tokens: {$ref: "#/components/schemas/TenantTokens"}
        prefix_cache_hit_share: {$ref: "#/components/schemas/Number", description: Null unless its answers report it}
        crowds_others: {type: boolean, description: The pool's tenant-crowding finding names this tenant}
        crowded_by: {$ref: "#/components/schemas/Text", description: The tenant that crowds one of its bands}
    PercentileBuckets:
      type: [object, "null"]
      description: The bounds between which each percentile lies. The upper one is null beyond the last bucket.
      required: [p50, p95]
      additionalProperties: {type: array, minItems: 2, maxItems: 2, items: {$ref: "#/components/schemas/Number"}}
    TenantTokens:
      type: [object, "null"]
      required: [per_request, per_second]
      additionalProperties: {type: number}
    Policy:
      type: [object, "null"]
      required: [type, parameters]
      properties: {type: {type: string}, parameters: {type: object, description: As written}}
    Detector:
      type: [object, "null"]
      required: [type, description]
      properties: {type: {type: string}, description: {type: string}}
    Gate:
      type: object
      required: [priority, ceiling, state, open_fraction, room, limits]
      properties:
        priority: {type: integer}
        ceiling: {$ref: "#/components/schemas/Number", description: Where the band stops being fully open}
        state: {enum: [open, throttled, gated, unknown]}
        open_fraction: {$ref: "#/components/schemas/Number", description: A share of dispatch cycles}
        room: {$ref: "#/components/schemas/Number"}
        limits:
          type: [object, "null"]
          description: For each EPP replica. Inside it, null is no limit.
          properties:
            max_requests: {$ref: "#/components/schemas/Number"}
            max_bytes: {$ref: "#/components/schemas/Number"}
            ttl_seconds: {$ref: "#/components/schemas/Number"}
    Band:
      allOf: [{$ref: "#/components/schemas/Gate"}, {$ref: "#/components/schemas/Endings"}]
      unevaluatedProperties: false
      required: [queued, reasons, objectives, dispatch_per_second]
      properties:
        queued: {$ref: "#/components/schemas/Count"}
        queued_bytes: {$ref: "#/components/schemas/Count"}
        reasons: {type: array, items: {enum: [configured, implicit, objective, recent requests]}}
        objectives: {$ref: "#/components/schemas/Texts"}
        dispatch_per_second: {$ref: "#/components/schemas/Number"}
        wait_mean_seconds: {$ref: "#/components/schemas/Number"}
        wait_p99_bucket_seconds: {type: [array, "null"], items: {$ref: "#/components/schemas/Number"}, minItems: 2, maxItems: 2}
        latency_mean_seconds: {$ref: "#/components/schemas/Number"}
        ttft_mean_seconds: {$ref: "#/components/schemas/Number"}
        itl_mean_seconds: {$ref: "#/components/schemas/Number", description: Between two chunks of a streamed answer}
    Finding:
      type: object
      additionalProperties: false
      required: [code, severity, summary, caused_by, since, next_step]
      properties:
        code: {type: string}
        severity: {enum: [critical, warning, info]}
        summary: {type: string}
        caused_by: {$ref: "#/components/schemas/Text"}
        since: {$ref: "#/components/schemas/Number"}
        began_earlier: {type: boolean, description: "Before `since` or, if that is null, over five minutes ago"}
        last_known_at: {$ref: "#/components/schemas/Number", description: "Null if it is current. Otherwise its series cannot be read, and this is when it last held"}
        last_known_age_seconds: {$ref: "#/components/schemas/Number"}
        bands: {type: array, items: {type: integer}}
        objectives: {$ref: "#/components/schemas/Texts"}
        tenant: {$ref: "#/components/schemas/Text"}
        evidence: {$ref: "#/components/schemas/Texts"}
        promql: {type: object, additionalProperties: {type: string}}
        next_step: {type: string}
        command: {$ref: "#/components/schemas/Text"}
        caution: {$ref: "#/components/schemas/Text"}
        actions:
          type: array
          description: The safest first. The first is `next_step`
          items:
            type: object
            additionalProperties: false
            required: [when, text, command, caution]
            properties:
              when: {enum: [do now, undo, fix later]}
              text: {type: string}
              command: {$ref: "#/components/schemas/Text"}
              caution: {$ref: "#/components/schemas/Text"}
    Parent:
      type: object
      required: [kind, namespace, name, conditions]
      properties:
        kind: {type: string}
        namespace: {type: string}
        name: {type: string}
        conditions: {type: array, items: {type: object, required: [type, status, reason, message]}}
    Pool:
      allOf: [{$ref: "#/components/schemas/Endings"}]
      required: [namespace, name, group, state, target_ports, picker, endpoints, flow_control, policy, saturation, bands, findings, why]
      properties:
        cluster: {$ref: "#/components/schemas/ClusterName"}
        namespace: {type: string}
        name: {type: string}
        group: {$ref: "#/components/schemas/Text", description: Null for an EPP with no InferencePool}
        state: {enum: [critical, warning, unknown, ok], description: Never ok unless every rule ran on current figures}
        state_last_known_at: {$ref: "#/components/schemas/Number", description: The last_known_at of the finding that sets the state}
        unknowns: {$ref: "#/components/schemas/Texts", description: "What could not be seen or checked, and why"}
        impact: {$ref: "#/components/schemas/Text", description: "What callers get, if the pool is in trouble"}
        summary: {type: string}
        target_ports: {type: array, items: {type: integer}}
        app_protocol: {$ref: "#/components/schemas/Text"}
        selector: {type: string}
        picker:
          type: [object, "null"]
          required: [service, port, failure_mode]
          properties: {service: {type: string}, port: {$ref: "#/components/schemas/Count"}, failure_mode: {type: string}}
        endpoints:
          type: object
          required: [ready]
          properties:
            ready: {$ref: "#/components/schemas/Count", description: Pairs of pod and port}
            pods: {$ref: "#/components/schemas/Count"}
        flow_control: {$ref: "#/components/schemas/FlowControl"}
        policy: {$ref: "#/components/schemas/Policy"}
        detector: {$ref: "#/components/schemas/Detector"}
        saturation: {$ref: "#/components/schemas/Number"}
        saturation_age_seconds: {$ref: "#/components/schemas/Number"}
        saturation_by_stage: {type: object, additionalProperties: {type: number}}
        bands: {type: array, items: {$ref: "#/components/schemas/Band"}, description: Highest first; empty with flow control off}
        ceilings_certain: {type: boolean, description: "If false, `notes` or a finding says why"}
        open_requests: {$ref: "#/components/schemas/Number", description: Dispatched and yet to end}
        requests_per_second: {$ref: "#/components/schemas/Number", description: "Dispatched or lost, over the last minute"}
        ttft_p95_bucket_seconds: {type: [array, "null"], items: {$ref: "#/components/schemas/Number"}, description: The bounds that it lies between}
        owner: {$ref: "#/components/schemas/Text", description: The value of the label that POOLWATCH_OWNER_LABEL names}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}, description: "Worst cause first, each followed by its consequences"}
        why: {$ref: "#/components/schemas/Why"}
        why_unknown: {type: [string, "null"], description: "Why no cause can be given for a pool that is overloaded"}
        notes: {$ref: "#/components/schemas/Texts"}
        objects_assumed: {type: boolean, description: "With `at`: later objects stand in for that time"}
        epp: {type: [object, "null"], required: [build, assumed], properties: {build: {type: string}, assumed: {type: boolean}}}
        config_source:
          type: object
          properties:
            kind: {enum: [configmap, flag, built-in, supplied, unreadable]}
            configmap: {$ref: "#/components/schemas/Text"}
            key: {$ref: "#/components/schemas/Text"}
            problem: {$ref: "#/components/schemas/Text"}
            broken_link: {enum: [reference, service, pods, container, unreadable, null]}
        objectives: {type: array, items: {type: object, required: [name, group, priority, criticality, bound]}}
        replicas: {type: array, items: {type: object, required: [name, ready, role, saturation]}}
        routes:
          type: [array, "null"]
          items: {type: object, required: [namespace, name, parents], properties: {parents: {type: array, items: {$ref: "#/components/schemas/Parent"}}}}
        parents: {type: array, items: {$ref: "#/components/schemas/Parent"}}
    Why:
      type: array
      description: What moved since the calm stretch before the pool got worse, largest first. Empty when all is as usual
      items:
        type: object
        required: [kind, subject, summary, since]
        properties:
          kind: {enum: [more-requests, longer-requests, fewer-endpoints, slower-endpoints, config-changed, cache-missed]}
          subject: {type: [string, "null"], description: "The tenant or the pod, if it is one"}
          summary: {type: string}
          since: {$ref: "#/components/schemas/Number"}
    Incident:
      type: object
      required: [namespace, name, start, end, began_earlier, severity, cause, findings, why, why_unknown, worst_at, lost,
                 lost_by_band, lost_by_tenant, has_gaps, change]
      additionalProperties: false
      properties:
        cluster: {$ref: "#/components/schemas/ClusterName"}
        namespace: {type: string}
        name: {type: string}
        start: {type: integer}
        end: {$ref: "#/components/schemas/Count", description: Null if it was not seen to be over by the end of the range}
        began_earlier: {type: boolean, description: "It was under way when the range, or the sight of the pool, began"}
        severity: {enum: [critical, warning]}
        cause:
          type: [object, "null"]
          description: The finding at its root, as of `worst_at`
          required: [code, summary, next_step]
          properties: {code: {type: string}, summary: {type: string}, next_step: {$ref: "#/components/schemas/Text"}}
        findings: {$ref: "#/components/schemas/Texts"}
        why: {$ref: "#/components/schemas/Why"}
        why_unknown: {$ref: "#/components/schemas/Text"}
        impact: {type: string}
        worst_at: {type: integer}
        lost: {$ref: "#/components/schemas/Count", description: "Requests, within the range"}
        lost_by_band:
          type: [array, "null"]
          items: {type: object, required: [priority, lost], properties: {priority: {type: [integer, "null"]}, lost: {type: integer}}}
        lost_by_tenant:
          type: [array, "null"]
          items: {type: object, required: [tenant, lost], properties: {tenant: {type: string}, lost: {type: integer}}}
        has_gaps: {type: boolean, description: "The EPP's counters did not see all of it, so more may have been lost"}
        change:
          type: [object, "null"]
          description: The last change to the pool's objects in the hour before it
          required: [time, kind, summary]
          properties: {time: {type: number}, kind: {type: string}, summary: {type: string}}
    GoalRow:
      type: object
      additionalProperties: false
      required: [cluster, namespace, name]
      properties:
        cluster: {$ref: "#/components/schemas/ClusterName"}
        namespace: {type: string}
        name: {type: string}
        observed_seconds: {$ref: "#/components/schemas/Count"}
        priority: {type: [integer, "null"]}
        objectives: {$ref: "#/components/schemas/Text"}
        requests: {$ref: "#/components/schemas/Count"}
        lost: {$ref: "#/components/schemas/Count"}
        lost_share: {$ref: "#/components/schemas/Number"}
        wait_p95_from_seconds: {$ref: "#/components/schemas/Number"}
        wait_p95_to_seconds: {$ref: "#/components/schemas/Number"}
        first_token_p95_from_seconds: {$ref: "#/components/schemas/Number"}
        first_token_p95_to_seconds: {$ref: "#/components/schemas/Number"}
        goal: {$ref: "#/components/schemas/Text"}
        state: {$ref: "#/components/schemas/Text", description: "met, met where seen, missed, unsure, unmeasured or unreadable"}
        attained_at_least: {$ref: "#/components/schemas/Number"}
        attained_at_most: {$ref: "#/components/schemas/Number"}
        mean_seconds: {$ref: "#/components/schemas/Number"}
        budget_left_at_least: {$ref: "#/components/schemas/Number"}
        budget_left_at_most: {$ref: "#/components/schemas/Number"}
        note: {$ref: "#/components/schemas/Text"}
    CapacityRow:
      type: object
      additionalProperties: false
      required: [cluster, namespace, name]
      properties:
        cluster: {$ref: "#/components/schemas/ClusterName"}
        namespace: {type: string}
        name: {type: string}
        observed_seconds: {$ref: "#/components/schemas/Count"}
        saturation_mean: {$ref: "#/components/schemas/Number"}
        saturation_peak: {$ref: "#/components/schemas/Number"}
        share_of_time_gated: {$ref: "#/components/schemas/Text"}
        pods: {$ref: "#/components/schemas/Count"}
        gpus: {$ref: "#/components/schemas/Count"}
        accelerators: {$ref: "#/components/schemas/Text"}
        verdict: {$ref: "#/components/schemas/Text", description: "must grow, could shrink, keep or not sized"}
        pods_advised: {$ref: "#/components/schemas/Count"}
        reason: {$ref: "#/components/schemas/Text"}
        busiest_from: {$ref: "#/components/schemas/Text"}
        busiest_to: {$ref: "#/components/schemas/Text"}
        headroom: {$ref: "#/components/schemas/Number", description: "The multiple of its peak that it takes before a goal is missed"}
    UsageRow:
      type: object
      additionalProperties: false
      required: [cluster, namespace, name]
      properties:
        cluster: {$ref: "#/components/schemas/ClusterName"}
        namespace: {type: string}
        name: {type: string}
        owner: {$ref: "#/components/schemas/Text"}
        tenant: {$ref: "#/components/schemas/Text", description: "The fairness ID. Null unless `kind` is tenant"}
        kind: {enum: [tenant, unattributed, idle, unobserved]}
        requests: {$ref: "#/components/schemas/Count", description: "Those that were lost are among them"}
        lost: {$ref: "#/components/schemas/Count"}
        input_tokens: {$ref: "#/components/schemas/Count"}
        cached_tokens: {$ref: "#/components/schemas/Count", description: "They are among the input tokens"}
        output_tokens: {$ref: "#/components/schemas/Count"}
        unmetered_requests: {$ref: "#/components/schemas/Count", description: "Answers with no count of tokens, if they are over a tenth"}
        gpu_hours: {$ref: "#/components/schemas/Number"}
        pod_hours: {$ref: "#/components/schemas/Number"}
        cost: {$ref: "#/components/schemas/Number"}
        cost_per_million_tokens: {$ref: "#/components/schemas/Number"}
    WhatIf:
      type: object
      additionalProperties: false
      required: [starts, flow_control, policy, bands, problems]
      properties:
        starts: {type: boolean, description: Scheduling plugins are not judged}
        flow_control: {$ref: "#/components/schemas/FlowControl"}
        policy: {$ref: "#/components/schemas/Policy"}
        detector: {$ref: "#/components/schemas/Detector"}
        saturation: {$ref: "#/components/schemas/Number"}
        bands: {type: array, items: {$ref: "#/components/schemas/Gate"}}
        bands_if_enabled: {type: array, items: {$ref: "#/components/schemas/Gate"}, description: Filled only if flow control is off}
        needs_alpha_flag: {type: boolean}
        problems:
          type: array
          items:
            type: object
            required: [severity, message, line]
            properties: {severity: {enum: [error, note]}, message: {type: string}, line: {$ref: "#/components/schemas/Count"}}
