from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import PUPIL, ROI, lid, noise, pupil, scene

from eetdeploy.annotation.canvas import Canvas, View
from eetdeploy.annotation.proposals import propose
from eetdeploy.annotation.search import search
from eetdeploy.annotation.sequence import SURE, Timeline
from eetdeploy.events.roi import Roi
from eetdeploy.events.window_file import read_windows
from eetdeploy.events.windows import spread_sample
from eetdeploy.graph.heads import SUBPIXELS, Estimates
from eetdeploy.graph.model_file import load_model


def proposals(windows, *arguments, part=10**6):
    parts = np.split(np.arange(len(windows)), range(part, len(windows), part))
    return propose(lambda: map(windows.select, parts), len(windows), *arguments)


def distances(found, centres):
    return np.hypot(*(found.center - centres).T)


class Says:
    """A model that gives one position, and counts its windows in its state."""

    def __init__(self, position, whole_sensor=False):
        self.position, self.whole_sensor, self.calls = position, whole_sensor, []

    def new_state(self):
        return np.zeros(1, np.int8)

    def estimate(self, windows, state):
        self.calls.append((int(state[0]), windows.roi))
        state += len(windows)
        fixed = np.tile(np.multiply(self.position, SUBPIXELS), (len(windows), 1))
        return Estimates(fixed, np.ones(len(windows), bool), np.full(len(windows), 255))


@given(
    x=st.floats(ROI.x, ROI.x + ROI.width - 1),
    y=st.floats(ROI.y, ROI.y + ROI.height - 1),
    radius=st.floats(12, 23),
    flatness=st.floats(0.7, 1),
    tilt=st.floats(0, np.pi),
    heading=st.floats(0, 2 * np.pi),
)
def test_a_moving_pupil_is_found_anywhere_in_the_roi(x, y, radius, flatness, tilt, heading):
    found = proposals(scene([pupil((x, y), radius, flatness, tilt, heading), noise(300)]))
    assert distances(found, (x, y))[0] < 1.5
    assert sorted(found.ellipse[0, 2:4]) == pytest.approx([radius * flatness, radius], abs=2.5)
    assert found.quality[0] > SURE


def test_the_ellipse_has_the_pupils_tilt():
    _, _, a, b, angle = proposals(scene([pupil(PUPIL, 22, 0.65, tilt=0.6)])).ellipse[0]
    assert (angle if a > b else angle + np.pi / 2) % np.pi == pytest.approx(0.6, abs=0.15)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(100, 130), st.integers(100, 103), st.integers(0, 1)), max_size=200), st.booleans()
)
def test_any_events_give_a_finite_answer_or_none(events, seeded):
    x, y, p = np.array(events, int).reshape(-1, 3).T
    result = search(Canvas.of(View.of(ROI, 36), x, y, p), np.array([-3.0, 500.0]) if seeded else None)
    assert (result is None and not seeded) or (np.isfinite(result[0]).all() and 0 <= result[1] <= 1)


def test_lids_noise_and_silence_are_not_taken_for_a_pupil():
    found = proposals(scene([lid(110)], [noise(3000)], [noise(0)]))
    assert (found.quality < 0.5).all()
    assert np.isnan(found.center[2]).all()
    assert not found.blink.any()


def test_a_pupil_of_another_size_needs_its_size():
    windows = scene([pupil(PUPIL, 55, events=1500)])
    assert not distances(proposals(windows), PUPIL)[0] < 5
    found = proposals(windows, None, 110)
    assert distances(found, PUPIL)[0] < 2
    assert found.ellipse[0, 2:4] == pytest.approx([55, 55], abs=4)


def test_a_model_chooses_between_two_rings_and_a_clear_ring_overrules_it():
    left, right = (140, 125), (215, 125)
    for place in (left, right):
        assert distances(proposals(scene([pupil(left), pupil(right)]), Says(np.add(place, 2))), place)[0] < 1.5
    found = proposals(scene([pupil(left)]), Says(right))
    assert distances(found, left)[0] < 1
    assert found.quality[0] <= 0.5


def test_a_model_keeps_its_state_across_parts_and_gets_the_view_it_was_trained_on():
    model = Says(PUPIL, whole_sensor=True)
    proposals(scene(*[[pupil(PUPIL)]] * 5), model, part=2)
    assert model.calls == [(count, Roi(0, 0, 346, 260)) for count in (0, 2, 4)]


def test_neighbours_settle_a_doubtful_window_across_parts():
    path = [(140 + 2 * step, 125) for step in range(5)]
    frames = [[pupil(place)] for place in path]
    frames[2] = [pupil(path[2], events=100), pupil((220, 130), events=130), noise(5000)]
    assert distances(proposals(scene(*frames)), path)[2] > 50
    assert distances(proposals(scene(*frames, in_time=True), part=2), path).max() < 2


def test_a_jump_off_the_path_is_doubted():
    frames = [[pupil(place)] for place in (PUPIL, PUPIL, (220, 130), PUPIL, PUPIL)]
    assert proposals(scene(*frames)).quality[2] > SURE
    assert (proposals(scene(*frames, in_time=True)).quality > SURE).tolist() == [True, True, False, True, True]


def test_a_blink_is_marked_and_a_rest_is_not():
    moving, blink, rest = [[pupil(PUPIL)]] * 4, [[lid(row)] for row in (90, 110, 130, 130, 110, 90)], [[noise(20)]] * 20
    windows = scene(*moving, *rest, *blink, *rest, *moving, in_time=True)
    found = proposals(windows)
    assert np.flatnonzero(found.blink).tolist() == list(range(24, 30))
    assert np.isnan(found.center[found.blink]).all()
    assert not proposals(replace(windows, t_start=None, t_end=None)).blink.any()


def test_nothing_is_called_a_blink_where_the_pupil_is_hardly_ever_found():
    found = proposals(scene([pupil(PUPIL)], *[[lid(110)]] * 12, in_time=True))
    assert found.quality[0] > SURE
    assert not found.blink.any()


def test_neighbours_reach_only_so_far():
    t_end = np.array([5, 10, 25, 500, 510]) * 1000
    centres = np.array([[0.0, 0], [9, 9], [8, 4], [9, 9], [9, 9]])
    expected, apart = Timeline(t_end - 5000, t_end).expected(centres, np.array([True, False, True, False, False]))
    assert expected[1] == pytest.approx([2, 1], abs=0.01)
    assert np.isnan(expected[3:]).all()
    assert np.isfinite(apart).tolist() == [False, True, False, False, False]


def test_real_windows(eye_windows):
    samples = spread_sample([read_windows(eye_windows / f"user{user}.h5") for user in ("01", "10", "19")], 240)
    for model, share in ((None, 0.9), (load_model("eetnet-nano"), 0.94)):
        found = [proposals(windows, model) for windows in samples]
        right = np.concatenate(
            [distances(each, windows.center) <= 5 for each, windows in zip(found, samples, strict=True)]
        )
        worst = np.argsort(np.concatenate([each.quality for each in found]))[: len(right) // 5]
        assert right.mean() >= share
        assert (~right[worst]).sum() >= (~right).sum() / 2
