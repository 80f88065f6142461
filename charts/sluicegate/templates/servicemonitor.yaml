{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "sluicegate.metadata" (list . "metrics") | nindent 2 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sluicegate
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    - {port: monitor, path: /metrics, interval: 15s}
{{- end }}
