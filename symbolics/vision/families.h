// torchvision's operators, and torch.ops.symport.*.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/families.h"

namespace symport::vision {

void register_boxes(Registry& registry);
void register_deformable(Registry& registry);
void register_regions(Registry& registry);

}  // namespace symport::vision
