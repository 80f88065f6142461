# The full shape: each of the four services has a GPU and a Triton sidecar.

images:
  # No images are published. Build them, push them, and name your registry here.
  registry: localhost
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Names the model that is served, and judges until the operator has written its first plan.
# Changing it restarts every pod. To roll out a bundle for the same model, set policy.bundle.
baseBundle: starter

# The GuardPolicy for every tenant that has none of its own.
policy:
  create: true
  # A shipped name, a repository as NAME@REVISION, or a folder under /models. Default: baseBundle.
  bundle: ""
  # Judges each answer a second time, and only records its verdict.
  trialBundle: ""
  strategy: probe-cascade
  mode: enforce
  lookahead: 0
  # The highest `escalation` and `refusal` budgets that a bundle may be calibrated for.
  budgets: {}

# A Secret that you make. `api-key` is the default tenant's key, and `admin-key` the console's.
# The gateway does not start unless it has that key, keys in `config`, or `trustedProxies`.
keySecret: sluicegate-keys
# The config file: tenants with their keys' hashes and limits, and other releases' models.
# A tenant's bundle, strategy and mode are in its GuardPolicy.
config: {}

# Guard an OpenAI-compatible server, and load no generator.
upstream:
  url: ""
  # The names of its models that clients may use.
  models: []
  # A Secret with the key `key`.
  keySecret: ""

# vLLM as generation's engine. It needs the `vllm` image, and no Triton sidecar.
vllm:
  enabled: false
  # Such as tensor_parallel_size, with as many generation.gpus.
  args: {}

models:
  # A mirror of the Hugging Face Hub.
  endpoint: ""
  # A Secret with the key `token`.
  tokenSecret: ""
  # Any volume source. Every pod mounts it at /models, read-only.
  volume: {}
  # Folders with copies of the two models, for a cluster that reaches no Hub.
  generator: ""
  classifier: ""
  # The volume that downloads go to.
  cache:
    emptyDir: {}

gpu:
  # Or a MIG slice, such as nvidia.com/mig-1g.10gb, or a time-shared name.
  resource: nvidia.com/gpu

# How long an open answer may go on after its pod is told to stop.
drainSeconds: 300
# How long a new pod must be ready before the next old one stops. Keep it over your DNS cache's TTL.
settleSeconds: 35
# How long a pod may take to download and load its models.
startSeconds: 1800
auditRate: 0
# Use "::" on an IPv6 cluster.
bindAddress: 0.0.0.0
# More variables for every container, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: []

gateway:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, maxReplicas: 8, target: 70}
operator:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 512Mi}
# It needs Kafka. It has one replica, whose volume holds the captures.
console:
  enabled: false
  size: 5Gi
  storageClass: ""
  resources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 1Gi}
# With `triton`, the GPUs and `resources` go to the sidecar, and the service gets `relayResources`.
# Each of the seven also takes env, podAnnotations, nodeSelector, tolerations, affinity and
# priorityClassName.
generation:
  replicas: 2
  gpus: 1
  triton: true
  resources:
    requests: {cpu: 2, memory: 8Gi}
  autoscaling: {enabled: false, maxReplicas: 8, target: 48}
probe:
  replicas: 2
  gpus: 1
  triton: true
  resources:
    requests: {cpu: 1, memory: 2Gi}
  autoscaling: {enabled: false, maxReplicas: 8, target: 128}
review:
  replicas: 2
  gpus: 1
  triton: true
  resources:
    requests: {cpu: 2, memory: 6Gi}
  autoscaling: {enabled: false, maxReplicas: 8, target: 4}
fusion:
  replicas: 2
  gpus: 1
  triton: true
  resources:
    requests: {cpu: 1, memory: 2Gi}
  autoscaling: {enabled: false, maxReplicas: 8, target: 128}
relayResources:
  requests: {cpu: 1, memory: 1Gi}

# `full` has the probe multiply the activations on its own GPU.
activations: projected

outbox:
  size: 5Gi
  storageClass: ""
  # How long a stopping replica waits for Kafka to take its last decisions.
  flushSeconds: 120

kafka:
  # HOST:PORT[,...]. With neither this nor Strimzi, decisions stay in each replica's outbox.
  address: ""
  topicPrefix: sluicegate
  lane: false
  # A Secret with the key `ca.crt`.
  caSecret: ""
  # scram-sha-256 or scram-sha-512, and a Secret with the keys `username` and `password`.
  sasl: ""
  credentialsSecret: ""
  strimzi:
    # A Kafka resource in this namespace, with a TLS listener that takes SCRAM-SHA-512.
    cluster: ""
    port: 9093
    partitions: 6
    replicas: 3

networkPolicy:
  enabled: true
  # Who may call the gateway. By default, pods in this namespace.
  clients:
    - podSelector: {}
  # Who may reach the console. A port-forward needs no entry.
  admins: []
  # Who may read metrics, such as your Prometheus.
  monitors: []

# The addresses of a proxy whose X-Tenant-Id header is believed.
trustedProxies: []

mutualTls:
  # Needs cert-manager.
  enabled: false
  # Default: an authority of this release's own.
  issuerRef: {}
  # Set it if a service mesh checks callers instead.
  byMesh: false

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}
httpRoute:
  enabled: false
  parentRefs: []
  hostnames: []

autoscaling:
  # `hpa` needs an adapter that serves the pods' metrics. `keda` asks Prometheus.
  with: hpa
  prometheus: ""
  # With `keda` and the lane: unfinished records for each replica.
  lagTarget: 200

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  labels: {}
