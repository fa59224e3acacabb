"""The sentences that open the report and the terminal's output."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.evaluation import measure
from ood_edge.calibrate.evaluation.summary import statements
from ood_edge.calibrate.promises import Promise
from ood_edge.cli.text.evaluations import describe_evaluation
from ood_edge.runtime.bundle.calibration import Policy
from tests.calibrate.evaluation.scored_sets import classified, detected

STRANGE, FAMILIAR, UNSURE = "strange", "familiar", "unsure"


def scored_from(classes, rows):
    """A row is a true label, the model's label, how the image looked to it, and a count."""
    images = [row[:3] for row in rows for _ in range(row[3])]
    return classified(
        classes,
        [Sample(str(i), truth) for i, (truth, _, _) in enumerate(images)],
        [classes.index(said) for _, said, _ in images],
        [3 if look == STRANGE else 0 for _, _, look in images],
        unsure={i for i, (_, _, look) in enumerate(images) if look == UNSURE},
    )


def headlines(scored):
    return [statement.headline for statement in statements(measure(scored))]


def test_a_weak_model_is_not_flattered():
    rows = [
        ("elk", "elk", STRANGE, 4),
        ("elk", "elk", UNSURE, 46),
        ("elk", "elk", FAMILIAR, 20),
        ("elk", "Empty", FAMILIAR, 10),
        ("Empty", "Empty", FAMILIAR, 20),
        ("lynx", "elk", STRANGE, 3),
        ("lynx", "Empty", UNSURE, 9),
        ("lynx", "Empty", FAMILIAR, 8),
    ]
    scored = scored_from(["Empty", "elk"], rows)
    assert describe_evaluation(measure(scored)).startswith(
        "On 100 known images and 20 unknown ones:\n"
        "  48% of the images were accepted. Of the known ones alone, 50%.\n"
        "  31% of the images that the model accepted were wrong. Of the known ones alone, 20%.\n"
        "  18% of the images that were not Empty were accepted as Empty. Of the known ones alone, "
        "12%.\n"
        "  52% of all the images went to a person.\n"
        "  60% of the unknown images went to a person, against 50% of the known ones.\n"
        "This model is weak: too much of what it accepts is wrong.\n"
        "What would help most:\n"
    )
    printed = " ".join(describe_evaluation(measure(scored)).split())
    assert "18 of 58: 8 unknown images, and 10 known images with a wrong label." in printed
    assert "and here it was 4%. Other doubts sent 46 more known images." in printed
    assert "does not show that the model can tell the two apart" in printed


def test_a_clear_gap_gets_no_warning():
    rows = [("elk", "elk", FAMILIAR, 50), ("lynx", "elk", STRANGE, 20)]
    made = statements(measure(scored_from(["elk", "fox"], rows)))
    assert [statement.warning for statement in made] == [""] * 4


@pytest.mark.parametrize(
    ("rows", "weakness", "advice"),
    [
        ([("elk", "elk", FAMILIAR, 50)], None, ["never taught"]),
        (
            [
                ("empty", "empty", FAMILIAR, 400),
                ("elk", "fox", UNSURE, 7),
                ("fox", "fox", UNSURE, 3),
            ],
            "names only 30% of the known things rightly",
            ["--kind animals", "with elk (0% right)."],
        ),
        ([("elk", "elk", UNSURE, 40), ("elk", "elk", FAMILIAR, 5)], "little work", ["about 100"]),
        (
            [("elk", "elk", FAMILIAR, 176), ("elk", "empty", FAMILIAR, 24)],
            None,
            ["the promises fail", "--kind animals", "elk (88% right)"],
        ),
        ([("elk", "elk", FAMILIAR, 50), ("lynx", "elk", FAMILIAR, 3)], None, ["such as lynx"]),
    ],
)
def test_the_verdict_and_the_advice_follow_from_the_figures(rows, weakness, advice):
    promises = {name: Promise(0.05, "promised") for name in ("review_rate", "max_error")}
    scored = replace(
        scored_from(["empty", "elk", "fox"], rows),
        policy=Policy("s", 0.05, None, 0.5, max_error=0.05),
        promises=promises,
        calibration_groups=30,
    )
    judgement = measure(scored).judgement
    assert weakness in judgement.weakness if weakness else judgement.weakness is None
    assert all(part in given for part, given in zip(advice, judgement.advice, strict=True))


def test_defects_that_pass_as_good_are_lost():
    rows = [("good", "good", FAMILIAR, 6), ("", "good", STRANGE, 3), ("", "good", FAMILIAR, 1)]
    scored = scored_from(["good", "dent"], rows)
    scored.contents[6:] = "unknown"
    assert "25% of the images that were not good were accepted as good." in headlines(scored)


def test_a_model_of_good_parts_has_escapes_and_false_rejects():
    good = [("screw", "screw", FAMILIAR, 18), ("screw", "screw", STRANGE, 2)]
    bad = [("bent", "screw", STRANGE, 3), ("bent", "screw", FAMILIAR, 1)]
    rejects = "10% of the good parts were stopped: false rejects."
    assert headlines(scored_from(["screw"], good)) == ["Escapes were not measured.", rejects]
    both = scored_from(["screw"], good + bad)
    assert headlines(both) == ["25% of the bad parts passed: escapes.", rejects]
    assert measure(both).judgement.weakness == "too many bad parts pass"
    assert "show bent" in measure(both).judgement.advice[0]


def test_only_frames_with_objects_can_be_lost_for_having_no_box():
    frames = [
        ([], []),
        ([("cat", 0)], []),
        ([("fox", 0)], []),
        ([("cat", 0)], [("cat", 5, 0)]),
        ([("cat", 0)], [("cat", 0, 0)]),
        ([("cat", 0)], [("cat", 0, 3)]),
    ]
    evaluation = measure(detected(["cat"], frames))
    assert (evaluation.lost_as_empty.count, evaluation.lost_as_empty.among) == (2, 5)
    assert (evaluation.wrong_accepted.count, evaluation.wrong_accepted.among) == (3, 5)


def test_a_damaged_file_is_work_at_every_review_rate():
    scored = scored_from(["elk", "fox"], [("elk", "elk", FAMILIAR, 4)])
    scored.evidence[0] = scored.evidence[0]._replace(damaged=True)
    evaluation = measure(scored)
    assert evaluation.review_work.count == 1
    assert [setting.known_review for setting in evaluation.settings] == [1 / 4, 1 / 4]


_ROW = st.tuples(
    st.sampled_from(["empty", "elk", "lynx"]),
    st.sampled_from(["empty", "elk"]),
    st.sampled_from([STRANGE, FAMILIAR, UNSURE]),
    st.just(1),
)


@given(st.lists(_ROW, max_size=12))
def test_every_image_is_right_or_wrong_or_work(rows):
    rows = [("elk", "elk", FAMILIAR, 1), *rows]
    evaluation = measure(scored_from(["empty", "elk"], rows))
    accepted = [(truth, said) for truth, said, look, _ in rows if look == FAMILIAR]
    assert evaluation.review_work.count + evaluation.wrong_accepted.among == len(rows)
    assert evaluation.wrong_accepted.count == sum(truth != said for truth, said in accepted)
    assert evaluation.lost_as_empty.count == sum(t != said == "empty" for t, said in accepted)
    assert sum(sum(side.values()) for side in evaluation.outcomes.values()) == len(rows)
