"""Every graph that a GPU can be given is compiled by the project's builder and a real TensorRT."""

from functools import partial

import onnx
import pytest

from ood_edge.runtime import BackendError, Bundle
from ood_edge.runtime.backends.trt import builder
from tests.runtime.backends.rtx import build_layers, open_rtx

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Use :DeprecationWarning")]

DETECTORS = ["fcos", "retinanet", "faster-rcnn"]
MODELS = ["animals", "classifier", "good_parts", *DETECTORS]
NARROW_TYPES = {"fp32": set(), "fp16": {"Half"}, "int8": {"Half", "Int8"}}


@pytest.fixture(scope="module")
def rtx():
    pytest.importorskip("tensorrt_rtx_bindings")
    return open_rtx()


@pytest.fixture
def build(rtx, tmp_path):
    return partial(build_layers, rtx, folder=tmp_path)


@pytest.fixture
def trained(request):
    """A model's name -> its checkpoint and its default bundle."""

    def find(model):
        fixture = request.getfixturevalue
        if model in DETECTORS:
            return fixture("detectors")(model)
        if built := {"animals": "animal_bundle", "good_parts": "good_parts_bundle"}.get(model):
            bundle = fixture(built)
            return bundle.with_suffix(".checkpoint"), bundle
        return fixture("checkpoint"), fixture("bundle")

    return find


def attentions(graph):
    """The name of each of the trunk's softmaxes that a MatMul feeds."""
    nodes = onnx.load(graph).graph.node
    products = {node.output[0] for node in nodes if node.op_type == "MatMul"}
    softmaxes = (node for node in nodes if node.op_type == "Softmax" and node.input[0] in products)
    return {node.name for node in softmaxes if node.name.startswith("trunk.")}


def narrow_types(layers, part):
    """In the layers that hold only nodes of that part. One that casts may be given anything."""
    own = [one for one in layers if one.nodes and all(n.startswith(part) for n in one.nodes)]
    assert own
    types = set()
    for layer in own:
        types |= layer.weights | layer.outputs | (set() if "Cast" in layer.name else layer.inputs)
    return types & {"Half", "BFloat16", "Int8", "FP8"}


def fused(layers):
    return {node for layer in layers if layer.is_fused_attention for node in layer.nodes}


def test_no_kind_or_precision_is_left_out(trained):
    from ood_edge.export.bundling import PRECISIONS
    from ood_edge.export.detector.heads import HEADS
    from ood_edge.export.kinds import KINDS

    assert set(DETECTORS) == HEADS.keys()
    assert NARROW_TYPES.keys() == set(PRECISIONS["gpu"])
    kinds = {Bundle.open(trained(model)[1]).model.kind for model in MODELS}
    assert kinds == {kind.name for kind in KINDS}


@pytest.mark.parametrize("precision", NARROW_TYPES)
@pytest.mark.parametrize("model", MODELS)
def test_attention_fuses_and_only_the_trunk_leaves_float32(
    model, precision, trained, build, once, monkeypatch
):
    from ood_edge.export import ExportOptions, export
    from ood_edge.export.graphs import agreement

    checkpoint, folder = trained(model)
    if precision == "int8":
        # Whether a tiny model keeps its accuracy in INT8 is a matter of luck, and not tested here.
        monkeypatch.setattr(agreement, "disagreements", lambda *_: [])
        options = ExportOptions("gpu", "int8")
        folder = once(f"{model}/gpu-int8", lambda to: export(checkpoint, to, options))
    graphs = Bundle.open(folder).graphs_for("gpu")
    (graph,) = [folder / one.file for one in graphs if one.precision == precision]
    layers = build(graph)
    assert narrow_types(layers, ("trunk.", "int8.")) == NARROW_TYPES[precision]
    assert narrow_types(layers, "heads.") == set()
    assert attentions(graph) or model in DETECTORS
    if precision != "fp32":
        assert attentions(graph) <= fused(layers)


@pytest.mark.parametrize("model", MODELS)
def test_the_second_graph_is_all_float32(model, trained, build):
    bundle = Bundle.open(trained(model)[1])
    assert narrow_types(build(bundle.path / bundle.graphs_for("gpu")[0].score_file), "") == set()


def test_the_graph_for_crops_builds_in_half_precision_and_fuses(animal_bundle, build):
    (file,) = Bundle.open(animal_bundle).graphs_for("gpu")[0].more_files
    layers = build(animal_bundle / file)
    assert narrow_types(layers, "trunk.") == NARROW_TYPES["fp16"]
    assert set() < attentions(animal_bundle / file) <= fused(layers)


def test_a_first_look_builds_in_float32(first_look_bundle, build):
    assert narrow_types(build(first_look_bundle / "first-look.onnx"), "") == set()


def test_float32_attention_leaves_the_other_products_in_fp16(bundle, build):
    graph = bundle / "gpu/classifier.fp16.onnx"
    layers = build(graph, float32_attention=True)
    softmaxes = [layer for layer in layers if attentions(graph) & set(layer.nodes)]
    assert len(softmaxes) >= len(attentions(graph)) > 0
    assert {kind for layer in softmaxes for kind in layer.inputs} == {"Float"}
    model = onnx.load(graph).graph
    weights = {tensor.name for tensor in model.initializer if tensor.name.startswith("trunk.")}
    linear = {n.name for n in model.node if n.op_type == "MatMul" and n.input[1] in weights}
    products = [layer for layer in layers if linear & set(layer.nodes) and "Fc" in layer.name]
    assert {kind for layer in products for kind in layer.inputs} == {"Half"}


def test_the_settings_reach_the_compiler_and_junk_timings_do_no_harm(rtx, bundle, build, tmp_path):
    (tmp_path / builder.TIMINGS).write_bytes(b"junk")
    build(bundle / "cae.onnx")
    config, api = rtx.api.last_config, rtx.api
    assert config.get_memory_pool_limit(api.MemoryPoolType.WORKSPACE) == 2**29
    assert not config.get_flag(api.BuilderFlag.TF32)
    assert (tmp_path / builder.ENGINE).stat().st_size > 0


def test_a_graph_that_it_cannot_parse_is_explained(bundle, build):
    with pytest.raises(BackendError, match=r"cannot parse .*int8\.onnx: .+another --backend"):
        build(bundle / "cpu/classifier.int8.onnx")


def test_a_missing_driver_is_not_taken_for_lack_of_memory(rtx, bundle, build, tmp_path):
    from ood_edge.runtime.backends.nvidia import probe_gpu

    with pytest.raises(BackendError):  # Or there is a driver, and nothing to see.
        pytest.skip(f"this machine has {probe_gpu()}")
    build(bundle / "cae.onnx")
    rtx.logger.log(rtx.api.ILogger.Severity.ERROR, "An earlier step ran out of memory")
    runtime = rtx.require(rtx.api.Runtime(rtx.logger), "start")
    plan = (tmp_path / builder.ENGINE).read_bytes()
    with pytest.raises(BackendError, match=r"insufficient.*Update the NVIDIA driver") as raised:
        rtx.require(runtime.deserialize_cuda_engine(plan), "load the engine")
    assert "earlier step" not in str(raised.value)
