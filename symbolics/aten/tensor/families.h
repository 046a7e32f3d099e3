// The families of this folder, one to a file.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/families.h"

namespace symport::tensor_ops {

void register_queries(Registry& registry);
void register_creation(Registry& registry);
void register_ranges(Registry& registry);
void register_random(Registry& registry);
void register_rejection_sampling(Registry& registry);
void register_compressed_indices(Registry& registry);
void register_views(Registry& registry);
void register_joins(Registry& registry);
void register_splits(Registry& registry);
void register_rearrangements(Registry& registry);
void register_diagonals(Registry& registry);
void register_slices(Registry& registry);
void register_gathers(Registry& registry);
void register_indexing(Registry& registry);
void register_scatters(Registry& registry);
void register_embeddings(Registry& registry);
void register_products(Registry& registry);
void register_lists(Registry& registry);
void register_dicts(Registry& registry);

}  // namespace symport::tensor_ops
