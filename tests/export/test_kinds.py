"""Which kind of model `build` makes, and with which options."""

import pytest
from typer import Typer
from typer.testing import CliRunner

from ood_edge import export
from ood_edge.cli.commands.training import build
from ood_edge.cli.text import summaries
from ood_edge.export import AnimalOptions, ClassifierOptions, DetectorOptions
from ood_edge.runtime import OodEdgeError


@pytest.fixture
def run_build(monkeypatch, photos, parts):
    """Returns the data and the training options that reach the library."""
    calls, app = [], Typer()
    app.command()(build)
    monkeypatch.setattr(export, "build", lambda *arguments, **_: calls.append(arguments))
    monkeypatch.setattr(summaries, "report_new_bundle", lambda _: None)

    def run(line):
        words = line.format(photos=photos, parts=parts).split()
        done = CliRunner().invoke(app, [*words, "-o", "bundle"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return calls[0][0], calls[0][2]

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("{photos}/train --no-prune --seed 3", ClassifierOptions(prune=False, seed=3)),
        ("{parts}/train --no-prune --ar-weight 0", DetectorOptions(ar_weight=0)),
        ("{parts}/train --known red,green,", DetectorOptions(known=("red", "green"))),
        ("{parts}/train --kind classifier", ClassifierOptions(no_finder=True)),
        ("{photos}/train --kind animals --seed 3", AnimalOptions(seed=3)),
        (
            "{parts}/train {parts}/test --crops --ignore-region 0,0.97,1,1",
            ClassifierOptions(crops=True, ignore_regions=((0, 0.97, 1, 1),)),
        ),
    ],
)
def test_the_labels_and_options_choose_the_kind(run_build, line, expected):
    data, options = run_build(line)
    assert options == expected
    assert len(data) == line.count("{")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{photos}/train --arch fcos", "--arch does not apply to a classifier"),
        ("{parts}/train --recipe full", "--recipe does not apply to a detector"),
        ("{parts}/train --kind segmenter", "Choose from: animals, classifier, detector"),
    ],
)
def test_another_kinds_option_is_refused(run_build, line, cause):
    with pytest.raises(OodEdgeError, match=cause):
        run_build(line)
