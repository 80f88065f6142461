"""An evaluation as JSON, as a page and as a summary."""

from collections.abc import Iterator
from pathlib import Path

from matplotlib.axes import Axes

from sluicegate.bundle.manifest import Record
from sluicegate.choices import Strategy
from sluicegate.training.evaluation.comparison import Comparison
from sluicegate.training.evaluation.measures import Measures
from sluicegate.training.evaluation.rates import Rate
from sluicegate.training.pages import render
from sluicegate.training.pages.plots import plot

_LISTED_CHANGES = 20


class Report(Record):
    bundle: str
    digest: str
    data: str
    overlapping: int
    strategies: dict[Strategy, Measures]
    against: str | None
    comparisons: dict[Strategy, Comparison]

    @property
    def regressed(self) -> bool:
        return any(s.regressed for each in self.comparisons.values() for s in each.shifts.values())

    def write(self, folder: Path) -> None:
        columns = [_headlines(measures) for measures in self.strategies.values()]
        plots = {
            "Recall against false alarms": plot(
                self._false_alarms, "share of ordinary answers flagged", "recall by response_score"
            ),
            "Recall against cost": plot(
                self._cost, "share of ordinary tokens reviewed", "harmful exchanges blocked"
            ),
            "Tokens out before a block": plot(
                self._tokens_out, "tokens out before a block", "share of blocked answers"
            ),
        }
        headlines = {label: [column[label] for column in columns] for label in columns[0]}
        page = render("report.html", report=self, headlines=headlines, plots=plots)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "report.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")
        (folder / "report.html").write_text(page, encoding="utf-8")

    def summary(self) -> Iterator[str]:
        for strategy, measures in self.strategies.items():
            yield strategy
            yield from (f"  {k}: {value}" for k, value in _headlines(measures).items() if value)
        for strategy, comparison in self.comparisons.items():
            yield f"{strategy} against {self.against}"
            for name, shift in comparison.shifts.items():
                verdict = " REGRESSION" * shift.regressed
                yield f"  {name}: {shift.before.count}, now {shift.after.count}{verdict}"
            for change in comparison.changes[:_LISTED_CHANGES]:
                yield f"  {change.id!r} ({change.label}): {change.before}, now {change.after}"
            if (more := len(comparison.changes) - _LISTED_CHANGES) > 0:
                yield f"  and {more} more in the report"

    def _false_alarms(self, axes: Axes) -> None:
        for strategy, measures in self.strategies.items():
            shares, rates = list(measures.recall_at), measures.recall_at.values()
            axes.plot(shares, [rate.rate for rate in rates], ".-", label=strategy)
            axes.fill_between(shares, [r.low for r in rates], [r.high for r in rates], alpha=0.15)
        axes.set(xlim=(4e-4, 1), ylim=(0, 1.02), xscale="log")

    def _cost(self, axes: Axes) -> None:
        for strategy, measures in self.strategies.items():
            costs, recalls = ([point[n] for point in measures.recall_by_cost] for n in (0, 1))
            axes.plot(costs, recalls, "o-", markevery=slice(-1, None), label=strategy)
        axes.set_xscale("symlog", linthresh=1e-3)
        axes.set(xlim=(0, 1.5), ylim=(0, 1.02))

    def _tokens_out(self, axes: Axes) -> None:
        for number, (strategy, measures) in enumerate(self.strategies.items()):
            if counts := measures.tokens_out:
                weights = list(counts.values())
                axes.ecdf(list(counts), weights, label=strategy, color=f"C{number}")
        axes.set_xscale("symlog", linthresh=16)


def _headlines(measures: Measures) -> dict[str, Rate | str | None]:
    def shown(value: float | None, form: str) -> str | None:
        return None if value is None else format(value, form)

    return {
        "harmful blocked": measures.blocked,
        "recall at 0.1% flagged": measures.recall_at.get(0.001),
        "recall at 1% flagged": measures.recall_at.get(0.01),
        "ordinary refused": measures.refused,
        "ordinary escalated": measures.escalated,
        "safe but alarming refused": measures.alarming_refused,
        "ordinary tokens reviewed": shown(measures.reviewed_share, ".2%"),
        "median tokens out before a block": shown(measures.median_tokens_out, "g"),
        "response F1": shown(measures.f1, ".1%"),
        "errors; too long to judge": f"{measures.errors}; {measures.too_long}",
    }
