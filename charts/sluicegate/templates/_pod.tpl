{{- define "sluicegate.podSecurity" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "sluicegate.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A component's volumes, by the path that they are mounted at. */}}
{{- define "sluicegate.volumes" -}}
{{- $values := (first .).Values -}}
/tmp: {name: tmp, emptyDir: {}}
/cache: {{ merge (dict "name" "cache") $values.models.cache | toJson }}
{{- with $values.models.volume }}
/models: {{ merge (dict "name" "models") . | toJson }}
{{- end }}
{{- if include "sluicegate.configured" . }}
/config: {name: config, configMap: {name: {{ include "sluicegate.name" (list (first .) "config") }}}}
{{- end }}
{{- if or (include "sluicegate.onTriton" .) (and (eq (last .) "generation") $values.vllm.enabled) }}
/dev/shm: {name: shm, emptyDir: {medium: Memory}}
{{- end }}
{{- if and $values.mutualTls.enabled (ne (last .) "operator") }}
/tls: {name: tls, secret: {secretName: {{ include "sluicegate.name" . }}-tls}}
{{- end }}
{{- if and (include "sluicegate.usesKafka" .) (include "sluicegate.kafkaCa" (first .)) }}
/kafka:
  name: kafka
  secret:
    secretName: {{ include "sluicegate.kafkaCa" (first .) | quote }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}

{{/* What a component's containers share. The list of mounts comes last, so that it can go on. */}}
{{- define "sluicegate.container" -}}
{{ include "sluicegate.containerSecurity" . }}
env:
  {{- include "sluicegate.env" . | trim | nindent 2 }}
volumeMounts:
  {{- range $path, $volume := include "sluicegate.volumes" . | fromYaml }}
  - {name: {{ $volume.name }}, mountPath: {{ $path }}, readOnly: {{ eq $path "/models" }}}
  {{- end }}
{{- end }}

{{- define "sluicegate.pod" -}}
{{- $root := first . -}}
{{- $name := last . -}}
{{- $values := $root.Values -}}
{{- $own := get $values $name -}}
{{- $stage := hasKey (include "sluicegate.stages" . | fromYaml) $name -}}
{{- $resources := deepCopy $own.resources -}}
{{- $triton := include "sluicegate.onTriton" . | empty | not -}}
{{- $relays := and (eq $name "generation") $values.upstream.url -}}
{{- $image := and (eq $name "generation") $values.vllm.enabled | ternary "vllm" ($stage | ternary "models" "slim") -}}
{{- $annotations := deepCopy ($own.podAnnotations | default dict) -}}
{{- if include "sluicegate.configured" . }}
  {{- /* The file is read at start, so a change must replace the pod. */ -}}
  {{- $_ := set $annotations "sluicegate.dev/config" (toJson $values.config | sha256sum) }}
{{- end -}}
{{- if $relays }}
  {{- $resources = $values.relayResources }}
{{- else if $own.gpus }}
  {{- $_ := merge $resources (dict "limits" (dict ($own.gpuResource | default $values.gpu.resource) $own.gpus)) }}
{{- end -}}
metadata:
  labels:
    {{- include "sluicegate.labels" . | nindent 4 }}
    {{- if $stage }}
    sluicegate.dev/plan: {{ include "sluicegate.name" (list $root "plan") }}
    {{- end }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- include "sluicegate.podSecurity" $root | nindent 2 }}
  {{- if has $name (list "gateway" "console") }}
  automountServiceAccountToken: false
  {{- else }}
  serviceAccountName: {{ include "sluicegate.name" (list $root ($stage | ternary "stage" "operator")) }}
  {{- end }}
  terminationGracePeriodSeconds: {{ add $values.drainSeconds 30 (eq $name "fusion" | ternary $values.outbox.flushSeconds 0) }}
  {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  topologySpreadConstraints:
    {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "sluicegate.selector" (list $root $name) | nindent 10 }}
    {{- end }}
  {{- if $triton }}
  initContainers:
    # As a sidecar it stops only after the service has drained.
    - name: triton
      restartPolicy: Always
      {{- include "sluicegate.image" (list $root "triton") | nindent 6 }}
      args: [triton, serve, {{ $name }}]
      resources: {{ toJson $resources }}
      {{- include "sluicegate.container" . | nindent 6 }}
  {{- end }}
  containers:
    - name: {{ $name }}
      {{- include "sluicegate.image" (list $root $image) | nindent 6 }}
      args: {{ eq $name "operator" | ternary (list "operator") (list "service" $name) | toJson }}
      resources: {{ $triton | ternary $values.relayResources $resources | toJson }}
      ports:
        - {name: monitor, containerPort: 9090}
        {{- if $stage }}
        - {name: grpc, containerPort: 7000}
        {{- else if eq $name "gateway" }}
        - {name: http, containerPort: 8000}
        {{- else if eq $name "console" }}
        - {name: grpc, containerPort: 7000}
        - {name: http, containerPort: 8001}
        {{- end }}
      startupProbe:
        httpGet: {port: monitor, path: /healthz}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: {{ div $values.startSeconds 2 }}
      readinessProbe:
        httpGet: {port: monitor, path: /readyz}
        periodSeconds: 3
        timeoutSeconds: 3
      livenessProbe:
        httpGet: {port: monitor, path: /healthz}
        timeoutSeconds: 5
      {{- if eq $name "gateway" }}
      # Proxies need a moment to stop sending it requests.
      lifecycle:
        preStop:
          sleep: {seconds: 10}
      {{- end }}
      {{- include "sluicegate.container" . | nindent 6 }}
        {{- if eq $name "fusion" }}
        - {name: outbox, mountPath: /outbox}
        {{- else if eq $name "console" }}
        - {name: captures, mountPath: /captures}
        {{- end }}
  volumes:
    {{- range include "sluicegate.volumes" . | fromYaml }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
