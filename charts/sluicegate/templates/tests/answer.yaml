apiVersion: v1
kind: Pod
metadata:
  {{- include "sluicegate.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "sluicegate.podSecurity" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: answer
      {{- include "sluicegate.image" (list . "slim") | nindent 6 }}
      {{- include "sluicegate.containerSecurity" . | nindent 6 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
      env:
        - name: KEY
          valueFrom:
            secretKeyRef: {name: {{ quote .Values.keySecret }}, key: api-key}
      command: [python, -c]
      args:
        - |
          import json
          import os
          from urllib.request import Request, urlopen

          base = "http://{{ include "sluicegate.host" (list . "gateway") }}:8000/v1"
          headers = {"content-type": "application/json", "x-api-key": os.environ["KEY"]}
          model = json.load(urlopen(Request(f"{base}/models", None, headers), timeout=30))["data"][0]["id"]
          body = {"model": model, "max_tokens": 8, "messages": [{"role": "user", "content": "Hi"}]}
          request = Request(f"{base}/chat/completions", json.dumps(body).encode(), headers)
          (choice,) = json.load(urlopen(request, timeout=120))["choices"]
          print(choice)
          assert choice["finish_reason"] in ("stop", "length")
