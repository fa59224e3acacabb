"""`evaluate`: every score side by side, on the exported graph."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ood_edge.calibrate.conversion.people import People
from ood_edge.calibrate.evaluation.box_figures import DetectorEvaluation, measure_boxes
from ood_edge.calibrate.evaluation.judgement import judge
from ood_edge.calibrate.evaluation.label_figures import Evaluation, measure_labels
from ood_edge.calibrate.evaluation.report import write_report
from ood_edge.calibrate.evaluation.score_table import write_scores
from ood_edge.calibrate.evaluation.scored_set import ScoredSet, score_set
from ood_edge.calibrate.evaluation.tested_standing import standing_on_test
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import BoxFiles
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import (
    StrPath,
    atomic_path,
    require_absent,
    require_outside,
    require_writable,
)


def evaluate(
    bundle: StrPath,
    data: StrPath,
    unknown: StrPath | None = None,
    *,
    classifier: StrPath | None = None,
    boxes: BoxFiles | None = None,
    report: StrPath | None = None,
    scores: StrPath | None = None,
    people: str = "keep",
    person_labels: Sequence[str] = (),
    backend: str = "auto",
) -> Evaluation | DetectorEvaluation:
    """Measure a calibrated bundle on known test images and, if given, unknown ones.

    Boxed test frames may also hold objects of unknown classes.

    Args:
        classifier: the bundle that names this detector's boxes, to measure the two as a pair.
        boxes: MegaDetector's output for the images, if the bundle was calibrated with such.
        report: a new HTML file, for a page that explains the figures.
        scores: a new CSV file, for each image's scores.
        people, person_labels: for the report's pictures, as in `convert`.
    """
    who = People(people, tuple(person_labels))
    if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
        raise OodEdgeError(
            f"The report is a web page, which prints well. Name {report} report.html."
        )
    _check_outputs(
        [Path(path) for path in (report, scores) if path is not None],
        [Path(path) for path in (bundle, classifier, data, unknown) if path is not None],
    )
    scored = score_set(Bundle.open(bundle, classifier), data, unknown, backend, boxes)
    if scores is not None:
        with atomic_path(Path(scores)) as staged:
            write_scores(scored, staged)
        log.info("Wrote %s.", scores)
    evaluation = measure(scored)
    if report is not None:
        with atomic_path(Path(report)) as staged:
            write_report(scored, evaluation, staged, who)
        log.info("Wrote %s. Open it in a browser.", report)
    for caution in evaluation.cautions:
        log.warning("%s", caution)
    return evaluation


def measure(scored: ScoredSet) -> Evaluation | DetectorEvaluation:
    figures = measure_boxes(scored, scored.boxes) if scored.boxes else measure_labels(scored)
    return replace(figures, judgement=judge(standing_on_test(scored, figures)))


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise OodEdgeError(f"--report and --scores both name {outputs[0]}. Give each its own file.")
    for output in outputs:
        require_absent(output)
        require_outside(output, inputs)
        require_writable(output.absolute().parent)
