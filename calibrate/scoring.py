"""Running a bundle's graph over labelled images, with the runtime's own decoding."""

from collections.abc import Iterator

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.images import decode, open_original, read_file
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.progress import track


def predict_images(
    model: Model, policy: Policy, images: list[ScannedImage], faint: float | None = None
) -> Iterator[Prediction]:
    """Lazily and in order. Unlike in a run, a failure stops the job, so each one is finite."""

    def predict(image: ScannedImage) -> Prediction:
        sample = image.sample
        try:
            original = open_original(read_file(sample.path), model.card.preprocessing)
            decoded = decode(original, model.card.preprocessing, sample.crop)
            prediction = model.predict(decoded, original, policy, faint, image.hashes, sample.finds)
        except ImageError as error:
            raise OodEdgeError(f"{sample.path}: {error}.") from error
        if not prediction.is_finite:
            graphs = " or ".join(part.graph.file for part, _ in model.parts(policy))
            raise OodEdgeError(
                f"{graphs} gives a non-finite score for {sample.path} on {model.backend.name}. "
                "Export with --precision fp32."
            )
        return prediction

    return track(ordered_map(predict, images), f"Scoring with {model.graph.file}", len(images))
