// torchvision's operators, and torch.ops.symport.*.
#pragma once

#include "symbolics/aten/nn/expr.h"

namespace symport::vision {

using nn::argument;
using nn::counting;
using nn::Expr;

void register_boxes(Registry& registry);
void register_deformable(Registry& registry);
void register_regions(Registry& registry);

}  // namespace symport::vision
