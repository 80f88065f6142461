{{- if and .Values.upstream.url (eq .Values.policy.strategy "probe-cascade") }}
{{- fail "An upstream gives no activations. Set policy.strategy to exchange or two-stage." }}
{{- end }}
{{- range $name, $tenant := .Values.config.tenants }}
{{- if and ($tenant).capture (not $.Values.console.enabled) }}
{{- fail (printf "The console holds the captures of %s. Set console.enabled." $name) }}
{{- end }}
{{- end }}
{{- if and (or .Values.console.enabled (include "sluicegate.coolsDown" .)) (not (or .Values.kafka.address .Values.kafka.strimzi.cluster)) }}
{{- fail "The console and the cooldown read decisions from Kafka. Set kafka.address or kafka.strimzi.cluster." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluicegate.metadata" (list . "config") | nindent 2 }}
data:
  config.yaml: {{ toJson .Values.config | quote }}
