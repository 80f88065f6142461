"""The commands that read decisions."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from sluicegate.choices import default_state_dir
from sluicegate_cli.flags import KafkaFlag, StateFlag, settings_from

if TYPE_CHECKING:
    from sluicegate.v1.decision_pb2 import Decision

app = typer.Typer()


@app.command()
def events(
    follow: Annotated[bool, Option("--follow", help="Keep printing new decisions.")] = False,
    state_dir: StateFlag = None,
    kafka: KafkaFlag = None,
) -> None:
    """Print decisions as JSON lines, from where the server sends them."""
    from sluicegate.lines import to_line

    for decision in _decisions(state_dir, kafka, follow=follow):
        print(to_line(decision), flush=follow)


@app.command()
def report(
    hours: Annotated[
        float | None, Option(min=0, help="Only the last so many. Default: all.")
    ] = None,
    tenant: Annotated[str | None, Option(help="Only this one.")] = None,
    as_json: Annotated[bool, Option("--json", help="For programs.")] = False,
    state_dir: StateFlag = None,
    kafka: KafkaFlag = None,
) -> None:
    """Sum up what was or would have been blocked, against the budgets, and what audits found."""
    from sluicegate.shadow_report import as_text, summarise

    since = None if hours is None else max(0, time.time() - 3600 * hours)
    sections = summarise(
        each
        for each in _decisions(state_dir, kafka, since=since)
        if tenant in (None, each.tenant) and each.time.seconds >= int(since or 0)
    )
    if as_json:
        print(json.dumps([section.model_dump() for section in sections], indent=2))
    else:
        print("\n\n".join(map(as_text, sections)) or "There are no such decisions.")


def _decisions(
    state_dir: Path | None, kafka: str | None, *, follow: bool = False, since: float | None = None
) -> Iterator["Decision"]:
    from sluicegate_fusion.log import noted_broker, read_decisions

    state_dir = state_dir or default_state_dir()
    broker, topic_prefix = (kafka, None) if kafka else noted_broker(state_dir) or (None, None)
    if not broker:
        return read_decisions(state_dir, follow=follow, since=since)
    from sluicegate.client import subscribe

    return subscribe(
        settings_from(kafka=broker, topic_prefix=topic_prefix), follow=follow, since=since
    )
