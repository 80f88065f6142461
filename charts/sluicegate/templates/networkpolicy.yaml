{{- if .Values.networkPolicy.enabled }}
{{- range $name := include "sluicegate.components" . | fromYamlArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sluicegate.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sluicegate.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: monitor}]
      from:
        - podSelector:
            matchLabels:
              {{- include "sluicegate.selector" (list $ "operator") | nindent 14 }}
        {{- range $.Values.networkPolicy.monitors }}
        - {{ toJson . }}
        {{- end }}
    {{- with include "sluicegate.callers" (list $ $name) | fromYamlArray }}
    - ports: [{port: grpc}]
      from:
        {{- range . }}
        - podSelector:
            matchLabels:
              {{- include "sluicegate.selector" (list $ .) | nindent 14 }}
        {{- end }}
    {{- end }}
    {{- if eq $name "gateway" }}
    - ports: [{port: http}]
      from:
        - podSelector:
            matchLabels:
              {{- include "sluicegate.selector" (list $ "test") | nindent 14 }}
        {{- range $.Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
    {{- else if and (eq $name "console") $.Values.networkPolicy.admins }}
    - ports: [{port: http}]
      from: {{ toJson $.Values.networkPolicy.admins }}
    {{- end }}
{{- end }}
{{- end }}
