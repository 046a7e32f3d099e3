#include "passes/onnx/targets/onnxruntime.h"

#include <algorithm>

#include "ir/formulas.h"
#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/steady/lineage.h"

namespace symport::targets {
namespace {

using simplify::made_by;
using simplify::made_only_for_user;

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kBias, kPastKey, kPastValue };

Values microsoft(Builder& g, const std::string& op, const Values& inputs, Attributes attributes,
                 const Types& types) {
  return g.typed_op("com.microsoft::" + op, inputs, std::move(attributes), types).outputs();
}

Types types_of(const Node& node) {
  Types types;
  for (const Value output : node.outputs()) types.push_back(output.type());
  return types;
}

// The kernels of attention end the process on an empty batch. This raises there before them.
Value first_of(Builder& g, Value for_each_row) {
  return g.typed_op("Gather", {for_each_row, g.integers({0})}, {}, {{for_each_row.dtype(), {1}}})
      .output();
}

bool follows_attention(Value x, const Dim& batch) {
  const auto is_attention = [&](Value y) {
    return y &&
           (y.producer("com.microsoft::Attention") ||
            y.producer("com.microsoft::MultiHeadAttention")) &&
           y.dim(0) == batch;
  };
  bool follows = false;
  legal::walk_upstream({x}, [&](const Node& node) {
    follows = follows || std::ranges::any_of(node.inputs(), is_attention);
    return !follows && node.subgraphs().empty();
  });
  return follows;
}

Value with_rows(Builder& g, Value x) {
  if (provably_less(0, x.dim(0)) || follows_attention(x, x.dim(0))) return x;
  const Value width = first_of(g, g.op("Expand", {g.dims({x.dim(2)}), g.dims({x.dim(0)})}));
  // In a Concat, the runtime would put -1 for the width, and drop the node that raises.
  const Value sizes = Expr(g, width) * g.integers({0, 0, 1});
  return g.typed_op("Reshape", {x, sizes}, {}, {x.type()}).output();
}

bool is_plain_rotary(const Node& node) {
  return !node.input(3) && !node.attributes.has("rotary_embedding_dim");
}

bool is_interleaved(const Node& node) { return node.attributes.integer("interleaved", 0) != 0; }

// Each token gets a row of the tables to itself.
bool write_rotary(Rewriter& g, Node& node) {
  if (!is_plain_rotary(node)) return false;
  const Shape& sizes = node.input(1).shape();
  const Value rows = reshape(g, iota(g, sizes[0] * sizes[1]), {sizes[0], sizes[1]});
  const auto flat = [&](Value table) { return g.op("Flatten", {table}, {{"axis", 2}}); };
  const Values inputs{node.input(0), rows, flat(node.input(1)), flat(node.input(2))};
  return g.replace(node, microsoft(g, "RotaryEmbedding", inputs, node.attributes, types_of(node)));
}

// One rotation that takes each head of the whole batch for a token, with a row of the tables to
// itself. The rows of the other heads have the angle 0.
Value with_first_heads_rotated(Builder& g, Value x, int64_t count, const Node& rotary) {
  const int64_t width = 2 * rotary.input(1).dim(2).constant_term();
  const int64_t heads = x.dim(2).constant_term() / width;
  Ints flags(count, 1);
  flags.resize(heads);
  const Expr is_turned(g, g.constant(Tensor::from_integers(DType::Bool, {heads, 1}, flags)));
  const auto table = [&](size_t input, double otherwise) {
    const Value rows = where(is_turned, unsqueeze(g, rotary.input(input), {2}), otherwise);
    return g.op("Flatten", {rows}, {{"axis", 3}});
  };
  const Type type{x.dtype(), {1, x.dim(0) * x.dim(1) * heads, width}};
  const Value tokens = g.typed_op("Reshape", {x, g.integers({1, -1, width})}, {}, {type}).output();
  Attributes attributes = rotary.attributes;
  attributes.set({"num_heads", 1});
  const Values inputs{tokens, g.integers({0}), table(1, 1), table(2, 0)};
  return reshape(g, microsoft(g, "RotaryEmbedding", inputs, attributes, {type})[0], x.shape());
}

class FusedAttention {
 public:
  FusedAttention(Rewriter& g, Node& node)
      : g_(g),
        node_(node),
        is_flat_(node.input(kQuery).rank() == 3),
        heads_(count_of(kQuery, "q_num_heads")),
        key_heads_(count_of(kKey, "kv_num_heads")) {}

