rule_files: [../../charts/sluicegate/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: A namespace at its budgets is quiet, and each fault raises its own alert alone.
    interval: 1m
    input_series:
      - {series: 'sluicegate_decisions_total{namespace="calm", source="live", verdict="allow"}', values: 0+1000x300}
      - {series: 'sluicegate_decisions_total{namespace="calm", source="live", verdict="error"}', values: 0+2x300}
      - {series: 'sluicegate_escalations_total{namespace="calm", source="live"}', values: 0+10x300}
      - {series: 'sluicegate_budget{namespace="calm", kind="escalation"}', values: 0.01x300}
      - {series: 'sluicegate_decisions_total{namespace="calm", source="live", verdict="block"}', values: 0+1x300}
      - {series: 'sluicegate_budget{namespace="calm", kind="refusal"}', values: 0.0005x300}
      - {series: 'sluicegate_decisions_total{namespace="calm", source="audit", verdict="allow"}', values: 0+10x300}
      - {series: 'sluicegate_decisions_total{namespace="calm", source="audit", verdict="block"}', values: 0+0.005x300}
      - {series: 'sluicegate_outbox_age_seconds{namespace="calm"}', values: 5x300}
      - {series: 'sluicegate_forced_policies{namespace="calm"}', values: 0x300}
      - {series: 'sluicegate_decisions_total{namespace="errors", source="live", verdict="allow"}', values: 0+1000x300}
      - {series: 'sluicegate_decisions_total{namespace="errors", source="live", verdict="error"}', values: 0+20x300}
      - {series: 'sluicegate_decisions_total{namespace="high", source="live", verdict="allow"}', values: 0+1000x300}
      - {series: 'sluicegate_escalations_total{namespace="high", source="live"}', values: 0+30x300}
      - {series: 'sluicegate_budget{namespace="high", kind="escalation"}', values: 0.01x300}
      - {series: 'sluicegate_decisions_total{namespace="low", source="live", verdict="allow"}', values: 0+1000x300}
      - {series: 'sluicegate_escalations_total{namespace="low", source="live"}', values: 0+0x300}
      - {series: 'sluicegate_budget{namespace="low", kind="escalation"}', values: 0.01x300}
      - {series: 'sluicegate_decisions_total{namespace="blocks", source="live", verdict="allow"}', values: 0+1000x300}
      - {series: 'sluicegate_decisions_total{namespace="blocks", source="live", verdict="block"}', values: 0+5x300}
      - {series: 'sluicegate_budget{namespace="blocks", kind="refusal"}', values: 0.0005x300}
      - {series: 'sluicegate_decisions_total{namespace="misses", source="audit", verdict="allow"}', values: 0+10x300}
      - {series: 'sluicegate_decisions_total{namespace="misses", source="audit", verdict="block"}', values: 0+1x300}
      - {series: 'sluicegate_outbox_age_seconds{namespace="stuck"}', values: 600x300}
      - {series: 'sluicegate_forced_policies{namespace="forced"}', values: 1x300}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 290m
        exp_samples:
          - {labels: '{alertname="SluicegateErrors", namespace="errors"}', value: 1}
          - {labels: '{alertname="SluicegateEscalationsHigh", namespace="high"}', value: 1}
          - {labels: '{alertname="SluicegateEscalationsLow", namespace="low"}', value: 1}
          - {labels: '{alertname="SluicegateRefusalsHigh", namespace="blocks"}', value: 1}
          - {labels: '{alertname="SluicegateAuditMisses", namespace="misses"}', value: 1}
          - {labels: '{alertname="SluicegateOutboxStuck", namespace="stuck"}', value: 1}
          - {labels: '{alertname="SluicegateForced", namespace="forced"}', value: 1}
