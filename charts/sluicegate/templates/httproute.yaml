{{- if .Values.httpRoute.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "sluicegate.metadata" (list . "gateway") | nindent 2 }}
spec:
  parentRefs: {{ toJson .Values.httpRoute.parentRefs }}
  hostnames: {{ toJson .Values.httpRoute.hostnames }}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /v1}
      # Some gateways would otherwise cut a stream after 15 seconds.
      timeouts: {request: 1h}
      backendRefs:
        - {name: {{ include "sluicegate.name" (list . "gateway") }}, port: 8000}
{{- end }}
