"""`verify --port`, through a pseudo-terminal with the emulated firmware at its other end."""

import os
import select
import struct
import threading
import tty
from contextlib import closing, contextmanager

import numpy as np
import pytest
from helpers import export
from hypothesis import given
from hypothesis import strategies as st

from eetdeploy.devices import protocol
from eetdeploy.devices.build import Image, build_bare
from eetdeploy.devices.protocol import Command, Link
from eetdeploy.devices.serial_port import SerialBoard
from eetdeploy.devices.unicorn_board import COUNTER_LEAP
from eetdeploy.devices.verify import emulate
from eetdeploy.errors import CheckFailed
from eetdeploy.graph.model_file import load_model


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return export(load_model("eetnet-nano"), tmp_path_factory.mktemp("serial"), "stm32u5", kernels="fast")


@pytest.fixture
def board(project):
    with closing(emulate(project, project.board, Image.read(build_bare(project.folder)))) as device:
        yield device


@contextmanager
def terminal(answer):
    """Yields a port's name. `answer` gets what the host has sent, and returns what goes back."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    finished = threading.Event()

    def serve():
        while not finished.is_set():
            ready = select.select([ours], [], [], 0.001)[0]
            os.write(ours, answer(os.read(ours, 4096) if ready else b""))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        finished.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


def test_verify_over_a_port_reports_the_boards_own_counter(cli, project, board, data):
    def answer(sent):
        board.write(sent)
        return board.read(0.001)

    with terminal(answer) as port:
        result = cli("verify", project.folder, "--port", port, "--data", data, "--limit", 2, "--json").json
    assert (result["ran_on"], result["windows"], result["mismatches"], result["instructions_max"]) == (
        "board",
        2,
        0,
        None,
    )
    assert result["cycles_max"] > 0
    assert result["cycles_max"] % COUNTER_LEAP == 0


@pytest.mark.parametrize(("noise", "cause"), [(b"", "is silent"), (b"\xc0\x01\x01\x00noise!", "no valid reply")])
def test_a_silent_or_noisy_board_ends_in_a_message(cli, project, data, monkeypatch, noise, cause):
    monkeypatch.setattr(SerialBoard, "patience", 0.3)
    monkeypatch.setattr(SerialBoard, "greetings", 1)
    with terminal(lambda sent: noise * bool(sent)) as port:
        assert cause in cli("verify", project.folder, "--port", port, "--data", data, status=1).err


def test_a_missing_port_is_bad_input(cli, project, tmp_path):
    cli.refuses("verify", project.folder, "--port", tmp_path / "ttyNONE", naming="ttyNONE")


@given(st.binary(min_size=1, max_size=80), st.integers(0, 1000), st.integers(1, 255))
def test_frames_survive_escaping_and_show_damage(message, place, flip):
    frame = bytearray(protocol.encode(message + b"\xc0\xdb\xdc")[1:-1])
    assert protocol.END not in frame
    assert protocol.decode(bytes(frame)) == message + b"\xc0\xdb\xdc"
    frame[place % len(frame)] ^= flip
    assert protocol.decode(bytes(frame)) in (None, message + b"\xc0\xdb\xdc")


def test_the_firmware_survives_noise_and_wild_requests(board):
    link, rng = Link(board), np.random.default_rng(0)
    for _ in range(150):
        board.write(rng.bytes(rng.integers(400)))
        board.write(
            protocol.encode(bytes([rng.integers(2, 12), 200]) + rng.bytes(rng.choice([0, 3, 4, 12, 16, 260, 270, 400])))
        )
    assert link.hello().guards_intact
    with pytest.raises(CheckFailed, match="READ with a bad argument"):
        link.read(0, 2**32 - 100, 64)
    with pytest.raises(CheckFailed, match="BEGIN with a bad argument"):
        link._ask(Command.BEGIN, struct.pack("<7I", 0, 0, 0, 10, 0, 0, 0), 0)
