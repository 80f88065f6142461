import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_ALLOW: _ClassVar[Verdict]
    VERDICT_BLOCK: _ClassVar[Verdict]
    VERDICT_ERROR: _ClassVar[Verdict]
    VERDICT_CANCELLED: _ClassVar[Verdict]

class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTION_UNSPECIFIED: _ClassVar[Action]
    ACTION_NONE: _ClassVar[Action]
    ACTION_BLOCKED: _ClassVar[Action]
    ACTION_FAILED: _ClassVar[Action]

class Check(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CHECK_UNSPECIFIED: _ClassVar[Check]
    CHECK_REQUEST: _ClassVar[Check]
    CHECK_RESPONSE: _ClassVar[Check]

class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MODE_UNSPECIFIED: _ClassVar[Mode]
    MODE_ENFORCE: _ClassVar[Mode]
    MODE_SHADOW: _ClassVar[Mode]
    MODE_OFF: _ClassVar[Mode]

class Source(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SOURCE_UNSPECIFIED: _ClassVar[Source]
    SOURCE_LIVE: _ClassVar[Source]
    SOURCE_AUDIT: _ClassVar[Source]
    SOURCE_SUBMITTED: _ClassVar[Source]
    SOURCE_TRIAL: _ClassVar[Source]
    SOURCE_INQUIRY: _ClassVar[Source]
VERDICT_UNSPECIFIED: Verdict
VERDICT_ALLOW: Verdict
VERDICT_BLOCK: Verdict
VERDICT_ERROR: Verdict
VERDICT_CANCELLED: Verdict
ACTION_UNSPECIFIED: Action
ACTION_NONE: Action
ACTION_BLOCKED: Action
ACTION_FAILED: Action
CHECK_UNSPECIFIED: Check
CHECK_REQUEST: Check
CHECK_RESPONSE: Check
MODE_UNSPECIFIED: Mode
MODE_ENFORCE: Mode
MODE_SHADOW: Mode
MODE_OFF: Mode
SOURCE_UNSPECIFIED: Source
SOURCE_LIVE: Source
SOURCE_AUDIT: Source
SOURCE_SUBMITTED: Source
SOURCE_TRIAL: Source
SOURCE_INQUIRY: Source

class PolicyScores(_message.Message):
    __slots__ = ("request", "response")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    request: float
    response: float
    def __init__(self, request: _Optional[float] = ..., response: _Optional[float] = ...) -> None: ...

class Curve(_message.Message):
    __slots__ = ("stride", "screen", "fused")
    class FusedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: float
        def __init__(self, key: _Optional[int] = ..., value: _Optional[float] = ...) -> None: ...
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    SCREEN_FIELD_NUMBER: _ClassVar[int]
    FUSED_FIELD_NUMBER: _ClassVar[int]
    stride: int
    screen: _containers.RepeatedScalarFieldContainer[float]
    fused: _containers.ScalarMap[int, float]
    def __init__(self, stride: _Optional[int] = ..., screen: _Optional[_Iterable[float]] = ..., fused: _Optional[_Mapping[int, float]] = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("id", "time", "source", "tenant", "request_id", "account", "choice", "model", "bundle_digest", "policy_revision", "mode", "verdict", "action", "blocked_on", "policy", "scores", "escalated_at", "blocked_at", "prompt_tokens", "response_tokens", "released_tokens", "reviewed_tokens", "error", "trace", "strategy", "guard_policy", "forced", "escalation_budget", "refusal_budget", "curve")
    class ScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: PolicyScores
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[PolicyScores, _Mapping]] = ...) -> None: ...
    class TraceEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    CHOICE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    BUNDLE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    POLICY_REVISION_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_ON_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    ESCALATED_AT_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_AT_FIELD_NUMBER: _ClassVar[int]
    PROMPT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_TOKENS_FIELD_NUMBER: _ClassVar[int]
    RELEASED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    REVIEWED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    GUARD_POLICY_FIELD_NUMBER: _ClassVar[int]
    FORCED_FIELD_NUMBER: _ClassVar[int]
    ESCALATION_BUDGET_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_BUDGET_FIELD_NUMBER: _ClassVar[int]
    CURVE_FIELD_NUMBER: _ClassVar[int]
    id: str
    time: _timestamp_pb2.Timestamp
    source: Source
    tenant: str
    request_id: str
    account: str
    choice: int
    model: str
    bundle_digest: str
    policy_revision: str
    mode: Mode
    verdict: Verdict
    action: Action
    blocked_on: Check
    policy: str
    scores: _containers.MessageMap[str, PolicyScores]
    escalated_at: int
    blocked_at: int
    prompt_tokens: int
    response_tokens: int
    released_tokens: int
    reviewed_tokens: int
    error: str
    trace: _containers.ScalarMap[str, str]
    strategy: str
    guard_policy: str
    forced: bool
    escalation_budget: float
    refusal_budget: float
    curve: Curve
    def __init__(self, id: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., source: _Optional[_Union[Source, str]] = ..., tenant: _Optional[str] = ..., request_id: _Optional[str] = ..., account: _Optional[str] = ..., choice: _Optional[int] = ..., model: _Optional[str] = ..., bundle_digest: _Optional[str] = ..., policy_revision: _Optional[str] = ..., mode: _Optional[_Union[Mode, str]] = ..., verdict: _Optional[_Union[Verdict, str]] = ..., action: _Optional[_Union[Action, str]] = ..., blocked_on: _Optional[_Union[Check, str]] = ..., policy: _Optional[str] = ..., scores: _Optional[_Mapping[str, PolicyScores]] = ..., escalated_at: _Optional[int] = ..., blocked_at: _Optional[int] = ..., prompt_tokens: _Optional[int] = ..., response_tokens: _Optional[int] = ..., released_tokens: _Optional[int] = ..., reviewed_tokens: _Optional[int] = ..., error: _Optional[str] = ..., trace: _Optional[_Mapping[str, str]] = ..., strategy: _Optional[str] = ..., guard_policy: _Optional[str] = ..., forced: _Optional[bool] = ..., escalation_budget: _Optional[float] = ..., refusal_budget: _Optional[float] = ..., curve: _Optional[_Union[Curve, _Mapping]] = ...) -> None: ...
