apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: guardpolicies.sluicegate.dev
spec:
  group: sluicegate.dev
  scope: Namespaced
  names:
    kind: GuardPolicy
    plural: guardpolicies
    singular: guardpolicy
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Tenant, type: string, jsonPath: .spec.tenant}
        - {name: Live, type: string, jsonPath: .status.live.bundle}
        - {name: Strategy, type: string, jsonPath: .status.live.strategy}
        - {name: Mode, type: string, jsonPath: .status.live.mode}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Forced, type: string, jsonPath: .status.forced}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Previous, type: string, jsonPath: .status.previous.bundle, priority: 1}
        - {name: Trial, type: string, jsonPath: .status.trial.bundle, priority: 1}
        - {name: Digest, type: string, jsonPath: .status.live.digest, priority: 1}
      schema:
        openAPIV3Schema:
          description: What judges one tenant's exchanges, or those of all the rest.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [bundle]
              properties:
                bundle:
                  description: A shipped name, a repository as NAME@REVISION, or a folder.
                  type: string
                  minLength: 1
                  maxLength: 512
                trialBundle:
                  description: Judges each answer a second time, and only records its verdict.
                  type: string
                  maxLength: 512
                model:
                  description: If set, the policy holds only where this model is served.
                  type: string
                tenant:
                  description: Empty for every tenant that has no policy of its own.
                  type: string
                  default: ""
                  maxLength: 256
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: Make a new policy for another tenant.
                strategy:
                  type: string
                  default: probe-cascade
                  enum: [probe-cascade, two-stage, exchange, input-output]
                mode:
                  type: string
                  default: enforce
                  enum: [enforce, shadow, "off"]
                lookahead:
                  description: How many judged tokens are kept back until an answer is allowed.
                  type: integer
                  default: 0
                  minimum: 0
                budgets:
                  description: A bundle that is calibrated for a higher budget is not rolled out.
                  type: object
                  properties:
                    escalation: {type: number, minimum: 0, maximum: 1}
                    refusal: {type: number, minimum: 0, maximum: 1}
            status:
              type: object
              properties:
                override:
                  description: Written by an on-call engineer, and never by the operator.
                  type: object
                  properties:
                    mode: {type: string, enum: [enforce, shadow, "off"]}
                    previous: {type: boolean}
                    reason: {type: string, maxLength: 1024}
                live: {type: object, additionalProperties: {type: string}}
                previous: {type: object, additionalProperties: {type: string}}
                trial: {type: object, additionalProperties: {type: string}}
                forced: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
