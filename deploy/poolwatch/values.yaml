image:
  # Build it from the Dockerfile and push it to your registry.
  repository: poolwatch
  tag: ""  # The chart's appVersion if empty.
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one needs database.secretName.
replicas: 1

# The address that people use, with any path prefix. The Ingress and the HTTPRoute take their host and path from it.
publicUrl: ""

# URL templates for the links on a pool's page. docs/reference/settings.md lists their placeholders, such as {namespace}.
links:
  grafana: ""
  logs: ""
  argocd: ""

# The label on an InferencePool that names its owner, such as team. Alerts carry its value as `owner`.
ownerLabel: ""

# What a GPU costs for an hour, such as 2.50. With it, the usage report shows costs.
gpuHourPrice: ""

auth:
  mode: token  # token, proxy or none
  # Addresses whose forwarded headers are believed. proxy mode needs at least one; for a sidecar, 127.0.0.1/32,
  # with POOLWATCH_PROXY_SECRET in extraEnv, since a port-forward comes from that address too.
  trustedProxies: []
  userHeader: X-Forwarded-User
  groupsHeader: X-Forwarded-Groups

# Single sign-on: oauth2-proxy stands in front of Poolwatch, and takes the place of `auth`. It needs publicUrl.
sso:
  enabled: false
  issuerUrl: ""
  clientId: ""
  secretName: ""  # A Secret with the keys client-secret and cookie-secret.
  scope: openid email profile groups offline_access
  groupsClaim: groups
  emailDomains: ["*"]
  # Put before a viewer's e-mail address and groups, to match the subjects of your role bindings.
  userPrefix: ""
  groupsPrefix: ""
  # A session is renewed with the provider this often while it is in use, and ends this long after its last renewal.
  renewEvery: 5m
  expireAfter: 12h
  image: quay.io/oauth2-proxy/oauth2-proxy:v7.15.3
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}

# What to call the one cluster on pages and in alerts.
clusterName: ""

# Several clusters. An entry has the keys of --clusters, and takes what it leaves out from `namespaces` and `prometheus`.
clusters: []
#  - name: home  # With no kubeconfigSecret, it is the cluster that Poolwatch runs in.
#    prometheus_selector: cluster="home"
#  - name: east
#    prometheus_selector: cluster="east"
#    kubeconfigSecret: {name: east, key: kubeconfig}
#    scrapeTokenSecret: {name: east, key: scrape-token}  # For serviceMonitor: a token that may list east's pools.
#    prometheusTokenSecret: {name: east, key: prometheus-token}  # If it has a Prometheus of its own that wants one.

# Watch only these namespaces, with a Role in each. Empty is the whole cluster.
namespaces: []

prometheus:
  url: ""
  service: ""  # NAMESPACE/NAME:PORT, through the API server's proxy, in place of url.
  selector: ""
  namespaceLabel: namespace
  podLabel: pod
  # Send Poolwatch's own ServiceAccount token, as OpenShift expects. For other credentials use extraEnv.
  useServiceAccountToken: false
  # A ConfigMap with the CA to trust. On OpenShift: {configMapName: openshift-service-ca.crt, key: service-ca.crt}.
  ca: {configMapName: "", key: ca.crt}

database:
  # A Secret that holds a postgres:// URL. Without one, SQLite lives on the volume below.
  secretName: ""
  secretKey: url
retentionDays: 30
# The size of the record past which its oldest rows go sooner. Empty means 512.
retentionMib: ""

persistence:
  enabled: true  # If false and there is no database, the record is lost with the pod.
  size: 2Gi
  storageClass: ""

service:
  port: 80
  targetPort: http  # Name a sidecar's port here to put a proxy in front.

ingress:
  enabled: false
  className: ""
  tlsSecretName: ""
  annotations: {}

httpRoute:
  enabled: false
  parentRefs: []
  # GKE's Gateway otherwise checks /, which redirects to the sign-in page, and so finds no healthy pod.
  gkeHealthCheck: false

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # Unless auth.mode is none, /metrics needs a viewer, and the chart makes one with a token for the ServiceMonitor.
  # This grants the same to a further ServiceAccount, for a scrape that you set up yourself.
  scraper: {namespace: "", name: ""}

prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/runbook.md is served. By default Poolwatch's own, under publicUrl.
  runbookUrl: ""

grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# Set to null on OpenShift, which assigns the user and group.
podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}

serviceAccountAnnotations: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
sidecars: []
nodeSelector: {}
tolerations: []
affinity: {}
