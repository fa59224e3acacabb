"""One bundle under one calibration and pass rule, and all that depends on those three."""

import weakref
from dataclasses import replace
from functools import cached_property

import msgspec
from PIL import Image

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.predictors.given_boxes import require_calibrated_way
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.predictors.stored_scores import StoredScores
from ood_edge.runtime.predictors.verdict import make_pass_rule
from ood_edge.runtime.results.history import Row
from ood_edge.runtime.results.pictures import open_picture
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.cameras import Cameras
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.scorer import Scorer

_PLAIN_PICTURE_PX = 768


class Inspector:
    """Its model is loaded on first use, and unloaded when the last part that needs it is done.

    Args:
        is_on_a_line: whether a bundle of good parts gives verdicts without being asked to.
    """

    def __init__(self, bundle: Bundle, options: RunOptions, is_on_a_line: bool) -> None:
        self.bundle, self.calibration = bundle, bundle.calibration()
        require_calibrated_way(bundle, self.calibration.policy, bool(options.boxes))
        self.labels = bundle.labels(self.calibration.policy)
        only_good_parts = predictor_type(bundle.kind).knows_only_good_parts(bundle.model)
        if is_on_a_line and only_good_parts and not options.pass_classes:
            options = replace(options, pass_classes=tuple(self.labels))
        self.options = options
        self.pass_rule = make_pass_rule(
            bundle, self.calibration, options.pass_classes, options.pass_empty
        )
        self.stored = StoredScores(bundle, self.calibration, self.pass_rule)
        self.cameras = Cameras(self.calibration)
        self._unload: weakref.finalize | None = None

    @classmethod
    def around(cls, scorer: Scorer, options: RunOptions) -> "Inspector":
        """The scorer stays its owner's to close."""
        if rule := scorer.pass_rule:
            options = replace(options, pass_classes=rule.classes, pass_empty=rule.empty)
        inspector = cls(scorer.bundle, options, is_on_a_line=False)
        inspector.scorer = scorer
        return inspector

    @cached_property
    def scorer(self) -> Scorer:
        scorer = self.options.open_scorer(self.bundle)
        self._unload = weakref.finalize(self, scorer.close)
        return scorer

    def gave(self, row: Row) -> bool:
        """Whether the row is by this calibration, and so this bundle, and by this pass rule."""
        return (row.calibration_id, row.pass_rule) == (self.calibration.id, self.pass_rule)

    def draw(self, frame: Frame, row: Result, prediction: Prediction | None) -> Image.Image:
        assert frame.image is not None
        picture = None
        if row.verdict != "pass" and row.ood_score is not None:
            if prediction is None:  # Its answer came from the results.
                _, prediction = self.scorer.examine(frame)
            if prediction is not None:
                # A predictor draws only what a person is to look at, which on a line is a reject.
                doubted = msgspec.structs.replace(row, status="review")
                picture = self.scorer.model.predictor.draw(frame.image(), prediction, doubted)
        preprocessing = self.bundle.model.preprocessing
        return picture or open_picture(frame.image(), preprocessing, _PLAIN_PICTURE_PX)

    def close(self) -> None:
        if self._unload:
            self._unload()
