# The operator fills it in. The chart sets no data, so no upgrade or sync overwrites the plan.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluicegate.metadata" (list . "plan") | nindent 2 }}
