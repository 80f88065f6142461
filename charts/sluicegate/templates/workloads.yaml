{{- range $name := include "sluicegate.components" . | fromYamlArray }}
{{- $it := list $ $name }}
{{- $own := get $.Values $name }}
{{- $claim := get (dict "fusion" $.Values.outbox "console" $.Values.console) $name }}
---
apiVersion: apps/v1
kind: {{ empty $claim | ternary "Deployment" "StatefulSet" }}
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
spec:
  {{- if not ($own.autoscaling).enabled }}
  replicas: {{ $own.replicas | default 1 }}
  {{- end }}
  minReadySeconds: {{ $.Values.settleSeconds }}
  selector:
    matchLabels:
      {{- include "sluicegate.selector" $it | nindent 6 }}
  template:
    {{- include "sluicegate.pod" $it | nindent 4 }}
  {{- if $claim }}
  serviceName: {{ include "sluicegate.name" $it }}
  podManagementPolicy: Parallel
  # A claim outlives its replica, so decisions that Kafka could not take wait for the next one.
  volumeClaimTemplates:
    - metadata:
        name: {{ eq $name "fusion" | ternary "outbox" "captures" }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $claim.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $claim.size }}}
  {{- else }}
  progressDeadlineSeconds: {{ add $.Values.startSeconds $.Values.drainSeconds $.Values.settleSeconds 60 }}
  strategy:
    {{- if and $own.gpus (gt (int $own.replicas) 1) }}
    # There may be no spare GPU to surge onto.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  {{- end }}
{{- end }}
