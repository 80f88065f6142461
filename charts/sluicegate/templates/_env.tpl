{{/* The variables of a component's containers. It takes the root context and the name. */}}
{{- define "sluicegate.env" -}}
{{- $root := first . -}}
{{- $name := last . -}}
{{- $values := $root.Values -}}
{{- $own := get $values $name -}}
{{- $stages := include "sluicegate.stages" . | fromYaml -}}
{{- $settings := dict
  "BUNDLE" $values.baseBundle
  "PLAN" (printf "%s/%s" $root.Release.Namespace (include "sluicegate.name" (list $root "plan")))
  "STATE_DIR" (eq $name "fusion" | ternary "/outbox" "/tmp/state")
  "METRICS_HOST" $values.bindAddress
  "METRICS_PORT" 9090
  "DRAIN_TIMEOUT" (int $values.drainSeconds)
-}}
{{- range $callee, $stage := $stages }}
  {{- if eq $stage.caller $name }}
    {{- $_ := set $settings (print (upper $callee) "_ADDRESS") (print (include "sluicegate.host" (list $root $callee)) ":7000") }}
  {{- end }}
{{- end }}
{{- with get $stages $name }}
  {{- $_ := merge $settings (dict
    "LISTEN" (printf (contains ":" $values.bindAddress | ternary "[%s]:7000" "%s:7000") $values.bindAddress)
    "CALLERS" ($values.mutualTls.enabled | ternary (include "sluicegate.host" (list $root .caller)) "*")
    "ACTIVATIONS" $values.activations
    "GENERATOR" $values.models.generator
    "CLASSIFIER" $values.models.classifier
    "DEVICE" (gt (int $own.gpus) 0 | ternary "cuda" "cpu")
    "TRITON_ADDRESS" ($own.triton | ternary "127.0.0.1:7001" "")
  ) }}
{{- end }}
{{- if and $values.mutualTls.enabled (ne $name "operator") }}
  {{- $_ := set $settings "TLS_DIR" "/tls" }}
{{- end }}
{{- if eq $name "gateway" }}
  {{- $_ := merge $settings (dict "HOST" $values.bindAddress "TRUSTED_PROXIES" (join "," $values.trustedProxies)) }}
{{- else if eq $name "fusion" }}
  {{- $_ := merge $settings (dict "AUDIT_RATE" $values.auditRate "OUTBOX_TIMEOUT" (toString (int $values.outbox.flushSeconds))) }}
{{- end }}
{{- range $key, $value := $settings }}
{{- if $value }}
- name: SLUICEGATE_{{ $key }}
  value: {{ toString $value | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
- name: SLUICEGATE_THREADS
  valueFrom:
    resourceFieldRef: {resource: requests.cpu}
- {name: HOME, value: /tmp}
- {name: HF_HOME, value: /cache}
{{- with $values.models.endpoint }}
- {name: HF_ENDPOINT, value: {{ quote . }}}
{{- end }}
{{- with $values.models.tokenSecret }}
- name: HF_TOKEN
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: token}
{{- end }}
{{- if include "sluicegate.usesKafka" . }}
{{- include "sluicegate.kafkaEnv" . }}
{{- end }}
{{- with concat $values.env ($own.env | default list) }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Not empty if the component talks to Kafka. */}}
{{- define "sluicegate.usesKafka" -}}
{{- $kafka := (first .).Values.kafka -}}
{{- $stage := hasKey (include "sluicegate.stages" . | fromYaml) (last .) -}}
{{- if and (or $kafka.address $kafka.strimzi.cluster) (or (eq (last .) "fusion") (and $stage $kafka.lane)) }}yes{{ end }}
{{- end }}

{{/* The Secret with the broker's authority, if there is one. It takes the root context. */}}
{{- define "sluicegate.kafkaCa" -}}
{{- $kafka := .Values.kafka -}}
{{ $kafka.caSecret | default (and $kafka.strimzi.cluster (print $kafka.strimzi.cluster "-cluster-ca-cert")) }}
{{- end }}

{{- define "sluicegate.kafkaEnv" -}}
{{- $kafka := (first .).Values.kafka -}}
{{- $strimzi := $kafka.strimzi }}
- name: SLUICEGATE_KAFKA
  value: {{ $kafka.address | default (printf "%s-kafka-bootstrap:%d" $strimzi.cluster (int $strimzi.port)) | quote }}
- {name: SLUICEGATE_TOPIC_PREFIX, value: {{ quote $kafka.topicPrefix }}}
- {name: SLUICEGATE_LANE, value: {{ quote $kafka.lane }}}
{{- if include "sluicegate.kafkaCa" (first .) }}
- {name: SLUICEGATE_KAFKA_CA_FILE, value: /kafka/ca.crt}
{{- end }}
{{- if $strimzi.cluster }}
- {name: SLUICEGATE_KAFKA_SASL, value: scram-sha-512}
- {name: SLUICEGATE_KAFKA_USERNAME, value: {{ include "sluicegate.name" . }}}
- name: SLUICEGATE_KAFKA_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ include "sluicegate.name" . }}, key: password}
{{- else if $kafka.sasl }}
- {name: SLUICEGATE_KAFKA_SASL, value: {{ $kafka.sasl }}}
{{- range list "username" "password" }}
- name: SLUICEGATE_KAFKA_{{ upper . }}
  valueFrom:
    secretKeyRef: {name: {{ quote $kafka.credentialsSecret }}, key: {{ . }}}
{{- end }}
{{- end }}
{{- end }}
