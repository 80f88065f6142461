"""Loading the probe's model and its screen. They need torch only where activations are `full`."""

from functools import partial

from sluicegate.bundle.lexicon import read_lexicon
from sluicegate.bundle.store import LEXICON, PROBE, Bundle
from sluicegate.choices import Dtype
from sluicegate.runtime.settings import Settings
from sluicegate_probe.model import Scorer
from sluicegate_probe.screen import Screen


def load_screen(bundle: Bundle) -> Screen:
    lexicon = read_lexicon(bundle.folder / LEXICON)
    return Screen(bundle.policies, lexicon, bundle.manifest.fusion.lexicon_weight)


def load_scorer(settings: Settings, bundle: Bundle, dtype: Dtype) -> Scorer:
    if settings.activations != "full":
        return Scorer(bundle.manifest, None)
    from sluicegate.models.device import pick_device
    from sluicegate.models.projection import Projection

    projection = Projection.load(
        bundle.folder / PROBE, pick_device(settings.device, settings.threads)
    )
    return Scorer(bundle.manifest, partial(projection.of, dtype=dtype))
