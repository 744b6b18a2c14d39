import faults
import pytest


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", faults.SCENARIOS)
def test_kills_and_a_full_disk_lose_nothing_and_the_same_command_finishes_the_work(name, tmp_path_factory):
    # The commands are split at spaces.
    scratch = tmp_path_factory.mktemp("faults")
    faults.write_inputs(scratch / "inputs")
    trial = faults.Trial(name, scratch / "inputs", scratch)
    assert all(trial.disturb("kill at a write", moment) for moment in (0.3, 0.55, 0.8))
    assert trial.disturb("full disk", 0.8)
