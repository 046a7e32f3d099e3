"""Random programs with loops, each run at few and at many steps."""

from random_loops import judge


def test_no_program_is_wrong_and_most_are_exported_in_full():
    results = [judge(seed) for seed in range(40)]
    faults = [detail for outcome, detail in results if outcome in ("wrong", "crash")]
    assert not faults, "\n".join(faults)
    outcomes = [outcome for outcome, _ in results]
    assert outcomes.count("ok") >= 36, outcomes


def test_a_loop_that_only_some_traces_roll_is_not_joined_with_its_steps():
    outcome, detail = judge(160)
    assert outcome not in ("wrong", "crash") and "differs from PyTorch" not in detail, detail
