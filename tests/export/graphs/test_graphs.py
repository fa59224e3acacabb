import numpy as np
import onnx
import onnx.parser
import pytest
import torch

from ood_edge.calibrate import CalibrationOptions
from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.export import ExportOptions, export
from ood_edge.export.bundling import write_bundle
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.classifier import exporting
from ood_edge.export.graphs import rules, tracing, trunks, vit
from ood_edge.export.graphs.fusing import fuse_attention, fuse_gelu
from ood_edge.export.graphs.quantizing import dynamic_int8
from ood_edge.export.graphs.ranges import outputs_on
from ood_edge.export.graphs.smoothing import smoothed
from ood_edge.runtime import Bundle, OodEdgeError
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.bundle.probes import probe_image, rank_disagreement
from ood_edge.runtime.media.images import decode
from ood_edge.runtime.predictors.classifier import Classifier
from ood_edge.runtime.predictors.model import Model


def spoiled(model):
    """The trunk with one large weight tensor negated."""
    copy = onnx.load_from_string(model.SerializeToString())
    weight = max(copy.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weight.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weight), weight.name))
    return copy


@pytest.mark.parametrize(
    ("index", "tolerance"), [(0, 0.3), (1, 5e-3), (2, 0.03)], ids=["int8", "fp32", "fp16"]
)
def test_each_graph_gives_pytorchs_answers_on_new_files(
    bundle, checkpoint, photos, index, tolerance
):
    opened = Bundle.open(bundle)
    reference = Classifier(opened.model, Checkpoint.load(checkpoint).exportable().in_torch())
    with Model(opened, opened.manifest.graphs[index], open_backend("cpu")) as model:
        for file in sorted(photos.glob("test/*/*"))[::10]:
            pixels = decode(file.read_bytes(), opened.model.preprocessing).pixels
            actual, expected = model.predictor.classify(pixels), reference.classify(pixels)
            assert actual.logits.argmax() == expected.logits.argmax()
            assert actual.attention == pytest.approx(expected.attention, rel=tolerance)
            for name in ("mahalanobis", "mahalanobis_middle", "energy", "cae"):
                assert actual.scores[name] == pytest.approx(expected.scores[name], rel=tolerance), (
                    name
                )


def test_the_fp16_graph_is_half_in_the_trunk_only(bundle):
    graph = onnx.load(bundle / "gpu/classifier.fp16.onnx").graph
    kinds = {
        (tensor.name.split(".")[0], tensor.data_type)
        for tensor in graph.initializer
        if len(tensor.dims) > 1
    }
    assert kinds == {("trunk", onnx.TensorProto.FLOAT16), ("heads", onnx.TensorProto.FLOAT)}


def test_gpu_int8_is_in_tensorrts_form(checkpoint, tmp_path):
    bundle = export(checkpoint, tmp_path / "b", ExportOptions("gpu", "int8"))
    assert [graph.file for graph in bundle.manifest.graphs] == ["gpu/classifier.int8.onnx"]
    model = onnx.load(bundle.path / "gpu/classifier.int8.onnx")
    quantizers = [node for node in model.graph.node if node.op_type == "QuantizeLinear"]
    assert len(quantizers) == 2 * 4 * 2  # Two blocks, four weights each, both inputs.
    assert not rules.violations(model)


