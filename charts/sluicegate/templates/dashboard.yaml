{{- if .Values.monitoring.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluicegate.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  sluicegate.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
