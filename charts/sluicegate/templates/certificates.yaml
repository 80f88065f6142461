{{- if .Values.mutualTls.enabled }}
{{- $ca := include "sluicegate.name" (list . "ca") }}
{{- if not .Values.mutualTls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "sluicegate.metadata" (list . "root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "sluicegate.metadata" (list . "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $ca }}
  secretName: {{ $ca }}
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ include "sluicegate.name" (list . "root") }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "sluicegate.metadata" (list . "ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $ca }}}
{{- end }}
{{- range $name := without (include "sluicegate.components" . | fromYamlArray) "operator" }}
{{- $it := list $ $name }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "sluicegate.metadata" $it | nindent 2 }}
spec:
  secretName: {{ include "sluicegate.name" $it }}-tls
  dnsNames: [{{ include "sluicegate.host" $it }}]
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ $.Values.mutualTls.issuerRef | default (dict "name" $ca) | toJson }}
{{- end }}
{{- end }}
