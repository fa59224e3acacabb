import json
import os

import pytest

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.runtime import OodEdgeError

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
        ("path,species\na,b\n", "file and label.*path,species"),
        ("file,label\n", "no labelled images"),
        ("file,label,label\n", "two `label` columns"),
        (CSV + "fox/9.jpg,fox,b\n", "line 5: .*9.jpg does not exist"),
        (CSV.replace("fox,b", ",b"), "line 4: no label"),
        (CSV.replace("fox,b", "fox, red,b"), "line 4: more cells"),
        (CSV.replace("2.JPG,deer", '2.JPG,"deer'), "line 3: .*quotes"),
        (CSV + "fox/3.jpg,deer,b\n", "3.jpg: fox and deer"),
        (CSV.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_bad_csv_names_the_place_and_cause(root, text, cause):
    with pytest.raises(OodEdgeError, match=f"(?s)labels.csv.*{cause}"):
        read(root, "labels.csv", text)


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


def test_split_folders_are_not_taken_for_classes(root):
    (root / "deer").rename(root / "train")
    (root / "fox").rename(root / "Test")
    with pytest.raises(OodEdgeError, match="look like splits"):
        read_samples(root)
