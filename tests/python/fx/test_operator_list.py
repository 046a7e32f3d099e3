from pathlib import Path

from symport import _operators


def test_each_operator_is_listed_with_its_way():
    ways = _operators.supported()
    assert ways["aten::add"] == ways["quantized::linear"] == _operators.SYMBOLIC
    assert ways["aten::norm_except_dim"] == _operators.DECOMPOSITION
    assert "aten::linalg_eig" not in ways


def test_the_page_is_current():
    page = Path(__file__).parents[3] / "docs" / "operators.md"
    assert page.read_text() == _operators.page(), "run python -m symport._operators > " + str(page)
