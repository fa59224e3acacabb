"""Every kind of model, by the name that `Bundle.kind` gives it."""

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.animals import Animals
from ood_edge.runtime.predictors.base import Predictor
from ood_edge.runtime.predictors.classifier import Classifier
from ood_edge.runtime.predictors.detector import Detector
from ood_edge.runtime.predictors.good_parts import GoodParts
from ood_edge.runtime.predictors.pair import Pair

KINDS: dict[str, type[Predictor]] = {
    "animals": Animals,
    "classifier": Classifier,
    "detector": Detector,
    "good_parts": GoodParts,
    "pair": Pair,
}


def predictor_type(kind: str) -> type[Predictor]:
    if kind not in KINDS:
        raise OodEdgeError(
            f"The model is of the kind {kind!r}, and this ood-edge knows only "
            f"{', '.join(KINDS)}. Upgrade ood-edge."
        )
    return KINDS[kind]