  bool write() {
    const bool is_plain = node_.outputs().size() == (node_.input(kPastKey) ? 3 : 1) &&
                          node_.attributes.has("scale") && !node_.attributes.has("softcap") &&
                          heads_ > 0 && key_heads_ > 0 && width_of(kQuery, heads_).is_constant();
    return is_plain && (write_grouped() || write_with_projections() || write_multi_head());
  }

 private:
  int64_t count_of(size_t input, std::string_view attribute) const {
    return is_flat_ ? node_.attributes.integer(attribute)
                    : node_.input(input).dim(1).constant().value_or(0);
  }
  Dim width_of(size_t input, int64_t heads) const {
    return is_flat_ ? floor_div(node_.input(input).dim(2), heads) : node_.input(input).dim(3);
  }
  Dim length_of(size_t input) const { return node_.input(input).dim(is_flat_ ? 1 : 2); }
  Dim batch() const { return node_.input(kQuery).dim(0); }
  bool is_causal() const { return node_.attributes.integer("is_causal", 0) != 0; }

  Value flat(size_t input) const {
    return is_flat_ ? node_.input(input) : fuse::without_heads(g_, node_.input(input));
  }

  // The tensor that is split into these and the values; or absent.
  Value whole_of(Value query, Value key) const {
    const Node* split = is_flat_ ? made_only_for_user(query, "Split") : nullptr;
    const bool is_whole = split && split->axis("axis", 0) == 2 &&
                          split->outputs() == Values{query, key, node_.input(kValue)};
    return is_whole ? split->input(0) : Value();
  }
  Value packed() const { return whole_of(node_.input(kQuery), node_.input(kKey)); }

  // The same, if queries and keys are rotated alike after the split. The kernel of attention could
  // rotate too, but in the first step it gives all rows of a batch the same positions.
  Value packed_and_rotated() const {
    const Node* query = made_only_for_user(node_.input(kQuery), "RotaryEmbedding");
    const Node* key = made_only_for_user(node_.input(kKey), "RotaryEmbedding");
    const Value whole = query && key ? whole_of(query->input(0), key->input(0)) : Value();
    const bool is_alike = whole && is_plain_rotary(*query) && is_plain_rotary(*key) &&
                          key->inputs() == simplify::with(query->inputs(), 0, key->input(0)) &&
                          query->attributes.integer("num_heads", 0) == heads_ &&
                          is_interleaved(*query) == is_interleaved(*key);
    return is_alike ? with_first_heads_rotated(g_, whole, heads_ + key_heads_, *query) : Value();
  }

  Values emit(const std::string& op, const Values& inputs, Attributes attributes, Types types) {
    attributes.set({"num_heads", heads_});
    attributes.set({"scale", node_.attributes.real("scale")});
    types[0].shape = {batch(), length_of(kQuery), width_of(kValue, key_heads_) * heads_};
    Values results = microsoft(g_, op, inputs, attributes, types);
    if (!is_flat_) results[0] = fuse::with_heads(g_, results[0], heads_);
    return results;
  }

