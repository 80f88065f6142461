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
  "STATE_DIR" (get (dict "fusion" "/outbox" "console" "/captures") $name | default "/tmp/state")
  "METRICS_HOST" $values.bindAddress
  "METRICS_PORT" 9090
  "DRAIN_TIMEOUT" (int $values.drainSeconds)
  "CONFIG" (and (include "sluicegate.configured" .) "/config/config.yaml")
  "STRATEGY" (and $values.upstream.url "exchange")
-}}
{{- $callers := list }}
{{- range include "sluicegate.callers" . | fromYamlArray }}
  {{- $callers = append $callers (include "sluicegate.host" (list $root .)) }}
{{- end }}
{{- range $callee := include "sluicegate.components" $root | fromYamlArray }}
  {{- if has $name (include "sluicegate.callers" (list $root $callee) | fromYamlArray) }}
    {{- $_ := set $settings (print (upper $callee) "_ADDRESS") (print (include "sluicegate.host" (list $root $callee)) ":7000") }}
  {{- end }}
{{- end }}
{{- if $callers }}
  {{- $_ := merge $settings (dict
    "LISTEN" (printf (contains ":" $values.bindAddress | ternary "[%s]:7000" "%s:7000") $values.bindAddress)
    "CALLERS" ($values.mutualTls.enabled | ternary (join "," $callers) "*")
  ) }}
{{- end }}
{{- if hasKey $stages $name }}
  {{- $_ := merge $settings (dict
    "ACTIVATIONS" $values.activations
    "GENERATOR" $values.models.generator
    "CLASSIFIER" $values.models.classifier
    "DEVICE" (gt (int $own.gpus) 0 | ternary "cuda" "cpu")
    "TRITON_ADDRESS" (and (include "sluicegate.onTriton" .) "127.0.0.1:7001")
  ) }}
{{- end }}
{{- if and $values.mutualTls.enabled (ne $name "operator") }}
  {{- $_ := set $settings "TLS_DIR" "/tls" }}
{{- end }}
{{- $secrets := dict }}
{{- if has $name (list "gateway" "console") }}
  {{- $_ := set $settings "MODELS" (join "," $values.upstream.models) }}
{{- end }}
{{- if eq $name "console" }}
  {{- $_ := set $settings "ADMIN_HOST" $values.bindAddress }}
  {{- $_ := set $secrets "ADMIN_KEY" (dict "name" $values.keySecret "key" "admin-key" "optional" true) }}
{{- else if and (eq $name "generation") $values.upstream.url }}
  {{- $_ := set $settings "UPSTREAM" $values.upstream.url }}
  {{- with $values.upstream.keySecret }}
    {{- $_ := set $secrets "UPSTREAM_KEY" (dict "name" . "key" "key") }}
  {{- end }}
{{- else if and (eq $name "generation") $values.vllm.enabled }}
  {{- $_ := merge $settings (dict "ENGINE" "vllm" "VLLM_ARGS" (toJson $values.vllm.args)) }}
{{- else if eq $name "gateway" }}
  {{- $_ := set $secrets "API_KEY" (dict "name" $values.keySecret "key" "api-key" "optional" true) }}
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
{{- range $key, $source := $secrets }}
- name: SLUICEGATE_{{ $key }}
  valueFrom:
    secretKeyRef: {{ toJson $source }}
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
{{- $reads := or (eq (last .) "console") (and (eq (last .) "gateway") (include "sluicegate.coolsDown" (first .))) -}}
{{- if and (or $kafka.address $kafka.strimzi.cluster) (or $reads (eq (last .) "fusion") (and $stage $kafka.lane)) }}yes{{ end }}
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
