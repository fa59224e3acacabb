import json
import os

import numpy as np
import pytest

from ood_edge.calibrate import DataSource
from ood_edge.calibrate.data.formats import has_boxes, read_samples
from ood_edge.runtime import OodEdgeError
from tests.support import draw, encode

EXPECTED = [("deer/1.jpg", "deer"), ("deer/2.JPG", "deer"), ("fox/3.jpg", "fox")]
CSV = "file,label,group\ndeer/1.jpg,deer,a\ndeer/2.JPG,deer,a\nfox/3.jpg,fox,b\n"


@pytest.fixture
def root(tmp_path):
    for name in (
        *(name for name, _ in EXPECTED),
        "deer/._1.jpg",
        "fox/notes.txt",
        ".Trashes/4.jpg",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def read(root, name, content):
    (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_samples(root / name)


def listed(samples, root):
    return [(os.path.relpath(sample.path, root), sample.label) for sample in samples]


def coco(**changes):
    document = {
        "images": [
            {"id": f"i{n}", "file_name": name, "seq_id": label, "location": 7}
            for n, (name, label) in enumerate(EXPECTED)
        ],
        "annotations": [
            {"image_id": f"i{n}", "category_id": c} for n, c in [(0, 1), (0, 1), (1, 1), (2, 0)]
        ],
        "categories": [{"id": 0, "name": "fox"}, {"id": 1, "name": "deer"}],
    }
    return json.dumps(document | {key: document[key] + more for key, more in changes.items()})


def test_class_folders(root):
    assert listed(read_samples(root), root) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("/", "\\"),
        CSV.replace("file,label", "filename,species"),
        CSV.replace("file,label,group", "File Name,Class,group_id"),
        CSV.replace("file,label,group", "image_path,common.name,seq_id"),
        CSV.replace("\n", ",x\n").replace("group,x", "group,species"),
        "sep=;\n" + CSV.replace(",", ";"),
        "Survey, spring\n\n" + CSV.replace("file,label", "File,LABEL") + "\n,,\n",
        CSV.replace("2.JPG,deer", "2.JPG,Deer ").replace(
            "1.jpg,deer,a", "1.jpg,deer,a\ndeer/1.jpg,deer,a"
        ),
        'note,label,group,file\n",",deer,a,deer/1.jpg\n"\n",deer,a,deer/2.JPG\n,fox,b,fox/3.jpg',
    ],
)
def test_a_csv_as_people_save_it(root, text):
    samples = read(root, "labels.csv", text)
    assert listed(samples, root) == EXPECTED
    assert [sample.group for sample in samples] == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header row"),
        ("photo,animal\na,b\n", "file and label.*photo,animal"),
        (CSV.replace("fox,b", "R\xf6tel,b").encode("cp1252"), "CSV UTF-8"),
        ("file,label\n", "no labelled images"),
        ("file,label,label\n", "two `label` columns"),
        (CSV + "fox/9.jpg,fox,b\n", "line 5: .*9.jpg does not exist"),
        (CSV.replace("fox/3.jpg", "NA"), "line 4: no file, only NA"),
        (CSV.replace("fox,b", "fox, red,b"), "line 4: more cells"),
        (CSV.replace("2.JPG,deer", '2.JPG,"deer'), "line 3: .*quotes"),
        (CSV.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_bad_csv_names_the_place_and_cause(root, text, cause):
    with pytest.raises(OodEdgeError, match=f"(?s)labels.csv.*{cause}"):
        read(root, "labels.csv", text)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (CSV.replace("fox,b", ",b"), "1 images with no label"),
        (CSV.replace("fox,b", "#N/A,b"), "1 images with no label"),
        (CSV + "fox/3.jpg,deer,b\n", "1 images with several species"),
        (CSV.replace("3.jpg", "3.MP4"), "1 videos"),
    ],
)
def test_rows_that_cannot_be_learnt_from_are_counted(root, text, count, caplog):
    assert listed(read(root, "labels.csv", text), root) == EXPECTED[:2]
    assert f"left out {count}" in caplog.text


def test_two_sources_must_agree_on_an_image(root):
    (root / "more.csv").write_text("file,label\nfox/3.jpg,deer\n")
    with pytest.raises(OodEdgeError, match=r"(?s)two labels.*3.jpg: fox and deer"):
        read_samples([root, root / "more.csv"])


def test_any_column_can_be_named_as_the_labels(root):
    (root / "own.csv").write_text(CSV.replace("label", "Tier"))
    (root / "review.csv").write_text(
        "file,label,reviewed,others\nfox/3.jpg,fox,yes,deer (2)\ndeer/1.jpg,deer,yes,"
    )
    sources = [DataSource(root / name, labels_from="tier") for name in ("own.csv", "review.csv")]
    assert listed(read_samples(sources), root) == EXPECTED
    assert listed(read_samples(sources[1]), root) == EXPECTED[:1]
    with pytest.raises(OodEdgeError, match="no column `Teir`"):
        read_samples(DataSource(root / "own.csv", labels_from="Teir"))


