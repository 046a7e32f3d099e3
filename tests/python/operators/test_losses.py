from functools import partial

import torch
import torch.nn.functional as F
from support import Input, bools, floats, ints, row, table, uniform

X = floats("n", 5)
SHARES = uniform("n", 5)
SIGNS = bools("n", 5).map(lambda mask: mask * 2.0 - 1)
CLASSES = ints("n", high=5)
MAPS = floats("n", 5, "t"), ints("n", "t", high=5)
WEIGHTS = uniform(5)
LOG_PROBS = floats("h", "n", 4).map(lambda x: x.log_softmax(2))
STEPS = Input(("n",), lambda shape, sizes: torch.randint(3, sizes["h"] + 1, shape))


def loss(fn, *inputs, name="", **how):
    return row(fn.__name__ + name, partial(fn, **how), *inputs, opsets=(11, 23))


def ctc_of_joined_targets(log_probs, targets, steps, lengths):
    joined = targets[torch.arange(3) < lengths[:, None]]
    return F.ctc_loss(log_probs, joined, steps, lengths, zero_infinity=True)


test_losses = table(
    loss(F.mse_loss, X, X),
    loss(F.l1_loss, X, X, reduction="sum"),
    loss(F.smooth_l1_loss, X, X, beta=0.7, reduction="none"),
    loss(F.huber_loss, X, X, delta=0.7),
    loss(F.soft_margin_loss, X, SIGNS),
    row(
        "soft_margin_overflows",
        lambda x, y: F.soft_margin_loss(x * 99, y, reduction="none"),
        X,
        SIGNS,
    ),
    loss(F.binary_cross_entropy, SHARES.map(lambda x: x * (x > 0.3)), SHARES, WEIGHTS),
    loss(F.binary_cross_entropy_with_logits, X, SHARES, pos_weight=torch.arange(5.0)),
    loss(F.kl_div, X, SHARES.map(lambda x: x * (x > 0.3)), reduction="batchmean"),
    loss(F.poisson_nll_loss, X, uniform("n", 5, high=4), full=True),
    loss(F.hinge_embedding_loss, X, SIGNS),
    loss(F.margin_ranking_loss, X, X, SIGNS, margin=0.3),
    loss(F.cosine_embedding_loss, X, X, bools("n").map(lambda mask: mask * 2 - 1), margin=-0.2),
    loss(F.triplet_margin_loss, X, X, X, p=3, swap=True),
)

test_class_losses = table(
    loss(F.nll_loss, *MAPS, WEIGHTS, ignore_index=2),
    loss(F.nll_loss, floats(5), ints(high=5), name="_unbatched", reduction="none"),
    loss(F.cross_entropy, *MAPS, WEIGHTS, ignore_index=1, label_smoothing=0.2),
    loss(F.cross_entropy, X, SHARES, WEIGHTS, name="_of_shares", label_smoothing=0.2),
    loss(F.multi_margin_loss, X, CLASSES, p=2, weight=torch.arange(5.0), reduction="none"),
    loss(F.multilabel_margin_loss, X, ints("n", 5, low=-1, high=5)),
    loss(
        F.ctc_loss,
        LOG_PROBS,
        ints("n", 3, low=1, high=4),
        STEPS,
        ints("n", high=4),
        reduction="none",
    ),
    loss(
        ctc_of_joined_targets,
        LOG_PROBS,
        ints("n", 3, low=1, high=3),
        STEPS,
        ints("n", low=1, high=4),
    ),
)