  // The Pad that fills a result up to the length of the buffer whose start the past is; or null.
  Node* refill_of(size_t input) const {
    const Node* start = made_only_for_user(node_.input(input), "Slice");
    Node* const refill = fuse::only_user(node_.output(input - kBias), "Pad");
    if (!start || !refill || start->input(4) || refill->input(3) ||
        !std::ranges::count(g_.model().caches, start->input(0).name()))
      return nullptr;
    const Dim total = refill->input(0).dim(2);
    const Shape pads{0, 0, 0, 0, 0, 0, max(start->input(0).dim(2), total) - total, 0};
    const bool fits = simplify::literal_integers(start->input(1)) == Ints{0} &&
                      simplify::literal_integers(start->input(3)) == Ints{2} &&
                      refill->input(1).as_dims() == pads &&
                      (!refill->input(2) || is_zeros(refill->input(2)));
    return fits ? refill : nullptr;
  }

  // With a past, the kernel takes several tokens only in a batch of one. So it needs a model that
  // was written for it, as one with such buffers is.
  bool write_grouped() {
    const Dim width = width_of(kQuery, heads_);
    if (!is_causal() || length_of(kKey) != length_of(kQuery) || mod(width, 8) != 0 ||
        width != width_of(kValue, key_heads_))
      return false;
    Types types = types_of(node_);
    const Value whole = packed() ? packed() : packed_and_rotated();
    Values inputs = whole ? Values{whole, {}, {}} : Values{flat(kQuery), flat(kKey), flat(kValue)};
    inputs.resize(11);
    std::vector<Node*> refills;
    Dim total = length_of(kQuery);
    if (node_.input(kPastKey)) {
      refills = {refill_of(kPastKey), refill_of(kPastValue)};
      if (!refills[0] || !refills[1]) return false;
      total = node_.output(1).dim(2);
      for (const size_t i : {0, 1}) {
        inputs[3 + i] = node_.input(kPastKey + i).producer()->input(0);
        types[1 + i] = refills[i]->output().type();
      }
    }
    types.resize(3, {types[0].dtype, {batch(), key_heads_, total, width}});
    const Value totals =
        g_.op("Expand", {cast(g_, g_.dims({total}), DType::Int32), g_.dims({batch()})});
    inputs[5] = Expr(g_, totals) - 1;
    inputs[6] = first_of(g_, totals);
    inputs[10] = node_.input(kBias);
    while (!inputs.back()) inputs.pop_back();
    const Values results =
        emit("GroupQueryAttention", inputs, {{"kv_num_heads", key_heads_}}, types);
    for (size_t i = 0; i < refills.size(); ++i) g_.replace(*refills[i], results[1 + i]);
    return node_.is_erased() || g_.replace(node_, results);
  }

  // These two add the bias to their own causal mask, which is a large number and not -inf.
  Value bias_with_future() const {
    if (!is_causal()) return node_.input(kBias);
    const Dim past = node_.input(kPastKey) ? node_.input(kPastKey).dim(2) : 0;
    const Expr now = Expr(g_, iota(g_, length_of(kQuery))).unsqueeze({1}) + past;
    const Expr bias(g_,
                    node_.input(kBias) ? node_.input(kBias) : g_.scalar(0, node_.output().dtype()));
    return raise_rank(
        g_, where(bias.with(iota(g_, past + length_of(kKey))) > now, -kInfinity, bias), 4);
  }

  bool write_with_projections() {
    const Node* sum = made_only_for_user(packed(), "Add");
    const Node* product = sum ? made_only_for_user(sum->input(0), "MatMul") : nullptr;
    if (!product || node_.input(kPastKey) || heads_ != key_heads_ ||
        !product->input(1).constant() || product->input(1).rank() != 2 ||
        sum->input(1).shape() != Shape{sum->output().dim(2)} ||
        width_of(kValue, heads_) != width_of(kQuery, heads_))
      return false;
    const Values inputs{with_rows(g_, product->input(0)),
                        product->input(1),
                        sum->input(1),
                        {},
                        {},
                        bias_with_future()};
    return g_.replace(node_, emit("Attention", inputs, {}, types_of(node_)));
  }

