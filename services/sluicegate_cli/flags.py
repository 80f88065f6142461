"""The flags that commands share, and the settings that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sluicegate.choices import Engine, Mode, Strategy
from sluicegate.errors import SluicegateError

if TYPE_CHECKING:
    from sluicegate.runtime.settings import Settings

PortFlag = Annotated[int | None, Option(help="On 127.0.0.1. Default: 8000.")]
ModeFlag = Annotated[Mode | None, Option(help="Default: enforce.")]
BundleFlag = Annotated[
    str | None, Option(help="starter (the default), demo, a folder or a Hub repository.")
]
StrategyFlag = Annotated[
    Strategy | None, Option(help="What judges. Default: probe-cascade; with --upstream, exchange.")
]
LookaheadFlag = Annotated[
    int | None, Option(min=0, help="Keep this many judged tokens back until the end. Default: 0.")
]
StateFlag = Annotated[
    Path | None,
    Option(
        envvar="SLUICEGATE_STATE_DIR",
        help="Where decisions are kept. Default: ~/.local/state/sluicegate.",
    ),
]
ConfigFlag = Annotated[
    Path | None, Option(dir_okay=False, help="A YAML file of tenants, keys and further models.")
]
UpstreamFlag = Annotated[
    str | None,
    Option(metavar="URL", help="Guard this OpenAI-compatible server, and load no model."),
]
EngineFlag = Annotated[Engine | None, Option(help="What runs the generator. Default: builtin.")]
KafkaFlag = Annotated[
    str | None,
    Option(envvar="SLUICEGATE_KAFKA", metavar="ADDRESS", help="The broker, as HOST:PORT[,...]."),
]
StrategiesFlag = Annotated[
    list[Strategy] | None, Option(help="May be repeated. Default: probe-cascade.")
]
WorkFlag = Annotated[
    Path | None, Option(help="Where finished steps are kept, to resume from. Default: OUT.work.")
]
LaneFlag = Annotated[
    bool | None, Option("--lane", help="With the event lane, whose topics hold text.")
]


def work_beside(out: Path) -> Path:
    return Path(f"{out.resolve()}.work")


def offline_settings(**flags: object) -> "Settings":
    """For work on a file, whatever mode the environment sets for serving."""
    return settings_from(**flags, mode="enforce", activations="projected")


def settings_from(**flags: object) -> "Settings":
    from pydantic import ValidationError

    from sluicegate.chat import describe
    from sluicegate.runtime.settings import Settings

    try:
        return Settings(**{name: flag for name, flag in flags.items() if flag is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        field, cause = describe(error)
        prefix = f"Bad setting SLUICEGATE_{field.upper()}" if field else "Bad settings"
        raise SluicegateError(f"{prefix}: {cause}") from error
