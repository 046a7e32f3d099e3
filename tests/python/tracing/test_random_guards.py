"""Random programs of distant and hidden decisions, each run on both sides of all of them."""

from random_guards import judge


def test_no_program_is_wrong_and_half_are_exported_in_full():
    results = [judge(seed) for seed in range(60)]
    faults = [detail for outcome, detail in results if outcome in ("wrong", "crash")]
    assert not faults, "\n".join(faults)
    # Refusing everything would never be wrong.
    outcomes = [outcome for outcome, _ in results]
    assert 2 * outcomes.count("ok") >= len(outcomes), outcomes
