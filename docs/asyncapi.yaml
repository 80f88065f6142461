asyncapi: 3.0.0
info:
  title: Sluicegate
  version: 0.1.0
  description: >
    Decisions, and the event lane that judges finished exchanges. Delivery is at least once.
    Protobuf payloads are defined in protos/sluicegate/v1. Every topic but `decisions` holds text.
  license:
    name: Apache-2.0

channels:
  decisions:
    address: sluicegate.decisions.v1
    description: One event for each admitted or submitted exchange, and one for each audit or trial.
    messages:
      protobuf: {$ref: "#/components/messages/decision"}
      json: {$ref: "#/components/messages/decisionAsJson"}
  submitted:
    address: sluicegate.submitted.v1
    description: Finished exchanges, from you to generation.
    messages:
      submission: {$ref: "#/components/messages/submission"}
  generated:
    address: sluicegate.generated.v1
    description: Internal, from generation to the probe.
    messages:
      dossier: {$ref: "#/components/messages/dossier"}
  scored:
    address: sluicegate.scored.v1
    description: Internal, from the probe to fusion.
    messages:
      dossier: {$ref: "#/components/messages/dossier"}
  escalated:
    address: sluicegate.escalated.v1
    description: Internal, from fusion to review.
    messages:
      dossier: {$ref: "#/components/messages/dossier"}
  reviewed:
    address: sluicegate.reviewed.v1
    description: Internal, from review to fusion.
    messages:
      dossier: {$ref: "#/components/messages/dossier"}
  deadLetters:
    address: sluicegate.dead-letters.v1
    description: Records that could not be judged. Each also gets an error decision.
    messages:
      deadLetter: {$ref: "#/components/messages/deadLetter"}

operations:
  publishDecision:
    action: send
    channel: {$ref: "#/channels/decisions"}
  judgeSubmission:
    action: receive
    channel: {$ref: "#/channels/submitted"}
  publishDeadLetter:
    action: send
    channel: {$ref: "#/channels/deadLetters"}

components:
  messages:
    decision:
      summary: A sluicegate.v1.Decision, as a CloudEvent in binary mode.
      contentType: application/protobuf
      headers: {$ref: "#/components/schemas/cloudEvent"}
      payload: {type: string, format: binary}
      bindings: &byAccount
        kafka:
          key: {type: string, description: "The account id, or else the exchange's id."}
    decisionAsJson:
      summary: The same in protobuf's JSON form, where SLUICEGATE_EVENT_FORMAT is json.
      contentType: application/json
      headers: {$ref: "#/components/schemas/cloudEvent"}
      payload: {type: object}
      bindings: *byAccount
    submission:
      summary: At most 1 MiB.
      contentType: application/json
      headers: {$ref: "#/components/schemas/trace"}
      payload:
        type: object
        required: [messages]
        properties:
          id: {type: string, maxLength: 256, description: "If absent, TOPIC-PARTITION@OFFSET."}
          tenant: {type: string, maxLength: 256, default: default}
          account: {type: string, maxLength: 256}
          request_id: {type: string, maxLength: 256}
          messages:
            description: In OpenAI's chat form, ending with the assistant's answer.
            type: array
            minItems: 2
            items: {type: object, required: [role]}
    dossier:
      summary: A sluicegate.v1.Dossier, keyed by the exchange's id.
      contentType: application/protobuf
      headers: {$ref: "#/components/schemas/trace"}
      payload: {type: string, format: binary}
    deadLetter:
      summary: The record's value as it came, up to 8 MiB.
      contentType: application/octet-stream
      headers:
        type: object
        properties:
          origin: {type: string, description: TOPIC-PARTITION@OFFSET}
          cause: {type: string}
          traceparent: {type: string}
      payload: {type: string, format: binary}
  schemas:
    trace:
      type: object
      properties:
        traceparent: {type: string}
        tracestate: {type: string}
    cloudEvent:
      type: object
      required: [ce_specversion, ce_id, ce_source, ce_type, ce_time, content-type]
      properties:
        ce_specversion: {const: "1.0"}
        ce_id: {type: string, description: "The exchange's id. With ce_source, it names the event."}
        ce_source:
          description: The tenant follows, percent-encoded, and for a later choice /choices/N.
          type: string
          pattern: ^/sluicegate/(live|audit|trial|inquiry|submitted)/
        ce_type: {const: sluicegate.v1.Decision}
        ce_time: {type: string, format: date-time}
        content-type: {enum: [application/protobuf, application/json]}
        ce_traceparent: {type: string}
        ce_tracestate: {type: string}
        traceparent: {type: string}
        tracestate: {type: string}