def test_a_group_number_with_a_point_is_the_same_group(root):
    samples = read(root, "l.csv", "file,label,group\ndeer/1.jpg,deer,7\nfox/3.jpg,fox,7.0")
    assert [sample.group for sample in samples] == ["7", "7"]


def test_sites_may_reuse_group_names(root):
    samples = read(
        root, "l.csv", "file,label,group,site\ndeer/1.jpg,deer,1,north\nfox/3.jpg,fox,1,south"
    )
    assert samples[0].group != samples[1].group
    assert [sample.site for sample in samples] == ["north", "south"]


def test_coco_camera_traps(root):
    samples = read(root, "labels.json", coco())
    assert listed(samples, root) == EXPECTED
    assert samples[0].group == samples[1].group != samples[2].group
    assert {sample.site for sample in samples} == {"7"}


def test_coco_images_without_one_class_are_left_out_aloud(root, caplog):
    text = coco(
        images=[{"id": "x", "file_name": "x.jpg"}],
        annotations=[{"image_id": "i2", "category_id": 1}],
    )
    assert listed(read(root, "labels.json", text), root) == EXPECTED[:2]
    assert "1 images with several classes" in caplog.text
    assert "1 images with no annotation" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not COCO"),
        ('{"x":' + "[" * 100_000, "not COCO"),
        (coco(images=[{"id": "x"}]), r"file_name.*images\[3\]"),
        (coco(images=[{"id": "i0", "file_name": "x"}]), "two images have the id i0"),
        (
            coco(annotations=[{"image_id": "i0", "category_id": 5}]),
            r"annotations\[4\]: no named category 5",
        ),
        (coco().replace("3.jpg", "9.jpg"), "image i2: fox/9.jpg"),
    ],
    ids=range(6),
)
def test_bad_coco_names_the_place_and_cause(root, text, cause):
    with pytest.raises(OodEdgeError, match=f"(?s)labels.json.*{cause}"):
        read(root, "labels.json", text)


def test_images_outside_a_class_folder_are_refused(root):
    (root / "stray.jpg").touch()
    with pytest.raises(OodEdgeError, match=r"(?s)outside any class folder.*stray\.jpg"):
        read_samples(root)


@pytest.mark.parametrize("nothing", ["NA", "#N/A", "n/a", "NaN", "NULL", "None", "-", "#REF!"])
def test_a_missing_value_is_no_group_site_or_review(root, nothing):
    reviewed = "" if nothing == "None" else nothing
    text = f"file,label,group,site,reviewed\nfox/3.jpg,none,{nothing},{nothing},{reviewed}\n"
    (sample,) = read(root, "labels.csv", text)
    assert (sample.label, sample.group, sample.site, sample.reviewed) == ("none", None, None, False)


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("labels.csv", 4 * 2**30 - 1, "limit of 512 MiB"),
        ("labels.csv", 2**29 - 1, "1,000,000 characters"),
        ("labels.json", 2**30 + 1, "limit of 1,024 MiB"),
    ],
)
def test_a_huge_file_is_refused_unread(root, name, size, cause):
    (root / name).touch()
    os.truncate(root / name, size)
    with pytest.raises(OodEdgeError, match=cause):
        read_samples(root / name)


@pytest.mark.parametrize(
    ("name", "start", "row"),
    [
        ("labels.csv", "file,label\n", "a,b\n"),
        ("labels.json", '{"images": [', '{"id":1,"file_name":""},'),
    ],
)
def test_too_many_short_rows_are_refused(root, name, start, row):
    with pytest.raises(OodEdgeError, match="limit of 2,000,000"):
        read(root, name, start + row * 2_000_001)


def draw_files(root, photos, masks=()):
    random = np.random.default_rng(0)
    mask = np.zeros((64, 80), np.uint8)
    mask[20:40, 30:36] = 255
    for name in (*photos, *masks):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        kind = "JPEG" if name.endswith("jpg") else "PNG"
        (root / name).write_bytes(encode(mask if name in masks else draw("red", random), kind))


@pytest.mark.parametrize(
    "mask",
    ["mask/crack/1.png", "Ground_Truth/1.jpg", "crack/masks/1.png", "crack/1_mask.png", "gt/1.png"],
)
def test_defect_masks_are_no_class_and_no_samples(tmp_path, mask, caplog):
    draw_files(tmp_path, ["crack/1.png", "good/1.png"], [mask])
    samples = read_samples(tmp_path)
    assert listed(samples, tmp_path) == [("crack/1.png", "crack"), ("good/1.png", "good")]
    assert "left out 1 masks" in caplog.text


def test_photos_of_masks_are_a_class(tmp_path):
    draw_files(tmp_path, ["mask/1.png", "no_mask/1.png"])
    assert [sample.label for sample in read_samples(tmp_path)] == ["mask", "no_mask"]


def test_a_list_of_names_or_other_json_does_not_make_class_folders_an_export(root):
    (root / "classes.txt").write_text("deer\nfox\n")
    (root / "result.json").write_text('{"accuracy": 0.9}')
    assert not has_boxes(root)
    assert listed(read_samples(root), root) == EXPECTED
