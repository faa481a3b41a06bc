"""The emulator catches planted bugs, and shows what the back end launches."""

import os
import subprocess
from pathlib import Path

import pytest

import pkg
from tests import rnn_reference


def run_with(bug, order="forwards"):
    program = Path(os.environ["TWINOPS_CUDA_LIBRARY"]).with_name("planted_bugs")
    return subprocess.run([program, bug, order], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("order", ["forwards", "backwards"])
def test_a_sound_kernel_passes(order):
    assert run_with("none", order).returncode == 0


@pytest.mark.parametrize(
    ("bug", "report"),
    [
        ("overrun", "AddressSanitizer: use-after-poison"),
        ("freed", "AddressSanitizer: use-after-poison"),
        ("device_pointer", "AddressSanitizer: SEGV"),
        ("misaligned", "misaligned address"),
        ("shared_overrun", "not its device's"),
        ("host_pointer", "not its device's"),
        ("other_device", "not its device's"),
        ("partial_barrier", "ended while others wait"),
    ],
)
def test_a_planted_bug_is_caught(bug, report):
    result = run_with(bug)
    assert result.returncode
    assert report in result.stderr


def test_a_missing_barrier_shows_in_one_of_the_orders():
    assert [run_with("no_barrier", order).returncode for order in ("forwards", "backwards")] == [
        0,
        3,
    ]


@pytest.mark.parametrize(("hidden", "launches"), [(64, 2), (129, 1 + 3)])
def test_an_lstm_takes_one_product_and_then_one_launch_or_one_a_step(emulator, hidden, launches):
    case = rnn_reference.make_case(3, 1, 2, mode="lstm", state_size=hidden)
    case |= {k: pkg.npx.copy(v, device="cuda") for k, v in case.items() if hasattr(v, "shape")}
    before = emulator.tw_emulator_launches()
    emulator.tw_emulator_take_waits()
    pkg.npx.rnn(**case)
    assert emulator.tw_emulator_launches() - before == launches
    assert emulator.tw_emulator_take_waits() == b""
