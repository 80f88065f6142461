{{- range $name := include "sluicegate.components" . | fromYamlArray }}
{{- $own := get $.Values $name }}
{{- if ($own.autoscaling).enabled }}
{{- $it := list $ $name }}
{{- $target := dict "apiVersion" "apps/v1" "kind" (eq $name "fusion" | ternary "StatefulSet" "Deployment") "name" (include "sluicegate.name" $it) }}
{{- $metric := eq $name "review" | ternary "sluicegate_review_queue_depth" "sluicegate_open_calls" }}
---
{{- if and (eq $.Values.autoscaling.with "keda") (ne $name "gateway") }}
{{- $targets := dict $metric $own.autoscaling.target }}
{{- if $.Values.kafka.lane }}
{{- $_ := set $targets "sluicegate_consumer_lag" $.Values.autoscaling.lagTarget }}
{{- end }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {{ toJson $target }}
  minReplicaCount: {{ $own.replicas }}
  maxReplicaCount: {{ $own.autoscaling.maxReplicas }}
  triggers:
    {{- range $series, $threshold := $targets }}
    - type: prometheus
      metadata:
        serverAddress: {{ quote $.Values.autoscaling.prometheus }}
        query: {{ printf "sum(%s{namespace=%q, service=%q})" $series $.Release.Namespace $target.name | quote }}
        threshold: {{ quote $threshold }}
    {{- end }}
{{- else }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {{ toJson $target }}
  minReplicas: {{ $own.replicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    {{- if eq $name "gateway" }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.target }}}
    {{- else }}
    - type: Pods
      pods:
        metric: {name: {{ $metric }}}
        target: {type: AverageValue, averageValue: {{ quote $own.autoscaling.target }}}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