  bool write_multi_head() {
    if (heads_ != key_heads_) return false;
    // It takes keys and values with their heads, unless there is a past.
    const auto either = [&](size_t input) {
      return node_.input(kPastKey) ? flat(input) : node_.input(input);
    };
    const Values inputs{
        with_rows(g_, flat(kQuery)), either(kKey),          either(kValue),         {}, {},
        bias_with_future(),          node_.input(kPastKey), node_.input(kPastValue)};
    return g_.replace(node_, emit("MultiHeadAttention", inputs, {}, types_of(node_)));
  }

  Rewriter& g_;
  Node& node_;
  bool is_flat_;
  int64_t heads_;
  int64_t key_heads_;
};

// The sum is an output too, since the next block adds to it.
bool write_norm_of_sum(Rewriter& g, Node& sum) {
  const Value x = sum.output();
  if (x.rank() != 3 || sum.input(0).shape() != x.shape() || sum.input(1).shape() != x.shape())
    return false;
  const auto is_norm = [&](const Use& use) {
    const Node& norm = *use.node;
    const auto is_weight = [&](Value w) {
      return !w || (w.constant() && w.type() == Type{x.dtype(), {x.dim(2)}});
    };
    return (norm.is("LayerNormalization") || norm.is("RMSNormalization")) && !is_pinned(norm) &&
           use.index == 0 && &norm.graph() == &sum.graph() && norm.outputs().size() == 1 &&
           norm.axis("axis", -1) == 2 && is_weight(norm.input(1)) && is_weight(norm.input(2));
  };
  const auto found = std::ranges::find_if(x.uses(), is_norm);
  if (found == x.uses().end()) return false;
  Node& norm = *found->node;
  Values inputs{sum.input(0), sum.input(1), norm.input(1)};
  if (norm.is("LayerNormalization")) inputs.push_back(norm.input(2));
  for (const size_t place : {0, 1}) {
    const Node* shift = made_only_for_user(inputs[place], "Add");
    if (!shift || !shift->input(1).constant() || shift->input(1).shape() != Shape{x.dim(2)} ||
        shift->input(0).shape() != x.shape())
      continue;
    inputs[1] = inputs[1 - place];
    inputs[0] = shift->input(0);
    inputs.push_back(shift->input(1));
    break;
  }
  while (!inputs.back()) inputs.pop_back();
  Types types{x.type()};
  const Type statistic{DType::Float32, {x.dim(0), x.dim(1), 1}};
  if (x.uses().size() > 1) types = {x.type(), statistic, statistic, x.type()};
  g.set_origin(norm.origin);
  const Values results = microsoft(
      g,
      norm.is("RMSNormalization") ? "SkipSimplifiedLayerNormalization" : "SkipLayerNormalization",
      inputs, {{"epsilon", norm.attributes.real("epsilon", 1e-5)}}, types);
  results.front().producer()->metadata[kOmitsUnusedKey] = "";
  g.replace(norm, results.front());
  return sum.is_erased() || g.replace(sum, results.back());
}

bool has_fused_type(const Node& node) {
  const DType dtype = node.output().dtype();
  return (dtype == DType::Float32 || dtype == DType::Float16) && simplify::is_typed(node) &&
         !is_pinned(node);
}

}  // namespace

bool may_become_fused(const Node& node) {
  return (node.is("Attention") || node.is("RotaryEmbedding") || node.is("RMSNormalization")) &&
         has_fused_type(node);
}

void write_fused_operators(Model& model) {
  // First, as it may take in the rotations before it.
  const auto write_attention = [](Rewriter& g, Node& node) {
    return node.is("Attention") && has_fused_type(node) && FusedAttention(g, node).write();
  };
  rewrite(model, write_attention, 1);
  const auto write = [](Rewriter& g, Node& node) {
    if (node.outputs().empty() || !has_fused_type(node)) return false;
    if (node.is("RotaryEmbedding")) return write_rotary(g, node);
    return node.is("Add") && write_norm_of_sum(g, node);
  };
  rewrite(model, write, 1);
}

}  // namespace symport::targets
