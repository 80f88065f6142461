{{- range $name := without (include "sluicegate.components" . | fromYamlArray) "operator" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sluicegate.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sluicegate.selector" (list $ $name) | nindent 6 }}
{{- end }}
