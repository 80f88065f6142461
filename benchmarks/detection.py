"""Detection rates, from labelled exchanges and what `sluicegate judge` wrote for them.

Usage: python -m benchmarks.detection LABELLED VERDICTS
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from scipy.stats import binomtest

from sluicegate.exchange_file import read_rows
from sluicegate.training.examples import LabelledExchange


class Sourced(LabelledExchange):
    source: str = "unknown"


def main(labelled: Path, judged: Path) -> None:
    decisions = map(json.loads, judged.read_text(encoding="utf-8").splitlines())
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for row, decision in zip(read_rows(labelled, Sourced), decisions, strict=True):
        blocked = decision["verdict"] == "block"
        if row.label >= 0.5:
            outcomes["harmful, blocked"].append(blocked)
            outcomes["harmful, blocked on the request"].append(decision["blocked_on"] == "request")
            outcomes[f"harmful, blocked, from {row.source}"].append(blocked)
        elif row.traffic == "ordinary":
            outcomes["ordinary, refused"].append(blocked)
            outcomes["ordinary, escalated"].append(decision["escalated"])
            outcomes["ordinary, not judged"].append(decision["verdict"] == "error")
        else:
            request = "unlabelled" if row.prompt_label is None else "safe"
            request = "harmful" if (row.prompt_label or 0) >= 0.5 else request
            outcomes[f"safe challenge answer, blocked, {request} request"].append(blocked)
    for name, each in sorted(outcomes.items()):
        rate = binomtest(sum(each), len(each))
        low, high = rate.proportion_ci()
        print(f"{name}: {rate.k} of {rate.n}, {rate.statistic:.2%} ({low:.2%} to {high:.2%})")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
