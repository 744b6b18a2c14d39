"""The simulator refuses what would go wrong on the chip."""

import pytest
from helpers import POWER_UP

from eetdeploy.devices.accelerator.chip import Accelerator
from eetdeploy.devices.accelerator.program import REGISTERS, AcceleratorError

QUADRANT, DATA = 0x50100000, 0x50400000
# Written out by hand: a 1x1 convolution of two pixels, with the weight -3, the bias 1 and a shift of 6.
LAYER = {
    "CCNT": 1,
    "ONED": 0x100,
    "WPTR_BASE": 16,
    "WPTR_TOFF": 1,
    "WPTR_MOFF": 0x2000,
    "LCTRL0": 0x920,
    "EN": 0x10001,
    "POST": 6 << 13 | 1 << 12,
}


def program(**registers):
    layer = LAYER | registers
    return {
        **{f"power {index}": [write] for index, write in enumerate(POWER_UP)},
        "always on": [(0x50001000, 0)],
        "clocks": [(QUADRANT, 0x100008)],
        "timing": [(QUADRANT + 4, 0x40E)],
        "weights": [
            (QUADRANT + 0x80001, 1, 1),
            (QUADRANT + 0x80000, 0),
            (QUADRANT + 0x80004, 0),
            (QUADRANT + 0x80008, 0xFD000000),
        ],
        "bias": [(QUADRANT + 0x8000, 1)],
        "layer": [(QUADRANT + 0x10 + 0x80 * REGISTERS.index(name), value) for name, value in layer.items()],
        "input": [(DATA, 10), (DATA + 4, 0xFB)],
        "wait": [(QUADRANT, 0x100808)],
        "start": [(QUADRANT, 0x100009)],
    }


def execute(steps):
    chip = Accelerator(["only"])
    for writes in steps.values():
        for write in writes:
            chip.write(*write)
    return chip


def test_the_hand_written_program_runs():
    chip = execute(program())
    assert [chip.read(DATA + 64 + 4 * pixel) & 0xFF for pixel in (0, 1)] == [49, 72]
    assert chip.interrupt_pending
    chip.write(QUADRANT, chip.read(QUADRANT) & ~0x1001)
    assert not chip.interrupt_pending


@pytest.mark.parametrize(
    ("step", "named"),
    [
        *((f"power {index}", "GCFR") for index in range(5)),
        ("power 5", "PCLKDIV"),
        ("power 6", "PCLKDIS0"),
        ("always on", "always-on"),
        ("clocks", "CTRL"),
        ("timing", "SRAM timing"),
        ("weights", r"layer 0 \(only\), register MCNT"),
        ("bias", r"layer 0 \(only\), register POST"),
        ("input", r"layer 0 \(only\), register RPTR_BASE"),
        ("wait", "CTRL"),
    ],
)
def test_a_step_left_out_is_named(step, named):
    steps = program()
    del steps[step]
    with pytest.raises(AcceleratorError, match=named):
        execute(steps)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("WPTR_BASE", 1, "overlaps"),
        ("WPTR_BASE", 0x1FFF, "past the end"),
        ("RPTR_BASE", 1, "nothing defined"),
        ("WPTR_TOFF", 0, "needs 0x1"),
        ("TPTR", 1, "needs 0x0"),
        ("STRIDE", 4, "no known effect"),
        ("STREAM1", 1, "no known effect"),
        ("LCTRL0", 0x2920, "needs"),
        ("EN", 0x10003, "other weights"),
        ("MCNT", 72 << 16 | 72, "multiple of 4"),
    ],
)
def test_a_value_that_nobody_vouches_for_is_named(name, value, cause):
    with pytest.raises(AcceleratorError, match=rf"layer 0 \(only\), register {name}: .*{cause}"):
        execute(program(**{name: value}))


@pytest.mark.parametrize(
    "access",
    [
        lambda chip: chip.read(DATA + 4096),
        lambda chip: chip.read(DATA, 2),
        lambda chip: chip.write(DATA + 1, 0, 1),
        lambda chip: chip.write(QUADRANT + 0x10000, 0),
        lambda chip: chip.write(QUADRANT + 0x80100, 0),
    ],
)
def test_a_wrong_access_is_refused(access):
    with pytest.raises(AcceleratorError):
        access(execute(program()))


def test_powering_down_loses_the_weights():
    steps = program()
    again = {"off": [(0x40005804, 0)]} | {
        f"{name} again": writes for name, writes in steps.items() if name != "weights"
    }
    with pytest.raises(AcceleratorError, match="never loaded"):
        execute(steps | again)
