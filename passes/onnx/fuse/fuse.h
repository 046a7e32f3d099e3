// Attention and rotary embeddings, found by what they compute, as the standard operators.
#pragma once

#include "passes/onnx/simplify/rules.h"

namespace symport::fuse {

inline constexpr int kFirstOpsetWithAttention = 23;

void register_attention(simplify::Rules& rules);
void register_rotary(simplify::Rules& rules);
// Makes one product of those that give queries, keys and values, or a gate and what it opens. This
// changes weights.
void register_projections(simplify::Rules& rules);

// The one node that uses the value, if it is in the same graph and a rule may change it.
Node* only_user(Value value, std::string_view op);

// Between [batch, heads, length, size] and [batch, length, heads * size].
Value with_heads(Builder& g, Value x, const Dim& heads);
Value without_heads(Builder& g, Value x);
// Whether a Transpose gave x its heads, so that `without_heads` moves no element.
bool had_no_heads(Value x);

// Whether the mask is false wherever a key lies more than `past` places after its query, or whether
// it says just that.
enum class Causality : uint8_t { None, Partly, Wholly };
Causality causality_of(Value mask, const Dim& queries, const Dim& past);

}  // namespace symport::fuse
