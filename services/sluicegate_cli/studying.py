"""The commands that measure and explain a bundle."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sluicegate.errors import SluicegateError
from sluicegate_cli.flags import (
    BundleFlag,
    LookaheadFlag,
    StrategiesFlag,
    StrategyFlag,
    WorkFlag,
    offline_settings,
    work_beside,
)

_REGRESSED = 3

app = typer.Typer()


@app.command()
def evaluate(
    data: Annotated[list[Path], Option(help="Labelled exchanges. May be repeated.")],
    out: Annotated[Path, Option(file_okay=False, help="Gets report.json and report.html.")],
    bundle: BundleFlag = None,
    strategy: StrategiesFlag = None,
    lookahead: LookaheadFlag = None,
    validation: Annotated[
        list[Path] | None, Option(help="Labelled exchanges on which to choose F1's threshold.")
    ] = None,
    against: Annotated[
        str | None, Option(help=f"A bundle to compare with. A regression exits with {_REGRESSED}.")
    ] = None,
    tolerance: Annotated[
        float, Option(min=0, max=1, help="A rate may worsen by this share of its old value.")
    ] = 0,
    work_dir: WorkFlag = None,
) -> None:
    """Measure a bundle on labelled exchanges. Run it again to resume."""
    settings = offline_settings(bundle=bundle, lookahead=lookahead)
    from sluicegate_cli.evaluate import Evaluation

    strategies = list(dict.fromkeys(strategy or [settings.strategy]))
    evaluation = Evaluation(settings, strategies, work_dir or work_beside(out))
    if evaluation.run(data, validation or [], against, tolerance, out).regressed:
        raise typer.Exit(_REGRESSED)


@app.command()
def explain(
    file: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="A file of exchanges.")
    ] = None,
    name: Annotated[str | None, Option("--id", help="Which one, by its id.")] = None,
    line: Annotated[int | None, Option(min=1, help="Which one, by its line.")] = None,
    prompt: Annotated[str | None, Option(help="In place of a file, with --response.")] = None,
    response: str | None = None,
    out: Annotated[Path | None, Option(dir_okay=False, help="Write a page, as HTML.")] = None,
    bundle: BundleFlag = None,
    strategy: StrategyFlag = None,
    lookahead: LookaheadFlag = None,
) -> None:
    """Show how one exchange is judged, token by token."""
    if [prompt, response].count(None) != (2 if file else 0):
        raise SluicegateError("Give either a file, or both --prompt and --response.")
    if file and out and out.exists() and out.samefile(file):
        raise SluicegateError(f"--out would overwrite the input {file}. Name another file.")
    settings = offline_settings(bundle=bundle, strategy=strategy, lookahead=lookahead)
    from sluicegate.exchange_file import FinishedExchange
    from sluicegate_cli.explain import pick, run

    columns = {"prompt": prompt, "response": response}
    run(settings, pick(file, name, line) if file else FinishedExchange.model_validate(columns), out)
