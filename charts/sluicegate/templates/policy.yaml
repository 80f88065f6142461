{{- if .Values.policy.create }}
apiVersion: sluicegate.dev/v1
kind: GuardPolicy
metadata:
  name: default
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluicegate.labels" (list . "policy") | nindent 4 }}
spec:
  bundle: {{ .Values.policy.bundle | default .Values.baseBundle | quote }}
  {{- range $key, $value := omit .Values.policy "create" "bundle" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
{{- end }}
