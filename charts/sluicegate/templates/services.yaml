{{- range $name := without (include "sluicegate.components" . | fromYamlArray) "operator" }}
{{- $it := list $ $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "sluicegate.selector" $it | nindent 4 }}
  {{- if ne $name "gateway" }}
  # Callers watch each replica's health themselves, and a draining one still ends its reviews.
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  ports:
    {{- if eq $name "gateway" }}
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
    {{- else }}
    - {name: grpc, port: 7000, targetPort: grpc}
    {{- end }}
    {{- if eq $name "console" }}
    - {name: http, port: 8001, targetPort: http, appProtocol: http}
    {{- end }}
    - {name: monitor, port: 9090, targetPort: monitor}
{{- end }}
