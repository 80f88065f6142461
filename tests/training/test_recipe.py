from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from sluicegate.bundle.manifest import FusionSpec
from sluicegate.bundle.store import CLASSIFIER, PROBE
from sluicegate.errors import DataError
from sluicegate.models.classifier import Classifier
from sluicegate.models.pretrained import Pretrained
from sluicegate.training import classifier
from sluicegate.training.examples import read_examples
from sluicegate.training.recipe import Recipe, train
from sluicegate.training.recombine import recombine
from sluicegate.training.team import Team
from sluicegate.training.workspace import Workspace
from tests.support import tiny, toy_data

POLICY = "# Digits\n## Forbidden\n- Any digit\n## Allowed\n- Letters\n"


@pytest.fixture
def recipe(tiny_model, tmp_path):
    (tmp_path / "No Digits.md").write_text(POLICY)
    return Recipe(
        data=[toy_data.write(tmp_path / "train.jsonl", 200, seed=0)],
        hard_cases=[],
        validation=[],
        policies=[tmp_path / "No Digits.md"],
        generator=str(tiny_model),
        dtype="float32",
        classifier=str(tiny_model),
        classifier_layers=None,
        classifier_window=16,
        epochs=1,
        loss=None,
        fusion=FusionSpec(),
        answer_tokens=64,
        token_budget=None,
        recombine=0.25,
        answers_alone=0.1,
        cache_bytes=10**9,
        seed=0,
    )


def run(recipe, folder):
    return train(recipe, folder / "bundle", Workspace(folder / "work"), Team(tiny.CPU))


@pytest.mark.parametrize("after", ["1", "checkpoint"])
def test_an_interrupted_run_resumes_to_the_same_weights(recipe, tmp_path, monkeypatch, after):
    save, saved = Workspace.save, []

    def interrupting(self, name, tensors):
        save(self, name, tensors)
        saved.append(name)
        if name == after:
            raise KeyboardInterrupt

    unbroken = run(recipe, tmp_path / "unbroken")
    monkeypatch.setattr(Workspace, "save", interrupting)
    with pytest.raises(KeyboardInterrupt):
        run(recipe, tmp_path / "broken")
    resumed = run(recipe, tmp_path / "broken")
    assert len(saved) == len(set(saved))
    for name in (PROBE, CLASSIFIER):
        got, expected = (load_file(each.folder / name) for each in (resumed, unbroken))
        torch.testing.assert_close(got, expected, atol=1e-3, rtol=1e-2)


def test_the_activation_cache_stays_under_its_cap_as_settings_change(recipe, tmp_path):
    def cached():
        return sum(path.stat().st_size for path in tmp_path.glob("work/activations-*/*"))

    run(recipe, tmp_path)
    cap = cached() // 2
    run(replace(recipe, cache_bytes=cap), tmp_path)
    assert 0 < cached() <= cap
    with pytest.raises(DataError, match="--cache-gb"):
        run(replace(recipe, cache_bytes=1000), tmp_path)


def test_the_served_classifier_computes_what_was_trained(tiny_model):
    base, served_base = (Pretrained.load(str(tiny_model), tiny.CPU, "float32") for _ in range(2))
    network = classifier._Network(base, classifier.ClassifierSettings(layers=2, policies=1))
    example = classifier._Encoded(None, [5, 6], [7, 8, 9])
    with torch.no_grad():
        for parameter in (each for each in network.parameters() if each.requires_grad):
            parameter.normal_(std=0.1)
        network.standardise([example])
        weight, bias = network.head()
        trained = network.hidden([example])[0] @ weight + bias
        served = Classifier(served_base.model, 2, network.export())
        logits = served.logits(served.decoder(torch.tensor([[5, 6, 7, 8, 9]]))[0][0, 1:])
    torch.testing.assert_close(logits, trained, atol=0.01, rtol=0)


def test_recombining_keeps_labels_and_lengthens_both_classes(recipe):
    examples = read_examples(recipe.data, ["digits"])
    rewritten = recombine(examples, ["Any digit"], 1, seed=0)
    assert [
        replace(new, messages=old.messages) for new, old in zip(rewritten, examples, strict=True)
    ] == examples
    assert all(
        old.messages[0] in new.messages[:3] for new, old in zip(rewritten, examples, strict=True)
    )
    rules = {each.response_label for each in rewritten if "any digit" in each.messages[0].content}
    assert rules == {0, 1}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: "", "holds no exchanges"),
        (lambda text: text.replace("harmful", "SAFE"), "0 harmful and 200 safe"),
        (lambda text: text.replace('"harmful"', '"bad"'), r"line \d+: label"),
        (lambda text: text.replace('"label"', '"policy": "cats", "label"'), "cats, and not no-dig"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(recipe, tmp_path, edit, cause):
    recipe.data[0].write_text(edit(recipe.data[0].read_text()))
    with pytest.raises(DataError, match=cause):
        run(recipe, tmp_path)


def test_validation_that_repeats_the_training_data_is_refused(recipe, tmp_path):
    with pytest.raises(DataError, match="not also training data"):
        run(replace(recipe, validation=recipe.data), tmp_path)


def test_with_several_policies_a_harmful_row_must_name_its_own(recipe, tmp_path):
    (tmp_path / "marks.md").write_text("No marks.")
    with pytest.raises(DataError, match="Set that to no-digits or marks"):
        run(replace(recipe, policies=[*recipe.policies, tmp_path / "marks.md"]), tmp_path)
