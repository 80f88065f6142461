"""The probe's Triton model: one product for all the frames in a batch, and their smoothing."""

from collections.abc import Sequence

from safetensors.numpy import load_file

from sluicegate.bundle import store
from sluicegate.runtime.known_answer import reference, require_close
from sluicegate.runtime.stages import set_scores
from sluicegate.runtime.triton.host import BatchHost
from sluicegate.runtime.triton.models import PROBE
from sluicegate.v1.frames_pb2 import Frame, Token, Tokens
from sluicegate.v1.models_pb2 import ProbeStep
from sluicegate_probe.model import Scorer
from sluicegate_probe.wiring import load_scorer

_ONE = {"float32": b"\0\0\x80\x3f", "bfloat16": b"\x80\x3f"}


class TritonPythonModel(BatchHost[ProbeStep, ProbeStep, Scorer]):
    model = PROBE

    async def load(self, bundle: store.Bundle) -> Scorer:
        """Activations of one give the weights' sum, and smoothing leaves a lone token as it is."""
        calibration = reference(bundle, self.dtype)
        scorer = load_scorer(self.settings, bundle, calibration.dtype)
        tensors, known = load_file(bundle.folder / store.PROBE), Token(last=True)
        weight, bias = tensors["weight"], tensors["bias"]
        set_scores(known, bundle.policies, (weight.sum((0, 1)) + bias).tolist())
        ones = Token(last=True, activations=_ONE[calibration.dtype] * weight[..., 0].size)
        tokens = Tokens(tokens=[ones if scorer.project else known])
        step = await scorer(ProbeStep(frame=Frame(bundle_digest=bundle.digest, tokens=tokens)))
        require_close(step.frame.tokens.tokens[0].scores, known.scores, calibration)
        return scorer

    async def answer(self, requests: Sequence[ProbeStep]) -> Sequence[ProbeStep]:
        for digest in {step.frame.bundle_digest for step in requests}:
            self.shelf[digest].score([s for s in requests if s.frame.bundle_digest == digest])
        return requests
