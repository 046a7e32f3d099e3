// Normalizations and attention.
#include <algorithm>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

Ints axes_from(int64_t first, Value x) { return axes_between(first, x.rank()); }

struct Moments {
  Expr mean, centered, variance;
};

// In the form that runtimes recognise and fuse again.
Moments moments(const Expr& x, const Ints& axes) {
  const Expr mean = x.mean(axes, true);
  const Expr centered = x - mean;
  return {mean, centered, pow(centered, 2).mean(axes, true)};
}

Expr deviation(const Site& s, const Expr& variance) {
  return sqrt(variance + s.attributes.real("epsilon", 1e-5));
}

Expr per_channel(const Site& s, size_t input) { return s[input].along(1, s[0].rank()); }

Values layer_normalization(const Site& s) {
  const auto [mean, centered, variance] = moments(s[0], axes_from(s.node.axis("axis", -1), s[0]));
  const Expr scaled = centered / deviation(s, variance) * s[1];
  Values results{s.has(2) ? scaled + s[2] : scaled, mean,
                 deviation(s, variance).apply("Reciprocal")};
  results.resize(s.node.outputs().size());
  for (size_t i = 1; i < results.size(); ++i)
    results[i] = cast(s.g, results[i], s.node.output(i).dtype());
  return results;
}

Values rms_normalization(const Site& s) {
  const Expr square = pow(s[0], 2).mean(axes_from(s.node.axis("axis", -1), s[0]), true);
  return {(s[0] / deviation(s, square)).to(s[1].dtype()) * s[1]};
}

Values group_normalization(const Site& s) {
  const Shape& shape = s[0].shape();
  const Dim groups =
      s.node.is("GroupNormalization") ? s.attributes.integer("num_groups") : shape[1];
  const Dim members = floor_div(shape[1], groups) * product(last_sizes(s[0], s[0].rank() - 2));
  const Moments m = moments(s[0].reshape({shape[0], groups, members}), {2});
  return {(m.centered / deviation(s, m.variance)).reshape(shape) * per_channel(s, 1) +
          per_channel(s, 2)};
}

Values batch_normalization(const Site& s) {
  const DType dtype = s[0].dtype();
  const Expr x = s[0].widened();
  const auto normalized = [&](Value mean, Value variance) {
    const Values inputs{x, x.like(s[1]), x.like(s[2]), x.like(mean), x.like(variance)};
    return cast(s.g, s.g.op(s.node.op(), inputs, s.without({"training_mode"})), dtype);
  };
  if (!s.flag("training_mode")) return {normalized(s[3], s[4])};
  const Moments m = moments(x, axes_except(1, x.rank()));
  const Expr mean = m.mean.reshape({x.dim(1)});
  const Expr variance = m.variance.reshape({x.dim(1)});
  const double momentum = s.attributes.real("momentum", 0.9);
  return {normalized(mean, variance), s[3] * momentum + mean * (1 - momentum),
          s[4] * momentum + variance * (1 - momentum)};
}

// ONNX Runtime runs it in one element type only.
bool has_mixed_types(const Site& s) {
  return std::ranges::any_of(s.node.inputs(), [&](Value v) { return v.dtype() != s[0].dtype(); });
}

Expr with_heads(const Site& s, size_t input, std::string_view count_attribute) {
  const Expr x = s[input];
  if (x.rank() == 4) return x;
  const int64_t heads = s.attributes.integer(count_attribute);
  return x.split(2, {heads, floor_div(x.dim(2), heads)}).swap_axes(1, 2);
}

// ONNX Runtime does not broadcast a mask's last axes, ignores one of bools that hides a whole row,
// has its own order of mask and cap, and raises on an empty operand.
bool is_awkward_attention(const Site& s) {
  if (s.may_be_empty(s[0].shape()) || s.may_be_empty(s[1].shape())) return true;
  if (!s.has(3)) return false;
  const int64_t axis = s[0].rank() - 2;
  const Shape scores{s[0].dim(axis), s[1].dim(axis) + (s.has(4) ? s[4].dim(2) : 0)};
  return s[3].dtype() != s[0].dtype() || s[3].rank() != 4 || last_sizes(s[3], 2) != scores ||
         s.attributes.has("softcap") || s.node.outputs().size() > 3;
}

