import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT

from eetdeploy.cli import COMMANDS
from eetdeploy.graph.model_file import load_model, model_hash, save_model, shipped_models

ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def test_the_ci_workflow_passes_and_fails_on_a_model_that_fell_behind(cli, tmp_path):
    cli("simulate", "--out", "windows", "--users", 6, "--windows", 100)
    steps = yaml.safe_load((ROOT / "examples/ci-workflow.yml").read_text())["jobs"]["tracker"]["steps"]
    scripts = [step["run"] for step in steps if "run" in step and step["name"] != "Install"]

    def run(script):
        environment = ENVIRONMENT | {"EPOCHS": "1"}
        return subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)

    for script in scripts:
        done = run(script)
        assert done.returncode == 0, done.stderr
    assert (tmp_path / "runs/default/report.html").exists()

    path = tmp_path / "runs/default/models/int-8.safetensors"
    model = load_model(path)
    model.graph.output.weight[1:] *= -1
    save_model(path, model)
    done = run(scripts[1])
    assert done.returncode == 1
    assert "--max-loss-px" in done.stderr


def test_the_demo_ends_in_verified_firmware_for_two_chips(cli, tmp_path):
    assert cli("demo").out.count("Mismatches           0") == 2
    assert (tmp_path / "runs/demo/report.html").exists()


def test_the_python_example(data):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/score_and_track.py", data / "sim1.h5"], text=True
    )
    assert float(output.split()[0]) < 5
    assert output.count("confidence") == 5


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example_and_is_in_the_reference(cli, command):
    assert f"Example: eetdeploy {command}" in cli(command, "--help").out
    assert f"| `{command}" in (ROOT / "docs/reference.md").read_text()


@pytest.mark.parametrize("name", shipped_models())
def test_each_shipped_model_has_its_card(name):
    assert model_hash(load_model(name)) in (ROOT / "docs/models.md").read_text()
