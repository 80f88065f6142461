"""The commands of the deployed shape: services, Kafka and Triton."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sluicegate.choices import Mode, Service
from sluicegate.errors import SluicegateError
from sluicegate_cli.flags import (
    BundleFlag,
    ConfigFlag,
    EngineFlag,
    KafkaFlag,
    LaneFlag,
    LookaheadFlag,
    ModeFlag,
    PortFlag,
    StateFlag,
    StrategyFlag,
    UpstreamFlag,
    settings_from,
)

app = typer.Typer()
triton_app = typer.Typer(help="Get Triton, and write its models.", no_args_is_help=True)
app.add_typer(triton_app, name="triton")


@app.command()
def up(
    port: PortFlag = None,
    bundle: BundleFlag = None,
    strategy: StrategyFlag = None,
    mode: ModeFlag = None,
    lookahead: LookaheadFlag = None,
    state_dir: StateFlag = None,
    config: ConfigFlag = None,
    upstream: UpstreamFlag = None,
    engine: EngineFlag = None,
    kafka: KafkaFlag = None,
    lane: LaneFlag = None,
    triton: Annotated[bool, Option("--triton", help="Run the four models on Triton.")] = False,
) -> None:
    """Serve OpenAI's chat API, with every service as a process."""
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
        kafka=kafka,
        lane=lane,
    )
    from sluicegate_cli.up import run

    run(settings, triton=triton)


@app.command()
def service(
    name: Service,
    listen: Annotated[
        str | None, Option(help="HOST:PORT or unix:PATH. Default: a socket in the state folder.")
    ] = None,
    port: PortFlag = None,
    bundle: BundleFlag = None,
    mode: ModeFlag = None,
    state_dir: StateFlag = None,
    kafka: KafkaFlag = None,
) -> None:
    """Run one service, as a pod does."""
    if (listen, port)[name != "gateway"] is not None:
        raise SluicegateError("The gateway takes --port, and the other services take --listen.")
    settings = settings_from(
        listen=listen, port=port, bundle=bundle, mode=mode, state_dir=state_dir, kafka=kafka
    )
    from sluicegate_cli.service import run

    run(name, settings)


@app.command()
def operator() -> None:
    """Turn a namespace's GuardPolicy resources into the plan that its services follow."""
    settings = settings_from()
    if settings.plan is None:
        raise SluicegateError("Set SLUICEGATE_PLAN to the NAMESPACE/NAME of the plan's ConfigMap.")
    from sluicegate_operator.controller import run

    run(settings, settings.plan)


@app.command()
def force(
    policy: Annotated[str, Argument(help="The GuardPolicy's name.")],
    namespace: Annotated[str, Option("--namespace", "-n")],
    mode: Annotated[Mode | None, Option(help="Use this mode.")] = None,
    previous: Annotated[bool, Option("--previous", help="Use the previous bundle.")] = False,
    clear: Annotated[bool, Option("--clear", help="Follow the spec again.")] = False,
    reason: Annotated[str | None, Option(help="Shown in the policy's status.")] = None,
) -> None:
    """Override a GuardPolicy until it is cleared. No sync undoes it."""
    if clear == bool(mode or previous):
        raise SluicegateError("Give --mode, --previous or both; or else --clear.")
    from sluicegate_operator.force import override

    given = {"mode": mode, "previous": previous or None, "reason": reason}
    typer.echo(override(namespace, policy, {k: v for k, v in given.items() if v and not clear}))


@app.command()
def topics(
    kafka: KafkaFlag = None,
    lane: LaneFlag = None,
    partitions: Annotated[int, Option(min=1, help="For each new topic.")] = 6,
    replicas: Annotated[int | None, Option(min=1, help="Default: the broker's.")] = None,
) -> None:
    """Create the topics that do not exist yet."""
    settings = settings_from(kafka=kafka, lane=lane)
    from sluicegate.runtime.kafka.topics import create_topics

    made = create_topics(settings, lane=settings.lane, partitions=partitions, replicas=replicas)
    for name, new in made.items():
        typer.echo(f"{name}: {'created' if new else 'exists'}")


@app.command()
def submit(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A file of exchanges.")],
    kafka: KafkaFlag = None,
    tenant: Annotated[str | None, Option(help="For the lines that name none.")] = None,
) -> None:
    """Send finished exchanges to the event lane, which publishes a decision for each."""
    settings = settings_from(kafka=kafka)
    from sluicegate_cli.submit import run

    run(settings, file, tenant)


@triton_app.command()
def install() -> None:
    """Install NVIDIA's tritonserver beside this Python environment's packages."""
    from sluicegate.runtime.triton import server

    typer.echo(f"Installed {server.install()}")


@triton_app.command()
def serve(model: Annotated[Service, Argument(help="The service whose model it runs.")]) -> None:
    """Run Triton with one model, on loopback, as a pod's sidecar does."""
    settings = settings_from()
    if model in ("gateway", "console") or not settings.triton_address:
        raise SluicegateError("Name a service that has a model, and set SLUICEGATE_TRITON_ADDRESS.")
    from sluicegate_cli.sidecar import run

    run(model, settings, int(settings.triton_address.rpartition(":")[2]))


@triton_app.command()
def repository(
    out: Annotated[Path, Argument(file_okay=False)],
    model: Annotated[list[str] | None, Option(help="May be repeated. Default: all four.")] = None,
    bundle: BundleFlag = None,
    mode: ModeFlag = None,
) -> None:
    """Write a model repository, for a Triton of your own."""
    settings = settings_from(bundle=bundle, mode=mode)
    from sluicegate.bundle.store import open_bundle
    from sluicegate.runtime.triton.models import NAMES
    from sluicegate.runtime.triton.repository import write_model

    if unknown := set(model or ()) - set(NAMES):
        raise SluicegateError(f"There is no model {min(unknown)}. Use {', '.join(NAMES)}.")
    open_bundle(settings.bundle).calibration(settings.strategy)
    for name in NAMES:
        if not model or name in model:
            write_model(out, name, settings)
            typer.echo(f"Wrote {out / name}")
