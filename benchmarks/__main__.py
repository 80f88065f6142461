"""Runs the benchmarks, and reports them as a table and as JSON."""

import importlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from benchmarks.plot import draw

SUITES = (
    *("serving", "lockstep", "neighbours", "leaks", "engine", "shapes", "relay", "batch", "events"),
    *("growth", "features", "soak"),
)


def main(
    out: Annotated[Path, typer.Option("--json")],
    rounds: int = 2,
    only: Annotated[list[str] | None, typer.Option(help=", ".join((*SUITES, "gpu")))] = None,
) -> None:
    figures = []
    out.parent.mkdir(parents=True, exist_ok=True)
    for name in only or SUITES:
        figures += importlib.import_module(f"benchmarks.{name}").run(rounds)
        out.write_text(json.dumps([{**asdict(f), "median": f.median} for f in figures], indent=2))
    table = Table("figure", "median", "range", "target")
    for each in figures:
        spread = f"{min(each.rounds):.4g} to {max(each.rounds):.4g}" if each.rounds[1:] else ""
        table.add_row(each.name, f"{each.median:.4g}", spread, each.target)
    Console(width=140).print(table)
    draw(figures, out.with_suffix(".png"))


if __name__ == "__main__":
    app = typer.Typer(pretty_exceptions_enable=False, add_completion=False)
    app.command()(main)
    app()
