import math

import pytest

from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.results.event_calls import Answer, event_reasons
from ood_edge.runtime.results.row import Guess


@pytest.mark.parametrize(
    ("label", "confidence", "score", "reasons"),
    [
        ("deer", 0.6, 2.0, ()),
        ("deer", 0.59, 2.0, ("low_confidence",)),
        ("deer", 0.6, 2.01, ("unfamiliar",)),
        ("Empty", 0.89, 0.0, ("low_confidence",)),
        ("blank", 0.9, 0.0, ()),
        ("deer", math.nan, math.nan, ("unfamiliar", "low_confidence")),
    ],
)
def test_an_empty_event_must_be_surer_than_an_animal(label, confidence, score, reasons):
    limits = Limits(threshold=2.0, review_below=0.6, clear_from=0.9)
    assert event_reasons(Answer((Guess(label, confidence),), score), limits) == reasons
