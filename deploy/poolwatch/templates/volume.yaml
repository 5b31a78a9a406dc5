{{- if include "poolwatch.hasVolume" . }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "poolwatch.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.persistence.size | quote }}}
{{- end }}
