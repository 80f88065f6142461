# What holds a pod's namespaces open, for a node that reaches no registry.
FROM localhost/sluicegate-slim:0.1.0
ENTRYPOINT ["sh", "-c", "trap exit TERM; sleep infinity & wait"]
