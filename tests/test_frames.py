import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eetdeploy.errors import InputError
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.roi import Roi
from eetdeploy.events.windows import Windows


def frame_of(recipe, roi, *events):
    return recipe.frame(*np.array(events, np.uint16).reshape(-1, 3).T, roi)


def test_signed_frame_is_on_minus_off_inside_the_roi():
    events = [(10, 20, 1), (11, 21, 1), (11, 20, 0), (166, 109, 0), (9, 20, 1), (167, 50, 1), (50, 110, 1)]
    frame = frame_of(FrameRecipe(78, 45, gain=32), Roi(10, 20, 157, 90), *events)
    assert frame.shape == (1, 45, 78)
    assert (frame[0, 0, 0], frame[0, 44, 77], np.count_nonzero(frame)) == (32, -32, 2)


def test_counters_saturate_before_they_are_subtracted():
    frame = frame_of(
        FrameRecipe(2, 1, gain=1), Roi(0, 0, 2, 1), *[(0, 0, 1)] * 300, *[(0, 0, 0)] * 250, *[(1, 0, 0)] * 200
    )
    assert frame.ravel().tolist() == [5, -128]


def test_fold_orders_channels_by_row_column_and_polarity():
    frame = frame_of(FrameRecipe(6, 4, "polarity", gain=3, fold=2), Roi(0, 0, 6, 4), (4, 3, 1), (1, 0, 0))
    assert frame.shape == (8, 2, 3)
    assert np.argwhere(frame).tolist() == [[2, 0, 0], [5, 1, 2]]


def test_a_flood_on_one_pixel_does_not_wrap_the_counters_of_a_batch():
    flood = np.zeros(70_000, np.uint16)
    windows = Windows("a", (2, 1), Roi(0, 0, 2, 1), flood, flood, flood.astype(np.uint8), np.array([0, 32_767, 70_000]))
    assert next(FrameRecipe(2, 1, gain=127).batches(windows)).ravel().tolist() == [-128, 0, -128, 0]


def test_binary_frames_stop_at_one_event():
    frame = frame_of(FrameRecipe(2, 1, "polarity", gain=9, binary=True), Roi(0, 0, 2, 1), *[(1, 0, 1)] * 5)
    assert frame.ravel().tolist() == [0, 0, 0, 9]


def test_an_empty_window_gives_an_empty_frame():
    assert np.array_equal(frame_of(FrameRecipe(5, 3), Roi(0, 0, 9, 9)), np.zeros((1, 3, 5)))


@given(st.integers(1, 2048), st.integers(1, 512))
def test_the_firmwares_fixed_point_scale_is_an_exact_division(roi_side, frame_side):
    pixels = np.arange(roi_side)
    products = pixels * ((frame_side << 22) // roi_side + 1)
    assert products.max() < 2**32
    assert np.array_equal(products >> 22, pixels * frame_side // roi_side)


@pytest.mark.parametrize("fields", [{"fold": 2}, {"gain": 128}, {"planes": "both"}, {"width": 0}, {"height": 1.5}])
def test_a_wrong_recipe_is_refused(fields):
    with pytest.raises(InputError, match="frame"):
        FrameRecipe(**{"width": 78, "height": 45} | fields)


@given(
    st.integers(0, 10_000),
    st.sampled_from(["signed", "polarity"]),
    st.integers(1, 127),
    st.integers(1, 3),
    st.booleans(),
)
def test_batches_equal_single_frames(seed, planes, gain, fold, binary):
    rng, recipe = np.random.default_rng(seed), FrameRecipe(6 * fold, 4 * fold, planes, gain, fold, binary)
    roi = Roi(*rng.integers(0, 9, 2).tolist(), *rng.integers(1, 40, 2).tolist())
    x, y = rng.integers(0, (40, 30), (3000, 2)).T // rng.choice([1, 12])
    windows = Windows("a", (40, 30), roi, x, y, rng.integers(2, size=3000), np.array([0, 0, 5, 300, 3000]))
    expected = [recipe.frame(*windows.events(index), roi) for index in range(4)]
    assert np.array_equal(np.concatenate(list(recipe.batches(windows, 3))), expected)
