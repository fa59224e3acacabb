"""`evaluate`: every score side by side, on the exported graph."""

from pathlib import Path

import msgspec
import numpy as np

from ood_edge.calibrate.detector_evaluation import DetectorEvaluation, evaluate_detector
from ood_edge.calibrate.metrics import auroc, auroc_interval
from ood_edge.calibrate.score_table import write_scores
from ood_edge.calibrate.trial import Trial, run_trial
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.storage import StrPath, atomic_path, require_writable


class ScoreReport(msgspec.Struct, frozen=True):
    """Shares from 0 to 1. Those that need unknown images are None without them."""

    known_flagged: float
    """Known images above the threshold that this score would get at the calibrated rate."""
    unknown_flagged: float | None = None
    auroc: float | None = None
    auroc_interval: tuple[float, float] | None = None
    """95%, resampling groups."""


class Evaluation(msgspec.Struct, frozen=True):
    graph: str
    backend: str
    deciding_score: str
    review_rate: float
    known_images: int
    unknown_images: int
    accuracy: float
    scores: dict[str, ScoreReport]


def evaluate(
    bundle: StrPath,
    data: StrPath,
    unknown: StrPath | None = None,
    *,
    scores: StrPath | None = None,
    backend: str = "auto",
) -> Evaluation | DetectorEvaluation:
    """Measure a calibrated bundle on known test images and, if given, unknown ones.

    A detector's test frames may also hold objects of unknown classes.
    """
    if scores is not None:
        if Path(scores).exists():
            raise OodEdgeError(
                f"{scores} already exists, and is never overwritten. Choose another."
            )
        require_writable(Path(scores).absolute().parent)
    trial = run_trial(bundle, data, unknown, backend)
    if scores is not None:
        with atomic_path(Path(scores)) as staged:
            write_scores(trial, staged)
    return evaluate_detector(trial) if trial.card.detector else evaluate_classifier(trial)


def evaluate_classifier(trial: Trial) -> Evaluation:
    known, groups = trial.kinds == "known", trial.groups
    reports = {}
    for name, values in trial.scores.items():
        flagged = trial.flagged(name)
        reports[name] = (
            ScoreReport(float(flagged[known].mean()))
            if known.all()
            else ScoreReport(
                float(flagged[known].mean()),
                float(flagged[~known].mean()),
                auroc(values[known], values[~known]),
                auroc_interval(values[known], groups[known], values[~known], groups[~known]),
            )
        )
    labels = np.array([image.sample.label for image in trial.images])
    correct = np.array(trial.card.classes)[trial.predicted] == labels
    return Evaluation(
        graph=trial.graph,
        backend=trial.backend,
        deciding_score=trial.policy.score,
        review_rate=trial.policy.review_rate,
        known_images=int(known.sum()),
        unknown_images=int((~known).sum()),
        accuracy=float(correct[known].mean()),
        scores=reports,
    )
