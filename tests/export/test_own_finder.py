import msgspec
import numpy as np
import onnx
import pytest

from ood_edge.export.own_finder import prepare_finder
from ood_edge.runtime.bundle.own_finder import FinderLayout, OwnFinderFacts
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.predictors.own_finder import OwnFinder
from tests.onnx_finders import LAYOUTS, write_finder
from tests.support import STORED, encode, exif

PLAIN = Preprocessing(224)
COCO = {0: "person", 1: "toaster", 2: "frisbee", 3: "zebra"}


def frame(xyxy, width=400, height=300):
    pixels = np.full((height, width, 3), 60, np.uint8)
    left, top, right, bottom = (np.array(xyxy) * (width, height, width, height)).astype(int)
    pixels[top:bottom, left:right] = 255, 0, 0
    return pixels


ANIMALS = [frame(box) for box in ((0.1, 0.2, 0.4, 0.5), (0.6, 0.5, 0.9, 0.8), (0.4, 0, 0.7, 0.3))]


def find(file, image, preprocessing=PLAIN):
    with prepare_finder(file, ANIMALS, PLAIN).open(preprocessing) as finder:
        return finder.find(image)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_animals_place_in_frames_of_any_shape(tmp_path, layout):
    prepared = prepare_finder(write_finder(tmp_path / "md.onnx", layout), ANIMALS, PLAIN)
    assert prepared.facts.has_fixed_shapes == (layout != "yolo with nms")
    assert (
        msgspec.json.decode(msgspec.json.encode(prepared.facts), type=OwnFinderFacts)
        == prepared.facts
    )
    box = (0.5, 0.25, 0.75, 0.875)
    sideways = encode(STORED[6](frame(box)), "JPEG", exif=exif(orientation=6))
    with prepared.open(PLAIN) as finder:
        finder.warm_up()
        for image in (frame(box, 800, 300), frame(box, 300, 400), sideways):
            (found,) = finder.find(image)
            assert found.category == "animal"
            assert found.confidence == pytest.approx(0.9, abs=0.01)
            assert found.xyxy == pytest.approx(box, abs=0.025)
        assert finder.find(frame((0, 0, 0, 0))) == ()
        assert finder.probe(ANIMALS[0])[0] == pytest.approx(0.9, abs=0.01)


def test_the_graph_has_the_fixed_types_and_shapes_that_a_gpu_needs(tmp_path):
    file = write_finder(
        tmp_path / "md.onnx", "rt-detr with sizes", takes="float16[n,3,h,w] images", imgsz=[64, 96]
    )
    model = onnx.load_from_string(prepare_finder(file, ANIMALS, PLAIN).graph)
    onnx.checker.check_model(model, full_check=True)
    ends = [
        onnx.helper.printable_type(one.type) for one in (*model.graph.input, *model.graph.output)
    ]
    assert ends == ["UINT8, 1x64x96x3", "FLOAT, 1x1x4", "FLOAT, 1x1", "FLOAT, 1x1"]


def test_it_sees_only_the_models_region_and_answers_for_the_whole_frame(tmp_path):
    file, box = write_finder(tmp_path / "md.onnx", "yolov5"), (0.6, 0.2, 0.8, 0.6)
    image = np.maximum(frame(box), frame((0, 0, 0.2, 0.2)))
    for options in ({"roi": (0.5, 0, 1, 1)}, {"ignore_regions": ((0, 0, 0.3, 0.3),)}):
        (found,) = find(file, image, Preprocessing(224, **options))
        assert found.xyxy == pytest.approx(box, abs=0.02)


@pytest.mark.parametrize(("names", "number"), [(["person", "red fox"], 1), (COCO, 3)])
def test_classes_go_by_their_names(tmp_path, names, number):
    file = write_finder(tmp_path / "md.onnx", "yolo end to end", number, names=names)
    assert [found.category for found in find(file, ANIMALS[0])] == ["animal"]


@pytest.mark.parametrize(
    ("layout", "options", "problem"),
    [
        ("yolo end to end", {"number": 1}, "0 of 3 frames .* only a person or a vehicle in 3"),
        ("yolo end to end", {"number": 1, "names": COCO}, "an animal in 0 of 3"),
        ("yolo end to end", {"number": 17}, "the class 17, which does not fit 3 classes"),
        ("yolov8", {"names": COCO}, "7 numbers for each box"),
        ("yolov8", {"names": "__import__('os')"}, "`names` in its metadata cannot be read"),
        ("yolov8", {"takes": "float[8,3,64,96] images"}, "not one RGB image"),
        ("output0 = Concat<axis=1>(xywh, seen, number)", {}, "are not boxes"),
        ("output0 = Concat<axis=1>(xyxy, none, number)", {}, "finds nothing in 3 frames"),
        ("output0 = Concat<axis=1>(xyxy, xyxy)", {}, "scores are not from 0 to 1"),
        ("output0 = Identity(floats)", {}, "not one table of boxes"),
    ],
)
def test_a_detector_that_would_be_misread_is_refused(tmp_path, layout, options, problem):
    with pytest.raises(OodEdgeError, match=problem):
        prepare_finder(write_finder(tmp_path / "md.onnx", layout, **options), ANIMALS, PLAIN)


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 a PyTorch checkpoint", None])
def test_a_file_that_is_not_onnx_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "md.pt").write_bytes(content)
    with pytest.raises(OodEdgeError, match=r"md\.pt cannot be used: .* Give an ONNX export"):
        prepare_finder(tmp_path / "md.pt", ANIMALS, PLAIN)


class _Gives:
    def __init__(self, rows):
        self.run = lambda _: {"rows": np.array(rows, np.float32)}


def finder_that_gives(rows):
    layout = FinderLayout("corners", in_pixels=False, scores="class_number")
    facts = OwnFinderFacts("md.onnx", (8, 8), layout, ["animal", "person", "animal"], True)
    return OwnFinder(_Gives(rows), facts, PLAIN)


def test_twin_boxes_are_one_find_but_a_rider_stays_beside_a_horse():
    horse, foal = [0.1, 0.1, 0.5, 0.5], [0.2, 0.1, 0.6, 0.5]
    rows = [[*horse, 0.5, 2], [*horse, 0.6, 1], [*horse, 0.8, 0], [*foal, 0.4, 0], [*foal, 0.1, 1]]
    finds = finder_that_gives(rows).find(ANIMALS[0])
    assert [find[:2] for find in finds] == [("animal", 0.8), ("person", 0.6), ("animal", 0.4)]


@pytest.mark.parametrize("ending", [(np.nan, 0), (0.9, 3), (0.9, -1)])
def test_nonsense_is_an_error_and_never_an_empty_frame(ending):
    with pytest.raises(ImageError, match="the finder md"):
        finder_that_gives([[0, 0, 1, 1, *ending]]).find(ANIMALS[0])
