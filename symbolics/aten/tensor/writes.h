// Copies of a tensor with some of its elements replaced or combined with new ones.
#pragma once

#include "ir/builder.h"

namespace symport::tensor_ops {

enum class Combine : uint8_t { Replace, Sum, Product, Max, Min, Mean };

// By any of PyTorch's names for it.
Combine combine_named(const std::string& name);

struct Update {
  Combine combine = Combine::Replace;
  // Whether an element that is written to takes part in its own reduction.
  bool include_self = true;
};

// As torch.scatter_reduce. `index` and `source` have one shape, of the rank of `self`.
Value scatter_elements(Builder& g, Value self, int64_t axis, Value index, Value source,
                       Update update = {});
// Writes slice i of `source` along the axis to slice index[i] of `self`.
Value scatter_slices(Builder& g, Value self, int64_t axis, Value index, Value source,
                     Update update = {});
// Writes to the places that `offsets` gives in the flattened `self`.
Value scatter_flat(Builder& g, Value self, Value offsets, Value source, Update update = {});

}  // namespace symport::tensor_ops
