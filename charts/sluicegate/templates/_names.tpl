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
[gateway, operator, generation, probe, review, fusion{{ if .Values.console.enabled }}, console{{ end }}]
{{- end }}

{{/* The components that may call one over gRPC. */}}
{{- define "sluicegate.callers" -}}
{{- $console := (first .).Values.console.enabled -}}
{{- with get (include "sluicegate.stages" . | fromYaml) (last .) -}}
[{{ .caller }}{{ if and $console (eq (last $) "fusion") }}, console{{ end }}]
{{- else -}}
[{{ if eq (last .) "console" }}fusion{{ end }}]
{{- end }}
{{- end }}

{{/* Not empty if the component has a Triton sidecar. */}}
{{- define "sluicegate.onTriton" -}}
{{- $values := (first .).Values -}}
{{- $apart := and (eq (last .) "generation") (or $values.upstream.url $values.vllm.enabled) -}}
{{- if and (get $values (last .)).triton (not $apart) }}yes{{ end }}
{{- end }}

{{/* Not empty if the component reads the config file. */}}
{{- define "sluicegate.configured" -}}
{{- if has (last .) (list "gateway" "fusion" "console") }}yes{{ end }}
{{- end }}

{{/* Not empty if any tenant has a cooldown. It takes the root context. */}}
{{- define "sluicegate.coolsDown" -}}
{{- range .Values.config.tenants }}{{ if hasKey (. | default dict) "cooldown" }}yes{{ end }}{{ end }}
{{- end }}
