import numpy as np
import pytest

from eetdeploy.scoring.movements import MOVEMENTS, movements
from eetdeploy.simulation.recording import simulate_users


@pytest.fixture(scope="module")
def sequences():
    return list(simulate_users(users=10, windows=150, seed=2, blinks=0.25, scene="sensor"))


def test_the_simulated_eye_is_seeded(recordings):
    again, other = (next(simulate_users(1, 64, seed, blinks=0.25)) for seed in (3, 4))
    assert np.array_equal(again.x, recordings[0].x)
    assert not np.array_equal(other.center, again.center)


def test_labels_lie_in_the_middle_of_the_pupils_ring():
    recordings = list(simulate_users(4, 40, seed=5, blinks=0))

    def sharpness(dx, dy):
        total = 0
        for windows in recordings:
            x, y = (np.column_stack([windows.x, windows.y]) - windows.center.repeat(np.diff(windows.offsets), 0)).T
            total += np.histogram(np.hypot(x - dx, y - dy), np.arange(5, 32, 3))[0].max()
        return total

    assert sharpness(0, 0) > max(sharpness(dx, dy) for dx, dy in [(3, 0), (-3, 0), (0, 3), (0, -3)])


def test_a_dark_pupil_turns_pixels_off_ahead_and_on_behind():
    for windows in simulate_users(3, 40, seed=6, blinks=0):
        sizes = np.diff(windows.offsets)
        offset = np.column_stack([windows.x, windows.y]) - windows.center.repeat(sizes, 0)
        ahead = (offset * np.gradient(windows.center, axis=0).repeat(sizes, 0)).sum(axis=1) > 0
        near = np.hypot(*offset.T) < 30
        assert windows.p[near & ahead].mean() < 0.4 < 0.6 < windows.p[near & ~ahead].mean()


def test_blinks_are_as_loud_as_an_open_eye(recordings):
    for windows in recordings:
        counts = windows.events_in_roi()
        assert np.median(counts[windows.hidden]) >= np.median(counts[~windows.hidden])


def test_a_natural_eye_is_quiet_in_fixations_and_loud_in_saccades_and_blinks(sequences):
    counts = {name: np.concatenate([np.diff(w.offsets)[movements(w)[name]] for w in sequences]) for name in MOVEMENTS}
    fixation, pursuit, saccade, blink = (np.mean(counts[name]) for name in MOVEMENTS)
    assert fixation < pursuit < saccade
    assert 3 * fixation < min(saccade, blink)


def test_rigs_differ_and_keep_the_pupil_on_the_sensor(sequences):
    assert {windows.sensor for windows in sequences} == {(346, 260), (640, 480)}
    for windows in sequences:
        assert (windows.roi.width, windows.roi.height) == windows.sensor
        assert windows.roi.contains(*windows.center.T).mean() > 0.9
        assert (np.diff(windows.t) >= 0).all()
