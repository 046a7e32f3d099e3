#include "symbolics/aten/tensor/families.h"

namespace symport {

void register_tensor(Registry& registry) {
  using namespace tensor_ops;
  register_queries(registry);
  register_creation(registry);
  register_ranges(registry);
  register_random(registry);
  register_rejection_sampling(registry);
  register_compressed_indices(registry);
  register_views(registry);
  register_joins(registry);
  register_splits(registry);
  register_rearrangements(registry);
  register_diagonals(registry);
  register_slices(registry);
  register_gathers(registry);
  register_indexing(registry);
  register_scatters(registry);
  register_embeddings(registry);
  register_products(registry);
  register_lists(registry);
  register_dicts(registry);
}

}  // namespace symport
