import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.runtime.run.sources.lag import Lag


def steady(lag, seconds, clock_rate=1.0):
    return [lag.of(clock_rate * frame / 10, 500 + frame / 10) for frame in range(10 * seconds)]


def test_a_stream_is_not_trusted_until_it_has_settled():
    lags = steady(Lag(), 1)
    assert lags[:5] == [math.inf] * 5
    assert lags[6:] == pytest.approx([0] * 4, abs=1e-9)


def test_a_stream_that_is_still_catching_up_has_not_settled():
    lag = Lag()
    assert {lag.of(frame / 10, 500 + frame / 20) for frame in range(40)} == {math.inf}


@pytest.mark.parametrize("clock_rate", [0.9995, 1.0005])
def test_a_camera_whose_clock_is_a_little_off_does_not_fall_behind(clock_rate):
    assert max(steady(Lag(), 1000, clock_rate)[10:]) < 1e-6


@given(st.lists(st.floats(0, 5), min_size=1, max_size=30))
def test_a_frame_that_was_held_up_is_known_to_be_old(delays):
    lag, arrived = Lag(), 0.0
    steady(lag, 1)
    for frame, delay in enumerate(delays, 10):
        taken = 500 + frame / 10
        arrived = max(arrived, taken + delay)
        assert arrived - lag.of(frame / 10, arrived) == pytest.approx(taken, abs=0.01)
