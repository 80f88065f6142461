"""The config file: tenants, further models and who may use the console."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Annotated, Self

import yaml
from pydantic import (
    AnyHttpUrl,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from sluicegate.chat import MAX_ID_CHARACTERS, describe, fold
from sluicegate.choices import Engine, Mode, Strategy
from sluicegate.errors import SluicegateError

_MAX_BYTES = 8 * 2**20
DAY = 86_400


def hash_key(key: str) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return f"sha256:{hashlib.sha256(key.encode()).hexdigest()}"


def _hashed(value: object) -> object:
    text = str(value).strip().lower()
    digits = text.removeprefix("sha256:")
    if digits == text or len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise ValueError("must be a key's hash, as `sluicegate key` prints it, and never the key")
    return text


_Hashes = tuple[Annotated[str, BeforeValidator(_hashed)], ...]
_Name = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARACTERS)]
# YAML reads a bare `off` as false.
_Mode = Annotated[Mode, BeforeValidator(lambda mode: "off" if mode is False else fold(mode))]
_Strategy = Annotated[Strategy, BeforeValidator(fold)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, fields: object) -> object:
        """A heading with nothing under it has its defaults, and a field's case is forgiven."""
        if not isinstance(fields, dict):
            return {} if fields is None else fields
        named = {str(fold(name)).replace("-", "_"): value for name, value in fields.items()}
        if len(named) < len(fields):
            raise ValueError("a field is given twice, in different spellings")
        return {k: v for k, v in named.items() if v is not None or k == "cooldown"}


class Cooldown(_Section):
    """After `blocks` blocks `within` so many seconds, an account waits for `pause` seconds."""

    blocks: Annotated[int, Field(ge=1, le=1000)] = 5
    within: Annotated[float, Field(gt=0, le=DAY)] = 600
    pause: Annotated[float, Field(gt=0, le=DAY)] = 900


def _switched(given: object) -> object:
    return None if given is False else {} if given is None or given is True else given


class Tenant(_Section):
    keys: _Hashes = ()
    admin_keys: _Hashes = ()
    models: tuple[str, ...] | None = None
    bundle: str | dict[str, str] | None = None
    strategy: _Strategy | None = None
    mode: _Mode | None = None
    lookahead: NonNegativeInt | None = None
    streams: PositiveInt | None = None
    requests_per_minute: PositiveInt | None = None
    scores: bool = False
    capture: bool = False
    cooldown: Annotated[Cooldown | None, BeforeValidator(_switched)] = None

    @property
    def has_policy(self) -> bool:
        return (self.bundle, self.strategy, self.mode, self.lookahead) != (None,) * 4


class Model(_Section):
    """It is loaded here, guarded at an `upstream`, or served by another deployment's fusion."""

    bundle: str | None = None
    strategy: _Strategy | None = None
    generator: str | None = None
    classifier: str | None = None
    engine: Engine = "builtin"
    upstream: AnyHttpUrl | None = None
    upstream_model: str | None = None
    upstream_key_env: str | None = None
    fusion: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.model_fields_set != {"fusion"} if self.fusion else not self.bundle:
            raise ValueError("give either a bundle, or the addresses of a fusion and nothing else")
        return self


_UNLISTED = Tenant()


class Config(_Section):
    admin_keys: _Hashes = ()
    capture_days: PositiveFloat = 30
    tenants: dict[_Name, Tenant] = {}
    models: dict[_Name, Model] = {}

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        own = (key for each in self.tenants.values() for key in (*each.keys, *each.admin_keys))
        for key, uses in Counter([*self.admin_keys, *own]).most_common(1):
            if uses > 1:
                raise ValueError(f"the key {key[:15]}... is listed twice; give each use its own")
        return self

    def tenant(self, name: str) -> Tenant:
        return self.tenants.get(name, _UNLISTED)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, object]:
        """Plain YAML would let a second entry replace the first, and its limits with it."""
        for name, uses in Counter(str(key.value) for key, _ in node.value).most_common(1):
            if uses > 1:
                raise yaml.MarkedYAMLError(None, None, f"{name} is given twice", node.start_mark)
        return {**super().construct_mapping(node, deep)}


def read_config(path: Path) -> Config:
    """No message quotes a line, which might hold a key."""
    try:
        with path.open("rb") as file:
            if len(content := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
                raise SluicegateError(f"{path} is over the limit of {_MAX_BYTES} bytes.")
        if (fields := yaml.load(content, _Loader)) is None:
            raise SluicegateError(f"The config file {path} is empty, so it names no tenant's key.")
        return Config.model_validate(fields)
    except ValidationError as error:
        cause = describe(error)[1]
    except yaml.MarkedYAMLError as error:
        cause = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except (yaml.YAMLError, ValueError):
        cause = "it is not YAML in UTF-8"
    except RecursionError:
        cause = "it is nested too deeply"
    except OSError as error:
        cause = error.strerror or "it cannot be read"
    raise SluicegateError(f"Bad config file {path}: {cause}")
