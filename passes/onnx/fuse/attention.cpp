// Softmax(scale * Q K^T + bias) V becomes one node. That then takes in what surrounds it: the
// repetition of grouped heads, the cache, a causal mask, and the splitting into heads.
#include <algorithm>
#include <cmath>

#include "ir/formulas.h"
#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/simplify/match.h"

namespace symport::fuse {
namespace {

using namespace simplify;

// Below this, adding a score changes nothing.
constexpr double kAbsorbing = -1e30;

// The value without the numbers that multiply or divide it, which go into `scale`.
Value without_factors(Value value, double& scale) {
  const Node* node = made_by(value);
  if (!node || !(node->is("Mul") || node->is("Div"))) return value;
  const size_t place = node->is("Mul") && scalar_literal(node->input(0)) ? 0 : 1;
  const std::optional<double> number = scalar_literal(node->input(place));
  if (!number || *number <= 0 || !std::isfinite(*number)) return value;
  scale = node->is("Mul") ? scale * *number : scale / *number;
  return without_factors(node->input(1 - place), scale);
}

// Where grouped heads take turns as rows, each product lies between two Reshapes.
Value without_regrouping(Value value) {
  const Node* node = made_by(value, "Reshape");
  const Value x = node ? node->input(0) : value;
  const bool regroups = node && x.rank() == 4 && value.rank() == 4 && x.dim(0) == value.dim(0) &&
                        x.dim(3) == value.dim(3);
  return regroups ? x : value;
}

// The heads that the value repeats, each several times in a row.
Value without_repeats(Value value) {
  const Node* merge = made_by(value, "Reshape");
  const Node* repeat = merge ? made_by(merge->input(0), "Expand") : nullptr;
  const Node* gap = repeat ? made_by(repeat->input(0)) : nullptr;
  if (!gap || !(gap->is("Unsqueeze") || gap->is("Reshape")) || gap->input(0).rank() != 4)
    return value;
  const Shape& x = gap->input(0).shape();
  const Dim times = repeat->output().dim(2);
  const bool repeats = gap->output().shape() == Shape{x[0], x[1], 1, x[2], x[3]} &&
                       repeat->output().shape() == Shape{x[0], x[1], times, x[2], x[3]} &&
                       value.shape() == Shape{x[0], x[1] * times, x[2], x[3]};
  return repeats ? gap->input(0) : value;
}

struct Scores {
  const Node* product = nullptr;
  Dim heads = 0, queries = 0;
  double scale = 1;
  std::vector<const Node*> maskings = {};  // from the last to the first
  std::vector<size_t> places = {};         // of the scores among the inputs of each
};

std::optional<Scores> scores_in(Value value) {
  Scores found;
  if (value.rank() != 4 || value.uses().size() != 1) return std::nullopt;
  const Value plain = without_factors(value, found.scale);
  found.product = made_only_for_user(without_regrouping(plain), "MatMul");
  found.heads = plain.dim(1);
  found.queries = plain.dim(2);
  if (found.product) return found;
  const Node* node = made_only_for_user(value);
  if (!node || !(node->is("Add") || node->is("Where"))) return std::nullopt;
  const size_t first = node->is("Where") ? 1 : 0;
  for (const size_t place : {first, first + 1}) {
    if (node->is("Where") && scalar_literal(node->input(3 - place)).value_or(0) > kAbsorbing)
      continue;
    if (std::optional<Scores> inner = scores_in(node->input(place))) {
      inner->maskings.insert(inner->maskings.begin(), node);
      inner->places.insert(inner->places.begin(), place);
      return inner;
    }
  }
  return std::nullopt;
}

Value unexpanded_bias(Value bias) {
  const Node* node = made_by(bias);
  const bool repeats =
      node && (node->is("Expand") || node->is("Identity") || node->is("Unsqueeze"));
  return repeats && (!node->is("Unsqueeze") || (bias.rank() >= 2 && node->input(0).rank() >= 2 &&
                                                bias.dim(-1) == node->input(0).dim(-1) &&
                                                bias.dim(-2) == node->input(0).dim(-2)))
             ? unexpanded_bias(node->input(0))
             : bias;
}

// The mask of which this is made as 0 and -inf; or absent.
Value mask_behind(Value bias) {
  const Node* choice = made_by(unexpanded_bias(bias), "Where");
  const bool hides = choice && scalar_literal(choice->input(1)) == 0 &&
                     scalar_literal(choice->input(2)) == -kInfinity;
  return hides ? choice->input(0) : Value();
}

// The Where that sets some rows of a bias to 0; or null.
const Node* clearing_of(Value bias) {
  const Node* choice = made_by(unexpanded_bias(bias), "Where");
  const bool clears = choice && scalar_literal(choice->input(1)) == 0 &&
                      choice->input(0).rank() > 0 && choice->input(0).dim(-1) == 1;
  return clears ? choice : nullptr;
}

Value bias_of(Builder& g, const Scores& scores, const Shape& shape, DType dtype) {
  Value bias;
  for (size_t i = scores.maskings.size(); i-- > 0;) {
    const Node& node = *scores.maskings[i];
    const size_t place = scores.places[i];
    if (node.is("Where")) {
      bias = g.op("Where", with(node.inputs(), place, bias ? bias : g.scalar(0, dtype)));
    } else {
      bias = bias ? g.op("Add", {bias, node.input(1 - place)}) : node.input(1 - place);
    }
  }
  if (!bias) return {};
  // ONNX Runtime 1.32 gives zeros for a row of the lowest number, where PyTorch takes the mean.
  const Node* clearing = clearing_of(bias);
  if (!mask_behind(bias) && !(clearing && mask_behind(clearing->input(2)))) {
    const double lowest = limits_of(dtype).least;
    const double next = dtype == DType::Float16 ? lowest + 32 : lowest / 2;
    bias = where(Expr(g, bias) == lowest, next, bias);
  }
  bias = raise_rank(g, bias, 4);
  return expand(g, bias, {bias.dim(0), bias.dim(1), shape[2], shape[3]});
}

bool fuse_attention(Rewriter& g, Node& node) {
  const Value y = node.output();
  if (y.rank() != 4 || (y.dtype() != DType::Float32 && y.dtype() != DType::Float16)) return false;
  const Node* mix = node.is("MatMul") ? &node : made_only_for_user(without_regrouping(y), "MatMul");
  const Node* softmax =
      mix ? made_only_for_user(without_regrouping(mix->input(0)), "Softmax") : nullptr;
  if (!softmax || softmax->axis("axis", -1) != 3 || softmax->output().rank() != 4) return false;
  std::optional<Scores> scores = scores_in(softmax->input(0));
  if (!scores) return false;

  Value query = without_factors(scores->product->input(0), scores->scale);
  const Value columns = without_factors(scores->product->input(1), scores->scale);
  const Value value = without_repeats(mix->input(1));
  if (query.rank() != 4 || columns.rank() != 4 || value.rank() != 4) return false;
  const Dim served = query.dim(1);
  if (served != scores->heads) query = without_factors(without_regrouping(query), scores->scale);
  const Shape shape{query.dim(0), query.dim(1), query.dim(2), value.dim(2)};
  const auto is_fixed = [](const Dim& size) { return size.constant().value_or(0) > 0; };
  const bool fits =
      shape[1] == scores->heads && shape[2] == scores->queries &&
      y.shape() == Shape{shape[0], shape[1], shape[2], value.dim(3)} &&
      std::ranges::equal(std::span(shape).first(3),
                         std::span(softmax->output().shape()).first(3)) &&
      columns.shape() == Shape{shape[0], served, query.dim(3), shape[3]} &&
      mix->input(1).dim(1) == mix->input(0).dim(1) && value.dim(0) == shape[0] &&
      std::ranges::all_of(Shape{shape[1], query.dim(3), value.dim(1), value.dim(3)}, is_fixed);
  if (!fits) return false;

  const Node* turn = made_by(columns, "Transpose");
  Ints order = turn ? turn->attributes.integers("perm", {3, 2, 1, 0}) : all_axes(4);
  std::swap(order[2], order[3]);
  const Value key = without_repeats(transpose(g, turn ? turn->input(0) : columns, order));
  if (key.dim(1) != value.dim(1)) return false;
  g.set_origin(softmax->origin);
  const Value bias = bias_of(g, *scores, shape, y.dtype());
  return g.replace(node, g.op("Attention", {query, key, value, bias}, {{"scale", scores->scale}}));
}

// The Concat that appends to a cache, if the node can give its result instead.
Node* appending(const Node& node, size_t place) {
  Node* const join = made_by(node.input(place), "Concat");
  if (!join || join->inputs().size() != 2 || join->axis("axis", 0) != 2 ||
      &join->graph() != &node.graph())
    return nullptr;
  const Value whole = join->output();
  for (const Node* between = join->next(); between != &node; between = between->next()) {
    const auto reads = [&](const Node& x) { return std::ranges::count(x.inputs(), whole) > 0; };
    if (find_node(*between, reads)) return nullptr;
  }
  return join;
}

// Whether the rows in which that holds are multiplied by 0 at once.
bool is_discarded_where(Value y, Value condition) {
  const Node* product = only_user(y, "Mul");
  const Node* number = product ? made_by(product->input(product->input(0) == y), "Cast") : nullptr;
  const Node* negation = number ? made_by(number->input(0), "Not") : nullptr;
  return negation && negation->input(0) == condition;
}

Causality causality_of_bias(const Node& node, const Dim& past) {
  const Node* clearing = clearing_of(node.input(3));
  const bool is_cleared = clearing && is_discarded_where(node.output(), clearing->input(0));
  const Value mask = mask_behind(is_cleared ? clearing->input(2) : node.input(3));
  return mask ? causality_of(mask, node.input(0).dim(2), past) : Causality::None;
}

bool widen_attention(Rewriter& g, Node& node) {
  if (node.input(0).rank() != 4 || node.outputs().size() != 1 || node.input(4)) return false;
  Values inputs = node.inputs();
  Attributes attributes = node.attributes;
  Values results = node.outputs();
  Dim past = 0;
  const Node* keys = appending(node, 1);
  const Node* values = appending(node, 2);
  if (keys && values && keys != values && keys->input(0).dim(2) == values->input(0).dim(2) &&
      !node.attributes.has("is_causal")) {
    inputs = {inputs[0],     keys->input(1), values->input(1),
              node.input(3), keys->input(0), values->input(0)};
    results.insert(results.end(), {keys->output(), values->output()});
    past = keys->input(0).dim(2);
  }
  if (node.input(3) && inputs[1].dim(2) == inputs[0].dim(2) && !attributes.has("is_causal")) {
    const Causality causality = causality_of_bias(node, past);
    if (causality != Causality::None) attributes.set({"is_causal", 1});
    if (causality == Causality::Wholly) inputs[3] = {};
  }
  const Dim heads = inputs[0].dim(1);
  const bool is_flat = std::ranges::all_of(std::span(inputs).first(3), [](Value x) {
    return had_no_heads(x) && x.dim(1).is_constant() && x.dim(3).constant().value_or(0) > 0;
  });
  if (is_flat) {
    attributes.set({"q_num_heads", heads.constant_term()});
    attributes.set({"kv_num_heads", inputs[1].dim(1).constant_term()});
    for (size_t i = 0; i < 3; ++i) inputs[i] = without_heads(g, inputs[i]);
  }
  if (inputs == node.inputs() && attributes == node.attributes) return false;
  const Values given = g.op("Attention", inputs, attributes, Outputs{results.size()});
  for (size_t i = 1; i < given.size(); ++i) {
    given[i].set_type(results[i].type());
    results[i].replace_uses_with(given[i]);
  }
  return g.replace(node, is_flat ? with_heads(g, given[0], heads) : given[0]);
}

// A factor for each query needs no heads.
bool scale_rows_before_splitting(Rewriter& g, Node& node) {
  const size_t place = had_no_heads(node.input(0)) ? 0 : 1;
  const Value y = node.input(place);
  const Value factor = node.input(1 - place);
  if (!had_no_heads(y) || y.uses().size() != 1 || y.shape() != node.output().shape() ||
      factor.rank() != 4 || factor.dim(1) != 1 || factor.dim(3) != 1)
    return false;
  const Node* split = made_by(y.producer()->input(0), "Reshape");
  if (!split || !made_by(split->input(0), "Attention") || split->input(0).rank() != 3) return false;
  return g.replace(
      node, with_heads(g, g.op("Mul", {without_heads(g, y), squeeze(g, factor, {1})}), y.dim(1)));
}

}  // namespace

void register_attention(Rules& rules) {
  rules.add({"MatMul", "Reshape"}, fuse_attention);
  rules.add({"Attention"}, widen_attention);
  rules.add({"Mul"}, scale_rows_before_splitting);
}

}  // namespace symport::fuse
