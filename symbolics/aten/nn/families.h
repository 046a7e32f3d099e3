#pragma once

#include "symbolics/arguments.h"
#include "symbolics/families.h"

namespace symport::nn {

void register_adaptive_pooling(Registry& registry);
void register_attention(Registry& registry);
void register_class_losses(Registry& registry);
void register_convolution(Registry& registry);
void register_ctc_loss(Registry& registry);
void register_dropout(Registry& registry);
void register_grid_sampling(Registry& registry);
void register_losses(Registry& registry);
void register_normalization(Registry& registry);
void register_normalization_backward(Registry& registry);
void register_packing(Registry& registry);
void register_padding(Registry& registry);
void register_patches(Registry& registry);
void register_pooling(Registry& registry);
void register_recurrent(Registry& registry);
void register_recurrent_cells(Registry& registry);
void register_resize(Registry& registry);

}  // namespace symport::nn
