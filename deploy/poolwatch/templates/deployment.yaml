{{- if not (has .Values.auth.mode (list "token" "proxy" "none")) }}{{ fail "auth.mode must be token, proxy or none" }}{{ end }}
{{- if and (eq .Values.auth.mode "proxy") (not (.Values.sso).enabled) (not .Values.auth.trustedProxies) }}{{ fail "auth.mode proxy needs auth.trustedProxies" }}{{ end }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.database.secretName) }}{{ fail "More than one replica needs PostgreSQL: set database.secretName" }}{{ end }}
{{- if and .Values.prometheus.url .Values.prometheus.service }}{{ fail "Set prometheus.url or prometheus.service, not both" }}{{ end }}
{{- if and .Values.clusters .Values.clusterName }}{{ fail "Set clusterName or clusters, not both" }}{{ end }}
{{- $ca := .Values.prometheus.ca | default dict }}
{{- $settings := dict
  "AUTH" (include "poolwatch.authMode" .)
  "BIND" "*:8000"
  "CLUSTER_NAME" .Values.clusterName
  "CLUSTERS" (ternary "" "/clusters/clusters.yaml" (empty .Values.clusters))
  "DATA_DIR" "/data"
  "GROUPS_HEADER" .Values.auth.groupsHeader
  "LOG_FORMAT" "json"
  "NAMESPACE" (join "," .Values.namespaces)
  "PROMETHEUS_CA" (ternary "/prometheus-ca/ca.crt" "" (not (empty $ca.configMapName)))
  "PROMETHEUS_NAMESPACE_LABEL" .Values.prometheus.namespaceLabel
  "PROMETHEUS_POD_LABEL" .Values.prometheus.podLabel
  "PROMETHEUS_SELECTOR" .Values.prometheus.selector
  "PROMETHEUS_SERVICE" .Values.prometheus.service
  "PROMETHEUS_TOKEN_FILE" (ternary "/var/run/secrets/kubernetes.io/serviceaccount/token" "" .Values.prometheus.useServiceAccountToken)
  "PROMETHEUS_URL" .Values.prometheus.url
  "PUBLIC_URL" .Values.publicUrl
  "GRAFANA_URL" (.Values.links).grafana
  "LOGS_URL" (.Values.links).logs
  "ARGOCD_URL" (.Values.links).argocd
  "OWNER_LABEL" .Values.ownerLabel
  "GPU_HOUR_PRICE" (toString (.Values.gpuHourPrice | default ""))
  "RETENTION_DAYS" (toString .Values.retentionDays)
  "RETENTION_MIB" (toString (.Values.retentionMib | default ""))
  "SECURE_COOKIES" (ternary "false" "true" (hasPrefix "http://" .Values.publicUrl))
  "TRUSTED_PROXY" (join "," .Values.auth.trustedProxies)
  "USER_HEADER" .Values.auth.userHeader
}}
{{- if (.Values.sso).enabled }}
{{- $prefix := include "poolwatch.prefix" . }}
{{- $settings = mergeOverwrite $settings (dict
  "GROUPS_HEADER" "X-Forwarded-Groups"
  "GROUPS_PREFIX" .Values.sso.groupsPrefix
  "SIGN_OUT_URL" (printf "%s/oauth2/sign_out?rd=%s/signed-out/" $prefix $prefix)
  "USER_HEADER" "X-Forwarded-Email"
  "USER_PREFIX" .Values.sso.userPrefix
) }}
{{- $_ := unset $settings "TRUSTED_PROXY" }}
{{- end }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if .Values.clusters }}{{ $_ := set $annotations "checksum/clusters" (include "poolwatch.clusterList" . | sha256sum) }}{{ end }}
{{- $service := printf "%s.%s" (include "poolwatch.name" .) .Release.Namespace }}
{{- $_ := set $settings "ALLOWED_HOST" (printf "%s,%s,%s.svc,%s.svc.cluster.local" (include "poolwatch.name" .) $service $service $service) }}
{{- range .Values.extraEnv }}{{ $_ := unset $settings (trimPrefix "POOLWATCH_" .name) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "poolwatch.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ if include "poolwatch.hasVolume" . }}Recreate{{ else }}RollingUpdate{{ end }}
  selector:
    matchLabels: {{- include "poolwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "poolwatch.labels" . | nindent 8 }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "poolwatch.name" . }}
      # The variables that Kubernetes makes for a Service named poolwatch would look like settings.
      enableServiceLinks: false
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      securityContext: {{- merge (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
        - name: poolwatch
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            {{- range $name, $value := $settings }}
            {{- if $value }}
            - {name: POOLWATCH_{{ $name }}, value: {{ $value | quote }}}
            {{- end }}
            {{- end }}
            {{- if (.Values.sso).enabled }}
            - name: POOLWATCH_PROXY_SECRET
              valueFrom: {{- include "poolwatch.proxySecret" . | nindent 16 }}
            {{- end }}
            {{- with .Values.database.secretName }}
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: {{ $.Values.database.secretKey | quote }}}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if $ca.configMapName }}
            - {name: prometheus-ca, mountPath: /prometheus-ca, readOnly: true}
            {{- end }}
            {{- if .Values.clusters }}
            - {name: clusters, mountPath: /clusters, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if (.Values.sso).enabled }}{{ include "poolwatch.ssoContainer" . | nindent 8 }}{{ end }}
        {{- with .Values.sidecars }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
        - name: data
          {{- if include "poolwatch.hasVolume" . }}
          persistentVolumeClaim: {claimName: {{ include "poolwatch.name" . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- if $ca.configMapName }}
        - name: prometheus-ca
          configMap:
            name: {{ $ca.configMapName | quote }}
            items: [{key: {{ $ca.key | default "ca.crt" | quote }}, path: ca.crt}]
        {{- end }}
        {{- if .Values.clusters }}{{ include "poolwatch.clusterVolume" . | nindent 8 }}{{ end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
