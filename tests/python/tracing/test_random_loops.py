"""Random programs with loops, each run at few and at many steps."""

import pytest
from random_loops import judge


def test_no_program_is_wrong_and_most_are_exported_in_full():
    results = [judge(seed) for seed in range(40)]
    faults = [detail for outcome, detail in results if outcome in ("wrong", "crash")]
    assert not faults, "\n".join(faults)
    outcomes = [outcome for outcome, _ in results]
    assert outcomes.count("ok") >= 36, outcomes


@pytest.mark.parametrize("seed", [160, 2144])
def test_a_loop_that_only_some_traces_roll_is_not_joined_with_its_steps(seed):
    outcome, detail = judge(seed)
    assert outcome not in ("wrong", "crash") and "differs from PyTorch" not in detail, detail
