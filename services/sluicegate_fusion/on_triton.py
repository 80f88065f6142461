"""Fusion's Triton model: every checkpoint in a batch, fused at once."""

from collections.abc import Sequence
from itertools import groupby, islice
from typing import cast

import torch

from sluicegate.bundle.store import Bundle
from sluicegate.cascade.rules import Rules, Strategy
from sluicegate.models.device import pick_device
from sluicegate.runtime.known_answer import require_close
from sluicegate.runtime.triton.host import BatchHost
from sluicegate.runtime.triton.models import FUSION
from sluicegate.v1.models_pb2 import FuseRequest, FuseResponse


class TritonPythonModel(BatchHost[FuseRequest, FuseResponse, Bundle]):
    model = FUSION

    async def prepare(self, base: Bundle) -> None:
        self._device = pick_device(self.settings.device, threads=1)

    async def load(self, bundle: Bundle) -> Bundle:
        for strategy, calibration in bundle.manifest.calibrations.items():
            rules = bundle.rules(strategy)
            (got,) = self._fuse(rules, [FuseRequest(probe=[20], classifier=[-50])])
            require_close({"fused": got}, {"fused": rules.fuse(20.0, -50.0)}, calibration)
        return bundle

    async def answer(self, requests: Sequence[FuseRequest]) -> Sequence[FuseResponse]:
        responses = []
        for (digest, strategy), run in groupby(requests, lambda r: (r.bundle_digest, r.strategy)):
            own = list(run)
            rules = self.shelf[digest].manifest.rules(cast(Strategy, strategy), {}, {})
            fused = iter(self._fuse(rules, own))
            responses += [FuseResponse(fused=islice(fused, len(each.probe))) for each in own]
        return responses

    def _fuse(self, rules: Rules, requests: Sequence[FuseRequest]) -> list[float]:
        pairs = [
            pair for each in requests for pair in zip(each.probe, each.classifier, strict=True)
        ]
        # In double precision the result is Python's, so no verdict depends on where it was fused.
        probe, classifier = torch.tensor(pairs, dtype=torch.float64, device=self._device).T
        fused: list[float] = rules.fuse(probe, classifier).tolist()
        return fused
