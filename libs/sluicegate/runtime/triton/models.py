"""The four models. Each takes one serialised message as its tensor and returns others."""

from dataclasses import dataclass
from typing import Generic

from sluicegate.choices import Service
from sluicegate.runtime.rpc.methods import Request, Response
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate.v1.models_pb2 import FuseRequest, FuseResponse, ProbeStep
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse

INPUT, OUTPUT = "request", "response"
SETTINGS = "settings"
"""The parameter of a model's configuration that holds Sluicegate's settings, as JSON."""


@dataclass(frozen=True)
class Model(Generic[Request, Response]):
    name: Service
    request: type[Request]
    response: type[Response]


GENERATION = Model("generation", Exchange, Frame)
PROBE = Model("probe", ProbeStep, ProbeStep)
REVIEW = Model("review", ReviewRequest, ReviewResponse)
FUSION = Model("fusion", FuseRequest, FuseResponse)
NAMES = tuple(model.name for model in (GENERATION, PROBE, REVIEW, FUSION))