def test_int8_that_disagrees_is_dropped_or_refused(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(vit, "dynamic_int8", lambda trunk, _: spoiled(trunk))
    monkeypatch.setattr(trunks, "static_int8", lambda half, _: spoiled(half))
    bundle = export(checkpoint, tmp_path / "default", ExportOptions("cpu"))
    assert [file.name for file in bundle.path.glob("*/*")] == ["classifier.fp32.onnx"]
    assert "does not agree with PyTorch" in bundle.manifest.notes[0]
    for target in ("cpu", "gpu"):
        with pytest.raises(OodEdgeError, match=r"int8\.onnx does not agree"):
            export(checkpoint, tmp_path / "named", ExportOptions(target, "int8"))
    assert [path.name for path in tmp_path.iterdir()] == ["default"]


def test_a_wrong_float_graph_stops_the_export(checkpoint, tmp_path, monkeypatch):
    trace_trunk = trunks.TrunkGraphs._trace
    monkeypatch.setattr(trunks.TrunkGraphs, "_trace", lambda *a: spoiled(trace_trunk(*a)))
    with pytest.raises(OodEdgeError, match=r"fp32\.onnx does not agree"):
        export(checkpoint, tmp_path / "b")
    assert not list(tmp_path.iterdir())


def test_a_model_that_would_overflow_fp16_gets_float32(checkpoint, tmp_path):
    loaded = Checkpoint.load(checkpoint)
    with torch.no_grad():
        loaded.model.trunk.vit.blocks[0].mlp.fc1.weight *= 3e4
    bundle = write_bundle(loaded, tmp_path / "b", ExportOptions("gpu"), [], CalibrationOptions())
    assert bundle.graphs_for("gpu")[0].file == "gpu/classifier.fp32.onnx"
    assert "overflow FP16" in bundle.manifest.notes[0]


@pytest.mark.parametrize("separation", [0.7, 1.4, 2.4])
def test_the_int8_limit_costs_under_one_point_of_auroc(separation):
    scores, noise = np.random.default_rng(0).normal(size=(2, 2, 100_000))
    scores[1] += separation
    noisy = scores + 0.245 * noise
    assert (
        rank_disagreement(scores[0], noisy[0])
        >= exporting.LIMITS["int8"]["score_rank_disagreement"]
    )
    assert auroc(*scores) - auroc(*noisy) < 0.01


PAIR = "q = QuantizeLinear(x, s, z)\n y = DequantizeLinear(q, s, z)"


def graph(body="y = Relu(x)", x="float[1,4]", y="float[1,4]", constants="", opset=18, ir=8):
    header = f'<ir_version: {ir}, opset_import: ["" : {opset}]>'
    return onnx.parser.parse_model(f"{header} g ({x} x) => ({y} y) <{constants}> {{ {body} }}")


def test_good_graphs_pass_the_check():
    assert not rules.violations(graph())
    assert not rules.violations(graph(PAIR, constants="float s = {0.1}, int8 z = {0}"))


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        (graph(opset=21), "opsets"),
        (graph(ir=10), "IR version"),
        (
            graph("q, s, z = DynamicQuantizeLinear(x)\n y = Relu(x)"),
            "operators DynamicQuantizeLinear",
        ),
        (graph(x="float[N,4]", y="float[N,4]"), "x has no fixed shape"),
        (graph(x="float16[1,4]", y="float16[1,4]"), "output y is not float32"),
        (graph("t = Transpose(x)\n y = Cast<to=1>(t)", x="uint8[4,1]"), "x is uint8"),
        (
            graph("y, i = TopK(x, k)", "float[1,4000]", "float[1,3840]", "int64[1] k = {3840}"),
            "TopK",
        ),
        (
            graph('y = Resize<mode="linear", antialias=1>(x, , s)', constants="float[2] s = {1,1}"),
            "antialiased",
        ),
        (graph("y = Pow(x, n)", constants="int64 n = {2}"), "Pow  has inputs of different"),
        (
            graph(
                "h = Cast<to=10>(x)\n n = BatchNormalization(h, s, s, s, s)\n y = Cast<to=1>(n)",
                constants="float[4] s = {1,1,1,1}",
            ),
            "BatchNormalization  has inputs of different",
        ),
        (graph(PAIR, constants="float s = {0.1}, int8 z = {3}"), "zero point 0"),
        (graph(PAIR, constants="float s = {0.1}, uint8 z = {0}"), "not signed"),
        (graph(PAIR, constants="float s = {0.0}, int8 z = {0}"), "positive constant scale"),
        (
            graph(PAIR, constants="float[4] s = {1,1,1,1}, int8[4] z = {0,0,0,0}"),
            "activation by channel",
        ),
        (
            graph(
                "y = DequantizeLinear(b, s)", constants="int32[1,4] b = {1,1,1,1}, float s = {1}"
            ),
            "not paired",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_check_catches(model, rule):
    assert rule in "; ".join(rules.violations(model))


def test_fused_operators_give_the_same_answers(bundle, tmp_path):
    plain = bundle / "cpu/classifier.fp32.onnx"
    onnx.save(fuse_gelu(fuse_attention(onnx.load(plain), heads=3)), tmp_path / "fused.onnx")
    for file in (tmp_path / "fused.onnx", bundle / "cpu/classifier.int8.onnx"):
        operators = [node.op_type for node in onnx.load(file).graph.node]
        assert operators.count("MultiHeadAttention") == 2 <= operators.count("FastGelu")
    before, after = (
        open_backend("cpu").load(file, "").run(probe_image(0, 56)[None])
        for file in (plain, tmp_path / "fused.onnx")
    )
    for name in before:
        np.testing.assert_allclose(after[name], before[name], rtol=1e-3, atol=1e-3)


def test_int8_survives_a_channel_far_larger_than_the_rest():
    """With one scale for all channels, the other 31 would round to nothing."""
    torch.manual_seed(0)
    layers = torch.nn.Sequential(
        torch.nn.LayerNorm(32), torch.nn.Linear(32, 32), torch.nn.GELU(), torch.nn.Linear(32, 8)
    )
    with torch.no_grad():
        for maker, user in ((layers[0], layers[1]), (layers[1], layers[3])):
            maker.weight[0] *= 1000
            user.weight[:, 0] /= 1000
    images = torch.randn(20, 50, 32)
    graph = tracing.trace(layers, {"pixels": images[:1]}, ["out"], "trunk.")
    known, fresh, expected = images[1:].numpy(), images[:1].numpy(), layers(images[:1]).detach()
    for convert, limit in ((smoothed, 1e-4), (dynamic_int8, 0.06)):
        (actual,) = outputs_on(convert(graph, known), fresh, "")
        assert (expected - torch.from_numpy(actual["out"])).norm() < limit * expected.norm()
