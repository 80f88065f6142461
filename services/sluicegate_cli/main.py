"""The commands and their flags. Each imports its work only when it runs, so `--help` is quick."""

import atexit
import gc
import logging
import os
import secrets
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sluicegate.errors import SluicegateError
from sluicegate_cli import deployment, making, studying, watching
from sluicegate_cli.flags import (
    BundleFlag,
    ConfigFlag,
    EngineFlag,
    LookaheadFlag,
    ModeFlag,
    PortFlag,
    StateFlag,
    StrategyFlag,
    UpstreamFlag,
    offline_settings,
    settings_from,
)

app = typer.Typer(
    help="Serve a language model and stop harmful answers while they stream.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(deployment.app)
app.add_typer(watching.app)
app.add_typer(making.app)
app.add_typer(studying.app)


@app.command()
def serve(
    port: PortFlag = None,
    bundle: BundleFlag = None,
    strategy: StrategyFlag = None,
    mode: ModeFlag = None,
    lookahead: LookaheadFlag = None,
    state_dir: StateFlag = None,
    config: ConfigFlag = None,
    upstream: UpstreamFlag = None,
    engine: EngineFlag = None,
) -> None:
    """Serve OpenAI's chat API, with every stage in this process."""
    settings = settings_from(
        port=port,
        bundle=bundle,
        strategy=strategy,
        mode=mode,
        lookahead=lookahead,
        state_dir=state_dir,
        config=config,
        upstream=upstream,
        engine=engine,
    )
    from sluicegate_cli.serve import run

    run(settings)


@app.command()
def judge(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A file of exchanges.")],
    out: Annotated[Path, Option(dir_okay=False, help="Gets one JSON line for each, in order.")],
    bundle: BundleFlag = None,
    strategy: StrategyFlag = None,
    lookahead: LookaheadFlag = None,
) -> None:
    """Judge finished exchanges as they would have been judged live."""
    settings = offline_settings(bundle=bundle, strategy=strategy, lookahead=lookahead)
    from sluicegate_cli.judge import run

    run(settings, file, out)


@app.command()
def key() -> None:
    """Make a key, and print it with the hash that goes into the config file."""
    from sluicegate.runtime.config import hash_key

    made = f"sg-{secrets.token_urlsafe(32)}"
    typer.echo(f"key: {made}\nhash: {hash_key(made)}")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("sluicegate", "sluicegate_cli"):
        logging.getLogger(package).setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Nothing forks without an exec, and gRPC's own log is not JSON. Its failures reach ours.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    atexit.register(gc.freeze)  # Collecting all that torch imported would add seconds to an exit.
    try:
        app()
    except (SluicegateError, OSError) as error:
        sys.exit(f"sluicegate: {error}")
    except ModuleNotFoundError as error:
        extra = "vllm" if error.name == "vllm" else "all"
        sys.exit(f"sluicegate: this needs {error.name}. Install the extra sluicegate[{extra}].")
