{{- $plan := include "sluicegate.name" (list . "plan") }}
{{- range $name := list "stage" "operator" "on-call" }}
{{- $it := list $ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
rules:
  {{- if eq $name "stage" }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $plan }}], verbs: [list, watch]}
  {{- else }}
  - {apiGroups: [sluicegate.dev], resources: [guardpolicies], verbs: [get, list, watch]}
  - {apiGroups: [sluicegate.dev], resources: [guardpolicies/status], verbs: [get, patch]}
  {{- end }}
  {{- if eq $name "operator" }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $plan }}]
    verbs: [list, watch, patch]
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
{{- if ne $name "on-call" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "sluicegate.name" $it }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "sluicegate.name" $it }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
