from sluicegate.v1 import decision_pb2 as _decision_pb2
from sluicegate.v1 import exchange_pb2 as _exchange_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Capture(_message.Message):
    __slots__ = ("decision", "messages", "answer")
    DECISION_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    decision: _decision_pb2.Decision
    messages: _containers.RepeatedCompositeFieldContainer[_exchange_pb2.Message]
    answer: str
    def __init__(self, decision: _Optional[_Union[_decision_pb2.Decision, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[_exchange_pb2.Message, _Mapping]]] = ..., answer: _Optional[str] = ...) -> None: ...

class Kept(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
