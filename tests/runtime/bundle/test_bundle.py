import hashlib
import json

import msgspec
import pytest

from ood_edge.runtime import BackendError, Bundle, OodEdgeError, Scorer
from ood_edge.runtime.bundle.probes import PROBE_COUNT, probe_image
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.storage import atomic_path, write_document

FILES = [
    "bundle.json",
    "calibration.json",
    "probes.json",
    "seen.npy",
    "cpu/classifier.int8.onnx",
    "cae.onnx",
]


def edit_json(path, change):
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


def as_if_calibrated_elsewhere(bundle, shift_int8=0.0):
    calibration = Bundle.open(bundle).calibration()
    records = []
    for record in calibration.records:
        shift = shift_int8 if "int8" in record.graph else 0.0
        probes = {
            name: [[v + shift for v in row] for row in rows] for name, rows in record.probes.items()
        }
        records.append(
            msgspec.structs.replace(record, fingerprint="another machine", probes=probes)
        )
    write_document(
        bundle / "calibration.json", msgspec.structs.replace(calibration, records=records)
    )


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["missing", "cut"])
def test_a_damaged_bundle_is_refused(bundle_copy, name, damage):
    file = bundle_copy / name
    file.unlink() if damage == "missing" else file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(OodEdgeError, match=f"{name}|not calibrated"):
        Scorer(bundle_copy)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("bundle.json", lambda f: f["model"]["classes"].reverse(), "altered"),
        ("bundle.json", lambda f: f.update(format_version=3), "Upgrade"),
        ("calibration.json", lambda f: f["records"][0].update(threshold=1e9), "altered"),
    ],
)
def test_an_edited_bundle_is_refused(bundle_copy, name, change, cause):
    edit_json(bundle_copy / name, change)
    with pytest.raises(OodEdgeError, match=cause):
        Scorer(bundle_copy)


def test_reformatting_json_changes_nothing(bundle_copy, bundle):
    edit_json(bundle_copy / "bundle.json", lambda _: None)
    assert Bundle.open(bundle_copy).manifest == Bundle.open(bundle).manifest


def test_class_names_are_checked_against_the_graph(bundle_copy):
    opened = Bundle.open(bundle_copy)
    calibration = opened.calibration()
    card = msgspec.structs.replace(opened.model, classes=[*opened.model.classes, ""])
    new_id = write_document(
        bundle_copy / "bundle.json", msgspec.structs.replace(opened.manifest, model=card)
    )
    with pytest.raises(OodEdgeError, match="made for another bundle"):
        Scorer(bundle_copy)
    write_document(
        bundle_copy / "calibration.json", msgspec.structs.replace(calibration, bundle_id=new_id)
    )
    with pytest.raises(OodEdgeError, match="names 4 classes"):
        Scorer(bundle_copy, backend="cpu")


def test_a_bundle_holds_data_only_and_no_paths(bundle, photos):
    files = [file for file in bundle.rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".onnx", ".npy"}
    for private in (str(photos), "site-packages"):
        assert not [file for file in files if private.encode() in file.read_bytes()]


def test_another_machine_checks_the_probes_once(bundle_copy, monkeypatch):
    as_if_calibrated_elsewhere(bundle_copy)
    checks, run_probes = [], Model.probes
    monkeypatch.setattr(Model, "probes", lambda *a: checks.append(1) or run_probes(*a))
    for _ in range(2):
        assert Scorer(bundle_copy, backend="cpu").model.graph.precision == "int8"
    assert len(checks) == 1


def test_failed_probes_move_auto_to_float32_and_stop_a_named_backend(bundle_copy, caplog, no_gpu):
    as_if_calibrated_elsewhere(bundle_copy, shift_int8=0.5)
    assert Scorer(bundle_copy).model.graph.file == "cpu/classifier.fp32.onnx"
    assert "Not using cpu/classifier.int8.onnx" in caplog.text
    with pytest.raises(BackendError, match=r"calibrate .* --backend cpu"):
        Scorer(bundle_copy, backend="cpu")


def test_the_probe_images_never_change():
    """Stored bundles hold the answers to exactly these."""
    images = [probe_image(index, 56).tobytes() for index in range(PROBE_COUNT)]
    assert len(set(images)) == 32
    assert hashlib.sha256(b"".join(images)).hexdigest()[:16] == "3f75f74c8e5c5da4"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write():
        with atomic_path(tmp_path / "file") as staged:
            staged.write_text("half")
            raise OSError

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError):  # noqa: PT011
        write()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
