"""Runs the benchmarks, and reports them as a table and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from benchmarks import engine, events, serving, shapes

SUITES = {"serving": serving.run, "engine": engine.run, "shapes": shapes.run, "events": events.run}


def main(
    out: Annotated[Path, typer.Option("--json")],
    rounds: int = 4,
    only: Annotated[str | None, typer.Option(help=" or ".join(SUITES))] = None,
) -> None:
    figures = [figure for name in ([only] if only else SUITES) for figure in SUITES[name](rounds)]
    table = Table("figure", "median", "range", "target")
    for each in figures:
        spread = f"{min(each.rounds):.3g} to {max(each.rounds):.3g}" if each.rounds[1:] else ""
        table.add_row(each.name, f"{each.median:.3g}", spread, each.target)
    Console(width=110).print(table)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps([{**asdict(f), "median": f.median} for f in figures], indent=2))


typer.run(main)
