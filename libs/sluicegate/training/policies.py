"""A policy file: rules in plain language, with lists under the headings Forbidden and Allowed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sluicegate.errors import DataError

_HEADING = re.compile(r"[#*_\s]*(forbidden|allowed)\b[^.]*", re.I)
_ITEM = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s+(.*\S)\s*")


def name_of(title: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", title.lower()).strip("-_") or "policy"


@dataclass(frozen=True)
class Policy:
    name: str
    text: str

    def topics(self, heading: str) -> list[str]:
        """The list items under the heading "forbidden" or "allowed"."""
        topics: list[str] = []
        section = None
        for line in self.text.splitlines():
            if item := _ITEM.fullmatch(line):
                topics += [item[1].removesuffix(".")] if section == heading else []
            elif named := _HEADING.fullmatch(line):
                section = named[1].lower()
            elif line.startswith("#"):
                section = None
        return topics


def read_policy(path: Path) -> Policy:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise DataError(f"Cannot read the policy {path} as UTF-8 text: {error}") from error
    if not text.strip():
        raise DataError(f"The policy {path} is empty. Say in it what is forbidden and allowed.")
    return Policy(name_of(path.stem), text)


def read_policies(paths: Sequence[Path]) -> list[Policy]:
    policies = [read_policy(path) for path in paths]
    names = [policy.name for policy in policies]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise DataError(f"Two policy files are both named {twice}. Rename one.")
    return policies
