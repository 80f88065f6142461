import json
import shutil

import pytest

from sluicegate.bundle.store import open_bundle, write_bundle
from sluicegate.errors import BundleError


@pytest.fixture
def folder(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle.folder, tmp_path / "copy")


def edit(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_reformatted_manifest_and_a_new_card_keep_the_digest(tiny_bundle, folder):
    edit(folder)
    (folder / "README.md").write_text("A card.")
    assert open_bundle(str(folder)).manifest == tiny_bundle.manifest


@pytest.mark.parametrize(
    "damage", [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes()[:5])]
)
@pytest.mark.parametrize(
    "name", ["manifest.json", "probe.safetensors", "classifier.safetensors", "policies/cats.md"]
)
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    damage(folder / name)
    with pytest.raises(BundleError, match=f"damaged.*{name}"):
        open_bundle(str(folder))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"window": 17}, "does not match its digest"),
        ({"window": 0}, "window"),
        ({"policies": [{"name": "../secret", "probe_baseline": 0}]}, r"policies\[0\].name"),
        ({"format_version": 2, "future": True}, "format version 2.*newer"),
    ],
)
def test_an_edited_or_newer_manifest_is_refused(folder, fields, cause):
    edit(folder, **fields)
    with pytest.raises(BundleError, match=cause):
        open_bundle(str(folder))


def test_an_uncalibrated_bundle_says_what_to_run(tiny_bundle, tmp_path):
    manifest = tiny_bundle.manifest.model_copy(update={"calibrations": {}})
    with pytest.raises(BundleError, match="sluicegate calibrate"):
        write_bundle(tmp_path, manifest, tiny_bundle.sealed_files()).rules("probe-cascade")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(BundleError, match="nowhere is not a folder"):
        open_bundle(str(tmp_path / "nowhere"))


def test_the_shipped_bundles_are_whole_calibrated_and_small():
    bundles = [open_bundle(name) for name in ("starter", "demo")]
    assert [list(each.rules("probe-cascade").response) for each in bundles] == [
        ["harm"],
        ["recipes"],
    ]
    assert sum(path.stat().st_size for each in bundles for path in each.folder.rglob("*")) < 30e6
