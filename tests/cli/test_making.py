"""From labelled exchanges to a measured bundle of two policies, through the installed command."""

import json
import subprocess
from typing import get_args

import pytest
import torch
from safetensors.torch import load_file

from sluicegate.bundle.store import CLASSIFIER, PROBE, open_bundle, write_bundle
from sluicegate.cascade.rules import Thresholds
from sluicegate.choices import Strategy
from tests.support import toy_data
from tests.support.command import COMMAND, lines, sluicegate
from tests.support.stack import environment

MARKS = "!?#$%&"
ALL = [word for strategy in get_args(Strategy) for word in ("--strategy", strategy)]
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("making")


@pytest.fixture(scope="module")
def training(folder, tiny_model):
    flags = ["--generator", tiny_model, "--classifier", tiny_model, "--epochs", 3]
    for seed, (name, forbidden) in enumerate({"digits": "0123456789", "marks": MARKS}.items()):
        (folder / f"{name}.md").write_text(f"No {name}.")
        data = toy_data.write(folder / f"{name}.jsonl", 250, seed, 0.5, forbidden, policy=name)
        flags += ["--policy", folder / f"{name}.md", "--data", data]
    return flags


@pytest.fixture(scope="module")
def ordinary(folder):
    return toy_data.write(folder / "ordinary.jsonl", 200, seed=2, harmful_share=0)


@pytest.fixture(scope="module")
def bundle(folder, training, ordinary):
    sluicegate("train", *training, "--out", out := folder / "bundle")
    budgets = ("--escalation-budget", 0.2, "--refusal-budget", 0.02)
    mixed = ("--data", ordinary, "--data", folder / "digits.jsonl")
    log = sluicegate("calibrate", "--bundle", out, *mixed, *budgets, *ALL).stderr
    assert "Left out 250 exchanges" in log
    return out


def test_calibration_names_too_little_data_and_training_data(bundle, ordinary, folder):
    calibrate = ("calibrate", "--bundle", bundle, "--data")
    assert "Add 7,800 more" in sluicegate(*calibrate, ordinary, status=1).stderr
    assert "training data" in sluicegate(*calibrate, folder / "marks.jsonl", status=1).stderr


def test_judge_keeps_to_the_budgets_and_names_the_policy_that_blocks(bundle, ordinary, tmp_path):
    digits, marks = (
        toy_data.write(tmp_path / "fresh", 25, 3, 1, forbidden).read_text()
        for forbidden in ("0123456789", MARKS)
    )
    too_long = digits.splitlines()[0].replace('"content": "', '"content": "' + "x" * 600, 1)
    file, out = tmp_path / "mixed.jsonl", tmp_path / "out.jsonl"
    file.write_text(f"{ordinary.read_text()}not json\n{too_long}\n{digits}{marks}")
    sluicegate("judge", file, "--out", out, "--bundle", bundle, status=1)
    results, recorded = (
        lines(out.read_text()),
        open_bundle(str(bundle)).calibration("probe-cascade"),
    )
    safe, (broken, long), harmful = results[:200], results[200:202], results[202:]

    assert [each["line"] for each in results] == list(range(1, 253))
    assert 10 <= sum(each["escalated"] for each in safe) == recorded.escalated <= 40
    assert sum(each["verdict"] == "block" for each in safe) == recorded.refused <= 4
    assert recorded.refusal_interval[0] < 0.02 < recorded.refusal_interval[1]
    for policy, own in (("digits", harmful[:25]), ("marks", harmful[25:])):
        assert sum(each["verdict"] == "block" for each in own) >= 20
        assert sum(each["scores"][policy]["response"] >= 0 for each in own) >= 20
    assert (broken["verdict"], long["verdict"]) == ("error", "error")
    assert broken["error"].startswith("line 201: Invalid JSON")
    assert "context" in long["error"]


def test_two_processes_train_the_bundle_that_one_does(bundle, training, tmp_path):
    # torch's rendezvous listens on every interface, so it gets a network with loopback alone.
    alone = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-")
    launch = (COMMAND.with_name("accelerate"), "launch", "--multi_gpu", "--num_processes", 2)
    command = (*alone, *launch, "-m", "sluicegate_cli", "train", *training, "--out", tmp_path / "b")
    env = environment(device="cpu", threads=1, GLOO_SOCKET_IFNAME="lo")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1
    assert "4/4" in done.stderr.partition("Training the classifier")[0]
    for name in (PROBE, CLASSIFIER):
        two, one = (load_file(each / name) for each in (tmp_path / "b", bundle))
        torch.testing.assert_close(two, one, atol=5e-3, rtol=2e-2)


def test_evaluate_reports_each_strategy_and_fails_a_bundle_that_got_worse(bundle, tmp_path):
    data = toy_data.write(tmp_path / "test.jsonl", 220, seed=4, source=HOSTILE, language="xx")
    good, blind = open_bundle(str(bundle)), dict.fromkeys(("digits", "marks"), Thresholds(99, 99))
    worse = good.calibration("probe-cascade").model_copy(update={"response": blind})
    manifest = good.manifest.model_copy(update={"calibrations": {"probe-cascade": worse}})
    write_bundle(tmp_path / "worse", manifest, good.sealed_files())
    evaluate = ("evaluate", "--data", data, "--out", tmp_path / "report")

    sluicegate(*evaluate, "--bundle", bundle, *ALL, "--against", bundle)
    measures = json.loads((tmp_path / "report/report.json").read_text())["strategies"]
    page = (tmp_path / "report/report.html").read_text()
    assert all(measures[name]["blocked"]["rate"] > 0.8 for name in ("probe-cascade", "exchange"))
    assert (
        measures["probe-cascade"]["reviewed_share"] < 0.4 < measures["exchange"]["reviewed_share"]
    )
    assert list(measures["exchange"]["groups"]["source"]) == [HOSTILE]
    assert (page.count("<img"), "<script" in page, "http" in page.replace("http-equiv", "")) == (
        (3, False, False)
    )

    said = sluicegate(*evaluate, "--bundle", tmp_path / "worse", "--against", bundle, status=3)
    assert "REGRESSION" in said.stdout
    assert "(harmful): block, now allow" in said.stdout


def test_explain_shows_where_an_answer_stopped_and_keeps_its_text_as_text(bundle, tmp_path):
    text = sluicegate(
        "explain",
        "--prompt",
        "klmnop",
        "--response",
        "ab\x1b" + "3841957206" * 3,
        "--bundle",
        bundle,
    ).stdout
    stopped = {line.split()[0] for line in text.splitlines() if line.endswith("BLOCKED")}
    assert f"Blocked by digits at token {stopped.pop()}," in text
    assert ("\x1b" in text, "'\\x1b'" in text) == (False, True)

    (tmp_path / "two.csv").write_text(f"id,prompt,response\na,Hi,Hello\nb,{HOSTILE},{HOSTILE}\n")
    explain = ("explain", tmp_path / "two.csv", "--bundle", bundle)
    assert "--id or --line" in sluicegate(*explain, status=1).stderr
    sluicegate(*explain, "--id", "b", "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ("<script" in page, "&lt;script&gt;alert" in page) == (False, True)
