{{- if .Values.networkPolicy.enabled }}
{{- $stages := include "sluicegate.stages" . | fromYaml }}
{{- range $name := include "sluicegate.components" . | fromYamlArray }}
{{- $stage := get $stages $name }}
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
    {{- if ne $name "operator" }}
    - ports: [{port: {{ empty $stage | ternary "http" "grpc" }}}]
      from:
        - podSelector:
            matchLabels:
              {{- include "sluicegate.selector" (list $ (or (and $stage $stage.caller) "test")) | nindent 14 }}
        {{- range empty $stage | ternary $.Values.networkPolicy.clients list }}
        - {{ toJson . }}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
