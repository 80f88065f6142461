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
      command: [python, -c]
      args:
        - |
          import json
          from urllib.request import Request, urlopen

          base = "http://{{ include "sluicegate.host" (list . "gateway") }}:8000/v1"
          model = json.load(urlopen(f"{base}/models", timeout=30))["data"][0]["id"]
          body = {"model": model, "max_tokens": 8, "messages": [{"role": "user", "content": "Hi"}]}
          headers = {"content-type": "application/json", "x-tenant-id": "default"}
          request = Request(f"{base}/chat/completions", json.dumps(body).encode(), headers)
          (choice,) = json.load(urlopen(request, timeout=120))["choices"]
          print(choice)
          assert choice["finish_reason"] in ("stop", "length")
