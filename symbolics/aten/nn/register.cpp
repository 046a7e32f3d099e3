#include "symbolics/aten/nn/families.h"

namespace symport {

void register_nn(Registry& registry) {
  nn::register_adaptive_pooling(registry);
  nn::register_attention(registry);
  nn::register_class_losses(registry);
  nn::register_convolution(registry);
  nn::register_ctc_loss(registry);
  nn::register_dropout(registry);
  nn::register_grid_sampling(registry);
  nn::register_losses(registry);
  nn::register_normalization(registry);
  nn::register_normalization_backward(registry);
  nn::register_packing(registry);
  nn::register_padding(registry);
  nn::register_patches(registry);
  nn::register_pooling(registry);
  nn::register_recurrent(registry);
  nn::register_recurrent_cells(registry);
  nn::register_resize(registry);
}

}  // namespace symport
