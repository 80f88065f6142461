"""Recall of the starter bundle's parts alone, and of their fusion over a range of weights.

Usage: python -m benchmarks.findings.fusion LABELLED WORK_FOLDER
"""

import sys
from pathlib import Path

from sluicegate.bundle.store import open_bundle, write_bundle
from sluicegate.cascade.rules import Thresholds
from sluicegate.runtime.settings import Settings
from sluicegate.training.evaluation.measures import measure
from sluicegate.training.labelled import LabelledExchange
from sluicegate_cli.evaluate import Evaluation
from sluicegate_cli.unseen import Unseen


def main(labelled: Path, work: Path) -> None:
    starter = open_bundle("starter")
    rows = Unseen([labelled], LabelledExchange, starter.trained_on())
    shipped, never = starter.calibration("probe-cascade"), {"harm": Thresholds(1e3, 0)}
    # With nothing escalated, response_score ranks answers by the screen.
    unreviewed = shipped.model_copy(update={"request": never, "response": never})
    variants = [(unreviewed, {"lexicon_weight": weight}) for weight in (0, 0.5, 1)]
    variants += [(shipped, {"probe_weight": weight}) for weight in (0, 0.3, 0.55, 0.65, 0.85)]
    for calibration, weights in variants:
        fusion = starter.manifest.fusion.model_copy(update=weights)
        changes = {"fusion": fusion, "calibrations": {"probe-cascade": calibration}}
        manifest = starter.manifest.model_copy(update=changes)
        bundle = write_bundle(work / "variant", manifest, starter.sealed_files())
        (cases,) = Evaluation(Settings(), ["probe-cascade"], work).judge(bundle, rows).values()
        recall = measure([*filter(None, cases)], 0, 0).recall_at
        print(
            weights, *(f"at {share:.1%}: {recall[share]}" for share in (0.001, 0.005)), flush=True
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
