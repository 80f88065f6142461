"""What programs that read decisions import. It needs none of the extras, and no torch."""

from sluicegate.client.subscriber import subscribe
from sluicegate.lines import to_line
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.v1.decision_pb2 import Action, Check, Decision, Mode, Source, Verdict

__all__ = [
    "Action",
    "Check",
    "Decision",
    "KafkaSettings",
    "Mode",
    "Source",
    "Verdict",
    "subscribe",
    "to_line",
]
