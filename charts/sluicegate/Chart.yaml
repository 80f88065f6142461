apiVersion: v2
name: sluicegate
description: Serves a language model and stops harmful answers while they stream.
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars and the sleep hook.
kubeVersion: ">=1.30.0-0"
