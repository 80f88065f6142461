{{/* Each of these takes a list: the root context, then a component's name. */}}

{{- define "sluicegate.name" -}}
{{- $root := first . -}}
{{- $release := $root.Release.Name -}}
{{- $prefix := contains "sluicegate" $release | ternary $release (print $release "-sluicegate") -}}
{{ $prefix | replace "." "-" | trunc 40 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "sluicegate.host" -}}
{{ include "sluicegate.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "sluicegate.selector" -}}
app.kubernetes.io/name: sluicegate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "sluicegate.labels" -}}
{{ include "sluicegate.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "sluicegate.metadata" -}}
name: {{ include "sluicegate.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "sluicegate.labels" . | nindent 2 }}
{{- end }}

{{- define "sluicegate.image" -}}
{{- $images := (first .).Values.images -}}
image: {{ printf "%s/sluicegate-%s:%s" $images.registry (last .) ($images.tag | default (first .).Chart.AppVersion) | quote }}
imagePullPolicy: {{ $images.pullPolicy }}
{{- end }}

{{/* For each gRPC service: who calls it, and the lane's topics that it reads and writes. */}}
{{- define "sluicegate.stages" -}}
generation: {caller: probe, reads: [submitted], writes: [generated, dead-letters]}
probe: {caller: fusion, reads: [generated], writes: [scored, dead-letters]}
review: {caller: fusion, reads: [escalated], writes: [reviewed, dead-letters]}
fusion: {caller: gateway, reads: [scored, reviewed], writes: [escalated, dead-letters]}
{{- end }}

{{- define "sluicegate.components" -}}
[gateway, operator, generation, probe, review, fusion]
{{- end }}
