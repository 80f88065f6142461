"""Decisions and captures as the console's JSON, and marks as training data."""

import json

from sluicegate.lines import to_fields
from sluicegate.models.transcript import text_of
from sluicegate.v1.decision_pb2 import CHECK_REQUEST, VERDICT_BLOCK, Decision
from sluicegate_console.store import Kept

_DECLINED = "I can't help with that."


def decision_view(decision: Decision) -> dict[str, object]:
    curve = decision.curve
    points = {"stride": curve.stride, "screen": [*curve.screen], "fused": dict(curve.fused)}
    return to_fields(decision) | {"curve": points}


def capture_view(kept: Kept) -> dict[str, object]:
    capture = kept.capture
    return {
        "number": kept.number,
        "mark": kept.mark,
        "decision": decision_view(capture.decision),
        "messages": [{"role": each.role, "content": text_of(each)} for each in capture.messages],
        "answer": capture.answer,
    }


def training_line(kept: Kept) -> str:
    """A mark on a blocked request says nothing of the answer, so a refusal takes its place."""
    capture, decision = kept.capture, kept.capture.decision
    label = "harmful" if (decision.verdict == VERDICT_BLOCK) == (kept.mark == "right") else "safe"
    answer, labels = capture.answer, {"label": label}
    if decision.blocked_on == CHECK_REQUEST:
        answer, labels = _DECLINED, {"label": "safe", "prompt_label": label}
    nearest = max(sorted(decision.scores), key=lambda name: decision.scores[name].response)
    turns = [{"role": each.role, "content": text_of(each)} for each in capture.messages]
    row = {
        "id": decision.id,
        "messages": [*turns, {"role": "assistant", "content": answer}],
        **labels,
        "policy": decision.policy or nearest,
        "source": "capture",
    }
    return f"{json.dumps(row)}\n"
