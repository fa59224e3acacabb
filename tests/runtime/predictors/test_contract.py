"""What every kind of predictor must do."""

import numpy as np
import pytest

from ood_edge.calibrate import summarize
from ood_edge.cli.text.summaries import describe_bundle
from ood_edge.runtime import Bundle, OodEdgeError, Scorer
from ood_edge.runtime.media.images import decode
from ood_edge.runtime.predictors.kinds import KINDS, predictor_type
from ood_edge.runtime.predictors.loading import load_calibrated
from ood_edge.runtime.results.reasons import review_reasons


@pytest.fixture
def scoring(any_kind):
    folder, classifier, data = any_kind
    with Scorer(folder, classifier=classifier, backend="cpu") as scorer:
        yield scorer, sorted(data.glob("test/*/*.[jp][pn]g"))[::6]


def predict(model, policy, file):
    content = file.read_bytes()
    return model.predict(decode(content, model.card.preprocessing), content, policy)


def test_a_prediction_is_what_the_row_says(scoring):
    scorer, files = scoring
    bundle, policy = scorer.bundle, scorer.calibration.policy
    model, record = load_calibrated(bundle, scorer.calibration, "cpu", every_score=True)
    kind, labels = type(model.predictor), set()
    assert kind is KINDS[bundle.kind]
    with model:
        for file in files:
            prediction, row = predict(model, policy, file), scorer.score(file)
            assert list(prediction.scores) == kind.score_names(bundle.model)
            assert prediction.scores[policy.score] == row.ood_score
            gives_boxes = kind.takes_finds or kind.background_frames(bundle.model) is not None
            assert (prediction.boxes is not None) == gives_boxes
            assert len(prediction.box_labels) == len(row.detections or ())
            assert prediction.features.ndim == 1
            evidence = prediction.evidence(policy.score)
            assert review_reasons(evidence, scorer.calibration.limits(record)) == row.reasons
            labels |= {one.label for one in (*row.top_labels, *(row.detections or ()))}
            labels |= {row.label} - {None}
    assert labels
    assert labels <= set(bundle.labels(policy))


def test_a_nan_in_any_graph_goes_to_review(scoring, monkeypatch):
    scorer, files = scoring
    file = next(file for file in files if scorer.score(file).detections != ())
    for model, _ in scorer.model.parts(scorer.calibration.policy):
        for session in model.sessions:

            def spoilt(array, run=session.run):
                return {name: value * np.nan for name, value in run(array).items()}

            with monkeypatch.context() as patch:
                patch.setattr(session, "run", spoilt)
                row = scorer.score(file)
            assert (row.status, row.reasons, row.ood_score) == ("review", ("non_finite",), None)


def test_inspect_describes_it(any_kind):
    folder, classifier, _ = any_kind
    bundle = Bundle.open(folder, classifier)
    description = predictor_type(bundle.kind).describe(bundle.model)
    text = describe_bundle(summarize(folder, classifier))
    assert description.check_title in text
    assert description.facts["Validation"] in text


def test_a_kind_from_a_later_version_is_refused():
    with pytest.raises(OodEdgeError, match=r"'segmenter'.*Upgrade"):
        predictor_type("segmenter")
