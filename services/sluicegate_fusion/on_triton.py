"""Fusion's Triton model: every checkpoint in a batch, fused at once."""

from collections.abc import Sequence
from itertools import islice

import torch

from sluicegate.bundle.store import Bundle
from sluicegate.models.device import pick_device
from sluicegate.runtime.known_answer import require_close
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import require_bundle
from sluicegate.runtime.triton.host import BatchHost
from sluicegate.runtime.triton.models import FUSION
from sluicegate.v1.models_pb2 import FuseRequest, FuseResponse


class TritonPythonModel(BatchHost[FuseRequest, FuseResponse]):
    model = FUSION

    async def load(self, settings: Settings, bundle: Bundle) -> None:
        self._rules, self._digest = bundle.rules(settings.strategy), bundle.digest
        self._device = pick_device(settings.device, threads=1)
        request = FuseRequest(bundle_digest=bundle.digest, probe=[20], classifier=[-50])
        ((got,),) = (response.fused for response in await self.answer([request]))
        calibration = bundle.calibration(settings.strategy)
        require_close({"fused": got}, {"fused": self._rules.fuse(20.0, -50.0)}, calibration)

    async def answer(self, requests: Sequence[FuseRequest]) -> Sequence[FuseResponse]:
        for request in requests:
            require_bundle("Fusion's model", self._digest, request.bundle_digest)
        pairs = [
            pair for each in requests for pair in zip(each.probe, each.classifier, strict=True)
        ]
        # In double precision the result is Python's, so no verdict depends on where it was fused.
        probe, classifier = torch.tensor(pairs, dtype=torch.float64, device=self._device).T
        fused = iter(self._rules.fuse(probe, classifier).tolist())
        return [FuseResponse(fused=islice(fused, len(each.probe))) for each in requests]
