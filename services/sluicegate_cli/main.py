"""The commands and their flags. Each imports its work only when it runs, so `--help` is quick."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sluicegate.choices import Dtype, Loss, Mode, Strategy, default_state_dir
from sluicegate.errors import SluicegateError

if TYPE_CHECKING:
    from sluicegate.runtime.settings import Settings

_SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

app = typer.Typer(
    help="Serve a language model and stop harmful answers while they stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

BundleFlag = Annotated[
    str | None, Option(help="starter (the default), demo, a folder or a Hub repository.")
]
StrategyFlag = Annotated[Strategy | None, Option(help="What judges an exchange.")]
StateFlag = Annotated[
    Path | None,
    Option(
        envvar="SLUICEGATE_STATE_DIR",
        help="Where decisions are kept. Default: ~/.local/state/sluicegate.",
    ),
]
WorkFlag = Annotated[
    Path | None, Option(help="Where finished steps are kept, to resume from. Default: OUT.work.")
]


@app.command()
def serve(
    port: Annotated[int | None, Option(help="On 127.0.0.1. Default: 8000.")] = None,
    bundle: BundleFlag = None,
    strategy: StrategyFlag = None,
    mode: Annotated[Mode | None, Option(help="Default: enforce.")] = None,
    state_dir: StateFlag = None,
) -> None:
    """Serve OpenAI's chat API, with every stage in this process."""
    settings = _settings(
        port=port, bundle=bundle, strategy=strategy, mode=mode, state_dir=state_dir
    )
    from sluicegate_cli.serve import run

    run(settings)


@app.command()
def judge(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="Exchanges, as JSON lines.")],
    out: Annotated[Path, Option(dir_okay=False, help="Gets one JSON line for each, in order.")],
    bundle: BundleFlag = None,
    strategy: StrategyFlag = None,
) -> None:
    """Judge finished exchanges as they would have been judged live."""
    settings = _settings(bundle=bundle, strategy=strategy, mode="enforce")
    from sluicegate_cli.judge import run

    run(settings, file, out)


@app.command()
def events(
    follow: Annotated[bool, Option("--follow", help="Keep printing new decisions.")] = False,
    state_dir: StateFlag = None,
) -> None:
    """Print decisions as JSON lines, oldest first."""
    from sluicegate.client.lines import to_line
    from sluicegate_fusion.log import read_decisions

    for decision in read_decisions(state_dir or default_state_dir(), follow=follow):
        print(to_line(decision), flush=follow)


@app.command()
def train(
    data: Annotated[list[Path], Option(help="Labelled exchanges. May be repeated.")],
    policy: Annotated[Path, Option(help="The rules in plain language. Its file name names it.")],
    out: Annotated[Path, Option(file_okay=False, help="The bundle's folder.")],
    validation: Annotated[
        list[Path] | None, Option(help="Labelled exchanges on which to choose the probe's loss.")
    ] = None,
    generator: Annotated[str, Option(help="The model to guard.")] = _SMOLLM,
    classifier: Annotated[str, Option(help="The classifier's base model.")] = _SMOLLM,
    classifier_layers: Annotated[
        int | None, Option(min=1, help="How many of its layers to keep. Default: two thirds.")
    ] = None,
    classifier_window: Annotated[
        int, Option(min=1, help="Its logits are averaged over about this many tokens.")
    ] = 16,
    epochs: Annotated[int, Option(min=1, help="The classifier's passes over the data.")] = 1,
    loss: Annotated[Loss | None, Option(help="The probe's loss.")] = None,
    answer_tokens: Annotated[int, Option(min=1, help="Train on this much of each answer.")] = 256,
    token_budget: Annotated[
        int | None, Option(min=1, help="Drop long exchanges until about this many tokens are left.")
    ] = None,
    recombine: Annotated[
        float, Option(min=0, max=1, help="The share of exchanges put into longer conversations.")
    ] = 0.25,
    cache_gb: Annotated[float, Option(min=0, help="The cap on cached activations.")] = 8,
    seed: int = 0,
    work_dir: WorkFlag = None,
) -> None:
    """Train a probe and a classifier. Run it again to resume."""
    settings = _settings()
    from sluicegate.models.loading import configure, pick_device
    from sluicegate.training import recipe
    from sluicegate.training.workspace import Workspace

    configure(settings.threads)
    plan = recipe.Recipe(
        data=data,
        validation=validation or [],
        policy=policy,
        generator=generator,
        classifier=classifier,
        classifier_layers=classifier_layers,
        classifier_window=classifier_window,
        epochs=epochs,
        loss=loss,
        answer_tokens=answer_tokens,
        token_budget=token_budget,
        recombine=recombine,
        cache_bytes=int(cache_gb * 1e9),
        seed=seed,
    )
    recipe.train(plan, out, Workspace(work_dir or _beside(out)), pick_device(settings.device))
    typer.echo(f"Wrote {out}. Next: sluicegate calibrate --bundle {out} --data ORDINARY_TRAFFIC")


@app.command()
def calibrate(
    bundle: Annotated[str, Option(help="A folder, starter, demo or a Hub repository.")],
    data: Annotated[list[Path], Option(help="Ordinary exchanges, unlabelled. May be repeated.")],
    out: Annotated[
        Path | None, Option(file_okay=False, help="Where to write. Default: the bundle's folder.")
    ] = None,
    escalation_budget: Annotated[
        float, Option(min=1e-9, max=0.99, help="The share of them that may be escalated.")
    ] = 0.055,
    refusal_budget: Annotated[
        float, Option(min=1e-9, max=0.99, help="The share of them that may be refused.")
    ] = 0.0005,
    dtype: Annotated[Dtype, Option(help="What the bundle will be served in.")] = "float32",
    strategy: StrategyFlag = None,
    work_dir: WorkFlag = None,
) -> None:
    """Set a bundle's thresholds from budgets, on ordinary traffic. Run it again to resume."""
    if out is None and not Path(bundle).is_dir():
        raise SluicegateError(f"{bundle} is not a folder of yours. Give --out for the new bundle.")
    settings = _settings(bundle=bundle, strategy=strategy, mode="enforce")
    from sluicegate.bundle.manifest import Budgets
    from sluicegate_cli.calibrate import run

    out = out or Path(bundle)
    budgets = Budgets(escalation=escalation_budget, refusal=refusal_budget)
    run(settings, data, budgets, dtype, out, work_dir or _beside(out))


def _beside(out: Path) -> Path:
    return Path(f"{out.resolve()}.work")


def _settings(**flags: object) -> "Settings":
    from pydantic import ValidationError

    from sluicegate.chat import describe
    from sluicegate.runtime.settings import Settings

    try:
        return Settings(**{name: flag for name, flag in flags.items() if flag is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        field, cause = describe(error)
        raise SluicegateError(f"Bad setting SLUICEGATE_{str(field).upper()}: {cause}") from error


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("sluicegate", "sluicegate_cli"):
        logging.getLogger(package).setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        app()
    except (SluicegateError, OSError) as error:
        sys.exit(f"sluicegate: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"sluicegate: this command needs {error.name}. Install the extra sluicegate[all].")