Values attention(const Site& s) {
  const Expr query = with_heads(s, 0, "q_num_heads");
  Expr key = with_heads(s, 1, "kv_num_heads");
  Expr value = with_heads(s, 2, "kv_num_heads");
  if (s.has(4)) key = join({s[4], key}, 2);
  if (s.has(5)) value = join({s[5], value}, 2);
  const auto product_by_head = [&](const Expr& rows, const Expr& x) {
    if (x.dim(1) == query.dim(1)) return matmul(rows, x);
    // The heads of a group take turns as rows, so that x is not copied.
    const Dim turns = floor_div(rows.dim(1), x.dim(1)) * rows.dim(2);
    return matmul(rows.reshape({rows.dim(0), x.dim(1), turns, rows.dim(3)}), x)
        .reshape({rows.dim(0), rows.dim(1), rows.dim(2), x.dim(3)});
  };
  const Expr scaled = s.attributes.has("scale") ? query * s.attributes.real("scale")
                                                : query / sqrt(query.like(query.dim(3)));
  Expr scores = product_by_head(scaled, key.transposed());
  Values stages{scores};
  if (const double cap = s.attributes.real("softcap", 0); cap > 0)
    scores = tanh(scores / cap) * cap;
  stages.push_back(scores);
  if (s.has(3))
    scores = s[3].dtype() == DType::Bool ? where(s[3], scores, -kInfinity) : scores + s[3];
  if (s.flag("is_causal")) {
    const Expr now = s.counting(query.dim(2)).unsqueeze({1}) + (s.has(4) ? s[4].dim(2) : 0);
    scores = where(s.counting(key.dim(2)) > now, -kInfinity, scores);
  }
  stages.insert(stages.end(), {scores, scores.apply("Softmax")});
  Expr y = product_by_head(scores.apply("Softmax"), value);
  if (s[0].rank() == 3) y = y.swap_axes(1, 2).reshape(s.node.output().shape());
  return {y, key, value, stages.at(s.attributes.integer("qk_matmul_output_mode", 0))};
}

Values rotary_embedding(const Site& s) {
  const Expr x = with_heads(s, 0, "num_heads");
  const auto angles = [&](size_t input) {
    return (s.has(3) ? s[input].gather(0, s[3]) : s[input]).unsqueeze({1});
  };
  const int64_t given = s.attributes.integer("rotary_embedding_dim", 0);
  const Dim width = given > 0 ? given : x.dim(3);
  const Dim half = floor_div(width, 2);
  const int64_t axis = s.flag("interleaved") ? 4 : 3;
  const Expr pairs = x.slice(3, 0, width).split(3, axis == 4 ? Shape{half, 2} : Shape{2, half});
  const Expr a = pairs.select(axis, 0);
  const Expr b = pairs.select(axis, 1);
  Expr y = x.with(stack(s.g, {a * angles(1) - b * angles(2), a * angles(2) + b * angles(1)}, axis))
               .merged(3, 4);
  if (width != x.dim(3)) y = join({y, x.slice(3, width)}, 3);
  return {s[0].rank() == 4 ? y : y.swap_axes(1, 2).reshape(s[0].shape())};
}

}  // namespace

void add_layers(Compositions& all) {
  all["Attention"] = {attention, is_awkward_attention};
  all["RotaryEmbedding"] = {rotary_embedding};
  all["BatchNormalization"] = {batch_normalization, has_mixed_types};
  all["GroupNormalization"] = all["InstanceNormalization"] = {group_normalization};
  all["LayerNormalization"] = {layer_normalization};
  all["RMSNormalization"] = {rms_normalization};
}

}  // namespace symport::legal
