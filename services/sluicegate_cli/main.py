"""The commands and their flags. Each imports its work only when it runs, so `--help` is quick."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sluicegate.choices import Dtype, Loss, default_state_dir
from sluicegate.errors import SluicegateError
from sluicegate_cli import deployment
from sluicegate_cli.flags import (
    BundleFlag,
    KafkaFlag,
    ModeFlag,
    PortFlag,
    StateFlag,
    StrategyFlag,
    settings_from,
)

_SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

app = typer.Typer(
    help="Serve a language model and stop harmful answers while they stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(deployment.app)

WorkFlag = Annotated[
    Path | None, Option(help="Where finished steps are kept, to resume from. Default: OUT.work.")
]


@app.command()
def serve(
    port: PortFlag = None,
    bundle: BundleFlag = None,
    strategy: StrategyFlag = None,
    mode: ModeFlag = None,
    state_dir: StateFlag = None,
) -> None:
    """Serve OpenAI's chat API, with every stage in this process."""
    settings = settings_from(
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
    settings = settings_from(
        bundle=bundle, strategy=strategy, mode="enforce", activations="projected"
    )
    from sluicegate_cli.judge import run

    run(settings, file, out)


@app.command()
def events(
    follow: Annotated[bool, Option("--follow", help="Keep printing new decisions.")] = False,
    state_dir: StateFlag = None,
    kafka: KafkaFlag = None,
) -> None:
    """Print decisions as JSON lines, from where the server sends them."""
    from sluicegate.lines import to_line
    from sluicegate_fusion.log import noted_broker, read_decisions

    state_dir = state_dir or default_state_dir()
    broker, topic_prefix = (kafka, None) if kafka else noted_broker(state_dir) or (None, None)
    decisions = read_decisions(state_dir, follow=follow)
    if broker:
        from sluicegate.client import subscribe

        decisions = subscribe(settings_from(kafka=broker, topic_prefix=topic_prefix), follow=follow)
    for decision in decisions:
        print(to_line(decision), flush=follow)


@app.command()
def train(
    data: Annotated[list[Path], Option(help="Labelled exchanges. May be repeated.")],
    policy: Annotated[Path, Option(help="The rules in plain language. Its file name names it.")],
    out: Annotated[Path, Option(file_okay=False, help="The bundle's folder.")],
    classifier_data: Annotated[
        list[Path] | None, Option(help="Hard cases that only the classifier learns from.")
    ] = None,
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
    settings = settings_from()
    from sluicegate.models.device import pick_device
    from sluicegate.training import recipe
    from sluicegate.training.workspace import Workspace

    plan = recipe.Recipe(
        data=data,
        classifier_data=classifier_data or [],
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
    recipe.train(
        plan,
        out,
        Workspace(work_dir or _beside(out)),
        pick_device(settings.device, settings.threads),
    )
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
    settings = settings_from(
        bundle=bundle, strategy=strategy, mode="enforce", activations="projected"
    )
    from sluicegate.bundle.manifest import Budgets
    from sluicegate_cli.calibrate import run

    out = out or Path(bundle)
    budgets = Budgets(escalation=escalation_budget, refusal=refusal_budget)
    run(settings, data, budgets, dtype, out, work_dir or _beside(out))


def _beside(out: Path) -> Path:
    return Path(f"{out.resolve()}.work")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("sluicegate", "sluicegate_cli"):
        logging.getLogger(package).setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Nothing forks without an exec, and gRPC's own log is not JSON. Its failures reach ours.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app()
    except (SluicegateError, OSError) as error:
        sys.exit(f"sluicegate: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"sluicegate: this command needs {error.name}. Install the extra sluicegate[all].")
