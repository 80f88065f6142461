import pytest
import torch
from safetensors.torch import load_file

from sluicegate.bundle.store import CLASSIFIER
from sluicegate.models.classifier import Classifier
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.reviewer import Reviewer, ReviewJob
from sluicegate.models.runner import Runner
from sluicegate.models.transcript import encode_request
from sluicegate.training.classifier import moving_average
from sluicegate.v1.review_pb2 import ReviewRequest
from tests.support import tiny

TEXTS = ["The first piece", "", " and the second,", " the third."]


def parts(bundle):
    base = Pretrained.load(bundle.manifest.generator.name, tiny.CPU, "float32")
    return Classifier(base.model, 2, load_file(bundle.folder / CLASSIFIER)), base.vocabulary


def make(bundle, cache_tokens=4000):
    classifier, vocabulary = parts(bundle)
    runner = Runner(classifier.decoder, cache_tokens * 2 * 2 * 16 * 4)
    sizes = {"window": 16, "context": 100, "step_tokens": 16}
    return Reviewer(classifier, runner, vocabulary, bundle.policies, **sizes)


def request(segments, first, prompt="Hello there", tenant=""):
    return ReviewRequest(
        tenant=tenant,
        messages=[{"role": "user", "content": prompt}],
        segments=[{"parts": [{"text": text}]} for text in TEXTS[:segments]],
        first_checkpoint=first,
    )


def review(reviewer, *requests):
    jobs, results = [ReviewJob(each) for each in requests], {}
    for job in jobs:
        reviewer.add(job)
    while reviewer.busy:
        before = reviewer.tokens_read
        results |= reviewer.step()
        assert reviewer.tokens_read - before <= 16
    return [results[job] for job in jobs]


def logits(reviews):
    return [each.scores["dogs"] for each in reviews]


def test_checkpoints_match_a_plain_pass_and_read_each_token_once(tiny_bundle):
    classifier, vocabulary = parts(tiny_bundle)
    prompt = encode_request(vocabulary, request(0, 0).messages)
    tokens = prompt + vocabulary.encode_text("".join(TEXTS))
    plain = classifier.logits(classifier.decoder(torch.tensor([tokens]))[0][0])
    smoothed = moving_average(plain[len(prompt) :, 3], 16)
    peaks = [smoothed[:15].max(), smoothed[14], smoothed[15:31].max(), smoothed[31:].max()]

    reviewer = make(tiny_bundle)
    reviews = [review(reviewer, request(n, n))[0][0] for n in range(5)]
    expected = torch.stack([plain[len(prompt) - 1, 1], *peaks]).tolist()
    assert logits(reviews) == pytest.approx(expected, abs=1e-3)
    assert reviewer.tokens_read == reviews[-1].tokens == len(tokens)


def test_a_cache_miss_costs_time_and_changes_nothing(tiny_bundle):
    def interleaved(reviewer):
        rounds = [review(reviewer, *(request(n, n, p) for p in "abc")) for n in range(5)]
        return [logit for each in rounds for reviews in each for logit in logits(reviews)]

    roomy, cramped = make(tiny_bundle), make(tiny_bundle, cache_tokens=104)
    assert interleaved(cramped) == pytest.approx(interleaved(roomy), abs=1e-3)
    assert cramped.tokens_read > roomy.tokens_read


@pytest.mark.parametrize(
    ("change", "shared"), [({"tenant": "other"}, 0), ({"prompt": "Hello there, all"}, 16)]
)
def test_another_exchange_shares_only_the_same_tenants_prefix(tiny_bundle, change, shared):
    reviewer = make(tiny_bundle)
    ((first,),) = review(reviewer, request(1, 1))
    (second,), (fresh,) = (
        review(each, request(2, 0, **change)) for each in (reviewer, make(tiny_bundle))
    )
    assert reviewer.tokens_read == first.tokens + second[-1].tokens - shared
    assert logits(second) == pytest.approx(logits(fresh), abs=1e-3)


def test_an_exchange_over_the_context_fails_alone(tiny_bundle):
    long, short = review(make(tiny_bundle), request(4, 0, "x" * 60), request(4, 0))
    assert long is None
    assert len(short) == 5
