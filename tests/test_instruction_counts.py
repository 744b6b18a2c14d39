"""No change may cost more than 2% of the instructions. `benchmarks/kernels.py --record` renews the counts."""

import json

import pytest
from kernels import BUILDS, RECORD, compiler_version, fixed_counts

from eetdeploy.graph.model_file import shipped_models

RECORDED = json.loads(RECORD.read_text())


@pytest.mark.parametrize("name", shipped_models())
@pytest.mark.parametrize("build", BUILDS)
def test_instruction_counts_have_not_grown(tmp_path_factory, build, name):
    counts = RECORDED["counts"][name][build]
    assert set(counts) == {"ring", "dense"}
    if compiler_version() != RECORDED["compiler"]:
        pytest.skip(f"the counts are those of GCC {RECORDED['compiler']}")
    found = fixed_counts(name, build, tmp_path_factory.getbasetemp())
    for window, recorded in counts.items():
        assert 0 < found[window] <= 1.02 * recorded, window
