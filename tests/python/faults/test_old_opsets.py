"""An output that no node of its graph makes needs a copy, which old opsets lack for some types."""

import pytest
import support
import symport
import torch
from support import floats


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="needs TorchScript")
def test_a_list_leaves_a_branch_unchanged_before_identity_took_lists():
    def doubled(x: torch.Tensor):
        parts = [x[i] for i in range(x.size(0))]
        if bool(x[0, 0] > 0):
            parts.append(x[-1] * 2)
        return torch.cat(parts)

    proto = support.check(torch.jit.script(doubled), floats("n", 3), opset_version=13)
    for x in (torch.ones(2, 3), -torch.ones(2, 3)):
        torch.testing.assert_close(support.run(support.stock_session(proto), x), [doubled(x)])


def test_bfloat16_is_not_passed_on_before_identity_took_it():
    with pytest.raises(symport.ExportError, match="'in0', and bfloat16 needs opset 13"):
        support.export(lambda x: x, floats(2, dtype=torch.bfloat16), opset_version=11)
