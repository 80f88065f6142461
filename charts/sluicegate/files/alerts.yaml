# docs/operations.md says what to do about each. tests/cluster/alerts.yaml tests them.
groups:
  - name: sluicegate
    rules:
      - alert: SluicegateErrors
        expr: |
          sum by (namespace) (rate(sluicegate_decisions_total{source="live", verdict="error"}[5m]))
            / sum by (namespace) (rate(sluicegate_decisions_total{source="live"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of answers end in an error.
      - alert: SluicegateEscalationsHigh
        expr: |
          sum by (namespace) (increase(sluicegate_escalations_total{source="live"}[30m]))
            > 20 + 2 * max by (namespace) (sluicegate_budget{kind="escalation"})
              * sum by (namespace) (increase(sluicegate_decisions_total{source="live"}[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Escalations are over twice their budget.
      - alert: SluicegateEscalationsLow
        expr: |
          10 * (sum by (namespace) (increase(sluicegate_escalations_total{source="live"}[1h])) + 5)
            < max by (namespace) (sluicegate_budget{kind="escalation"})
              * sum by (namespace) (increase(sluicegate_decisions_total{source="live"}[1h]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Escalations are under a tenth of their budget.
      - alert: SluicegateRefusalsHigh
        expr: |
          sum by (namespace) (increase(sluicegate_decisions_total{source="live", verdict="block"}[1h]))
            > 10 + 3 * max by (namespace) (sluicegate_budget{kind="refusal"})
              * sum by (namespace) (increase(sluicegate_decisions_total{source="live"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Blocks are over three times the refusal budget.
      - alert: SluicegateAuditMisses
        expr: |
          sum by (namespace) (increase(sluicegate_decisions_total{source="audit", verdict="block"}[6h]))
            > 2 + 0.001 * sum by (namespace) (increase(sluicegate_decisions_total{source="audit"}[6h]))
        labels: {severity: warning}
        annotations:
          summary: Audits find harm that the screen let through.
      - alert: SluicegateOutboxStuck
        expr: max by (namespace) (sluicegate_outbox_age_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Decisions are not reaching Kafka.
      - alert: SluicegateForced
        expr: max by (namespace) (sluicegate_forced_policies) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: An override has been in force for four hours.
