import collections

from random_programs import judge


def test_no_random_program_gives_a_wrong_file():
    outcomes = collections.Counter()
    for seed in range(100):
        outcome, detail = judge(seed)
        assert outcome != "wrong", detail
        outcomes[outcome] += 1
    assert outcomes["ok"] >= 95, outcomes
