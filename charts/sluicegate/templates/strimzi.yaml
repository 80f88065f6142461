{{- $kafka := .Values.kafka }}
{{- if $kafka.strimzi.cluster }}
{{- $lane := list "submitted" "generated" "scored" "escalated" "reviewed" "dead-letters" }}
{{- range $topic := $kafka.lane | ternary $lane list | concat (list "decisions") }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  {{- include "sluicegate.metadata" (list $ $topic) | nindent 2 }}
    strimzi.io/cluster: {{ quote $kafka.strimzi.cluster }}
  {{- if eq $topic "decisions" }}
  # Deleting this resource would delete the decisions that subscribers have not read.
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
spec:
  topicName: {{ $kafka.topicPrefix }}.{{ $topic }}.v1
  partitions: {{ $kafka.strimzi.partitions }}
  replicas: {{ $kafka.strimzi.replicas }}
  {{- if eq $topic "decisions" }}
  config: {retention.ms: "604800000"}
  {{- else }}
  config: {retention.ms: "86400000", segment.ms: "3600000", max.message.bytes: "9437184"}
  {{- end }}
{{- end }}
{{- range $name := include "sluicegate.components" . | fromYamlArray }}
{{- $stage := get (include "sluicegate.stages" $ | fromYaml) $name }}
{{- if include "sluicegate.usesKafka" (list $ $name) }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  {{- include "sluicegate.metadata" (list $ $name) | nindent 2 }}
    strimzi.io/cluster: {{ quote $kafka.strimzi.cluster }}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      {{- if not $stage }}
      - resource: {type: topic, name: {{ $kafka.topicPrefix }}.decisions.v1}
        operations: [Describe, Read]
      {{- else }}
      {{- range concat (eq $name "fusion" | ternary (list "decisions") list) ($kafka.lane | ternary $stage.writes list) }}
      - resource: {type: topic, name: {{ $kafka.topicPrefix }}.{{ . }}.v1}
        operations: [Describe, Write]
      {{- end }}
      {{- range $topic := $kafka.lane | ternary $stage.reads list }}
      {{- range list "topic" "group" }}
      - resource: {type: {{ . }}, name: {{ $kafka.topicPrefix }}.{{ $topic }}.v1}
        operations: [Describe, Read]
      {{- end }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
