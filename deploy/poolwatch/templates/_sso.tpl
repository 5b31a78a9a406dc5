{{/*
What Poolwatch knows its proxy by. oauth2-proxy passes no websocket to a Unix socket, so it sends a password.
The cookie secret serves, since whoever holds that can make up a session anyway.
*/}}
{{- define "poolwatch.proxySecret" -}}
secretKeyRef: {name: {{ .Values.sso.secretName | quote }}, key: cookie-secret}
{{- end }}

{{- define "poolwatch.ssoContainer" -}}
{{- $url := required "sso needs publicUrl" .Values.publicUrl | trimSuffix "/" }}
{{- $prefix := include "poolwatch.prefix" . }}
{{- $secret := required "sso needs secretName" .Values.sso.secretName }}
- name: sso
  image: {{ .Values.sso.image | quote }}
  args:
    - --http-address=:4180
    - --upstream=http://127.0.0.1:8000
    # A review or a capture can take longer than the usual 30 s.
    - --upstream-timeout=120s
    - --provider=oidc
    - {{ printf "--oidc-issuer-url=%s" (required "sso needs issuerUrl" .Values.sso.issuerUrl) | quote }}
    - {{ printf "--client-id=%s" (required "sso needs clientId" .Values.sso.clientId | toString) | quote }}
    - {{ printf "--scope=%s" .Values.sso.scope | quote }}
    - {{ printf "--oidc-groups-claim=%s" .Values.sso.groupsClaim | quote }}
    - --code-challenge-method=S256
    {{- range .Values.sso.emailDomains }}
    - {{ printf "--email-domain=%s" . | quote }}
    {{- end }}
    - {{ printf "--proxy-prefix=%s/oauth2" $prefix | quote }}
    - {{ printf "--redirect-url=%s/oauth2/callback" $url | quote }}
    - --skip-provider-button
    # An open page gets a 401 on these, and so learns that it is signed out.
    - {{ printf "--api-route=^%s/(api/|ws/|viewer$|rights$)" (regexQuoteMeta $prefix) | quote }}
    - {{ printf "--skip-auth-route=GET=^%s/(signed-out/$|static/)" (regexQuoteMeta $prefix) | quote }}
    - {{ printf "--cookie-path=%s/" $prefix | quote }}
    - --cookie-secure={{ hasPrefix "https://" $url }}
    - --cookie-samesite=lax
    - --cookie-refresh={{ .Values.sso.renewEvery }}
    - --cookie-expire={{ .Values.sso.expireAfter }}
    # Several tabs may be signing in at once.
    - --cookie-csrf-per-request
    - --cookie-csrf-per-request-limit=10
    # Every open page asks who is signed in every 5 s.
    - --request-logging=false
    {{- range .Values.sso.extraArgs }}
    - {{ . | quote }}
    {{- end }}
    # Last, so that they hold: the password goes to Poolwatch, alone in its header, and never to a browser.
    - --pass-basic-auth=true
    - --pass-authorization-header=false
    - --set-basic-auth=false
  env:
    - name: OAUTH2_PROXY_BASIC_AUTH_PASSWORD
      valueFrom: {{- include "poolwatch.proxySecret" . | nindent 8 }}
    - name: OAUTH2_PROXY_CLIENT_SECRET
      valueFrom:
        secretKeyRef: {name: {{ $secret | quote }}, key: client-secret}
    - name: OAUTH2_PROXY_COOKIE_SECRET
      valueFrom:
        secretKeyRef: {name: {{ $secret | quote }}, key: cookie-secret}
  ports:
    - {name: sso, containerPort: 4180}
  readinessProbe:
    httpGet: {path: /ping, port: sso}
  resources: {{- toYaml .Values.sso.resources | nindent 4 }}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
{{- end }}
