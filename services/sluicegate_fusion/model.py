"""Fusion's arithmetic, in this process."""

from sluicegate.cascade.rules import Rules
from sluicegate.v1.models_pb2 import FuseRequest, FuseResponse


async def fuse(rules: Rules, request: FuseRequest) -> FuseResponse:
    return FuseResponse(fused=map(rules.fuse, request.probe, request.classifier))
