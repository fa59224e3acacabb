import itertools
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

from benchmarks.drift import simulate
from ood_edge.runtime import Run, RunOptions
from ood_edge.runtime.media.files import camera_name
from ood_edge.runtime.run.drift import rate_bound
from tests.support import draw, encode, exif

MORNING = datetime(2026, 5, 1, 6)


def shoot(path, seconds, kind="red", camera="Trail", start=MORNING):
    taken = (start + timedelta(seconds=seconds)).strftime("%Y:%m:%d %H:%M:%S")
    picture = draw(kind, np.random.default_rng(seconds))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(picture, "JPEG", quality=95, exif=exif(taken=taken, camera=camera)))


def score(bundle, source, output=None, most=None):
    with Run(bundle, source, RunOptions(backend="cpu", output=output)) as run:
        return list(itertools.islice(run, most))


def test_bursts_are_grouped_by_camera_and_time(bundle, tmp_path, caplog):
    card = tmp_path / "card"
    events = [
        {"a/DCIM/100RECNX/1.jpg": 0, "a/DCIM/100RECNX/10.jpg": 50, "a/DCIM/101RECNX/1.jpg": 100},
        {"a/DCIM/100RECNX/2.jpg": 161},
        {"b/1.jpg": 1, "b/2.jpg": 2},
    ]
    for name, seconds in itertools.chain(*(event.items() for event in events)):
        shoot(card / name, seconds)
    shoot(card / "b/3.jpg", 3, camera="Other")
    shoot(card / "b/4.jpg", 0, start=datetime(2000, 1, 1))
    (card / "b/5.png").write_bytes(encode(draw("red", np.random.default_rng(0))))
    whole, found = score(bundle, card), {}
    for result in whole[:-1]:
        found.setdefault(result.event, set()).add(result.source.removeprefix(f"{card}/"))
    assert list(found.values()) == [*map(set, events), {"b/3.jpg"}, {"b/4.jpg"}]
    assert whole[-1].event is None
    assert [r.source[-7:] for r in whole if r.warnings == ("camera_clock",)] == ["b/4.jpg"]
    assert caplog.text.count("is wrong") == 1
    assert f"The clock of {card}/b (Trail) is wrong: {card}/b/4.jpg is dated 2000" in caplog.text
    one_by_one = [score(bundle, card, tmp_path / "out", most=1)[0] for _ in whole]
    assert [(r.id, r.event) for r in one_by_one] == [(r.id, r.event) for r in whole]


@pytest.mark.real_data
def test_a_real_burst_is_one_event(bundle, real_data):
    results = score(bundle, real_data / "formats/burst")
    assert (len(results), len({r.event for r in results} - {None})) == (10, 1)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("1.jpg", "."),
        ("DCIM/100EK113/1.jpg", "."),
        ("./site/100/1.jpg", "site/100"),
        ("site/101_EAST/1.jpg", "site/101_EAST"),
        ("site/20240001/1.jpg", "site/20240001"),
        ("/ftp/gate/2027/01/02/1.jpg", "/ftp/gate"),
        ("/ftp/gate/2027-01-02/1.jpg", "/ftp/gate"),
    ],
)
def test_a_camera_keeps_its_name_as_its_folders_roll_over(path, name):
    assert camera_name(path, "") == name


def test_drift_is_raised_for_one_camera_across_restarts(bundle, tmp_path, caplog):
    card, out = tmp_path / "card", tmp_path / "out"
    for number in range(30):
        shoot(card / f"burst/{number:02}.jpg", number, "stripes")
        shoot(card / f"clean/{number:02}.jpg", 600 * number)
    for number in range(70):
        shoot(card / f"dirty/{number:02}.jpg", 600 * number, "stripes" if number < 14 else "red")
    resumed = score(bundle, card, out, most=65)
    assert "Drift" not in caplog.text
    resumed += score(bundle, card, out)
    alarmed = [result for result in resumed if "drift" in result.warnings]
    assert {result.camera for result in alarmed} == {f"{card}/dirty (Trail)"}
    assert 65 < alarmed[0].sequence < 74
    assert "accept" in {result.status for result in alarmed}
    assert not resumed[-1].warnings
    assert (caplog.text.count("Drift at"), caplog.text.count("is over")) == (1, 1)
    assert [r.warnings for r in score(bundle, card)] == [r.warnings for r in resumed]


@given(st.sampled_from([0.01, 0.05, 0.2]), st.integers(99, 3000))
def test_the_null_is_the_beta_quantile(rate, groups):
    rank = int(rate * (groups + 1) + 1e-9)
    assert rate_bound(rate, groups) == pytest.approx(
        beta.ppf(0.95, rank, groups + 1 - rank), abs=1e-4
    )


def test_drift_alarms_are_rare_without_drift_and_quick_with_it():
    false_alarms, caught, _ = simulate(groups=82, streams=200, events=2000)
    assert false_alarms <= 0.02
    assert caught >= 0.95
