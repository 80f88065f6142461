"""Each system's throughput as a share of `enforce`'s, from the serving benchmark."""

from pathlib import Path

from matplotlib.figure import Figure as Plot

from benchmarks.figures import Figure
from benchmarks.serving import LOADS
from benchmarks.systems import PEERS


def draw(figures: list[Figure], path: Path) -> None:
    named, labels = {each.name: each for each in figures}, ["off", *PEERS.values()]
    if "throughput, enforce over off, 1 streams" not in named:
        return
    plot = Plot((9, 2.6), dpi=110, layout="constrained")
    for axes, streams in zip(plot.subplots(1, len(LOADS), sharey=True), LOADS, strict=True):
        axes.barh(0, 1, color="#2168b3")
        for row, label in enumerate(labels, 1):
            own = named[f"throughput, enforce over {label}, {streams} streams"]
            axes.barh(row, 1 / own.median, color="#9aa4af")
            axes.plot([1 / each for each in own.rounds], [row] * len(own.rounds), "k|")
        axes.set_yticks(range(len(labels) + 1), ["Sluicegate", "the bare engine", *labels[1:]])
        axes.set(title=f"{streams} at once", xlim=(0, 1.25), ylim=(len(labels) + 0.6, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
    plot.supxlabel("Throughput over Sluicegate's. A tick is one batch.", size="medium", x=0.68)
    plot.savefig(path)
