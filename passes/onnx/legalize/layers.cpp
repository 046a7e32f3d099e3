// Normalizations, attention, convolutions and pools.
#include <algorithm>
#include <cmath>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

Ints axes_from(int64_t first, Value x) {
  Ints axes = all_axes(x.rank());
  axes.erase(axes.begin(), axes.begin() + first);
  return axes;
}

struct Moments {
  Formula mean, centered, variance;
};

// In the form that runtimes recognise and fuse again.
Moments moments(const Formula& x, const Ints& axes) {
  const Formula mean = x.reduced("ReduceMean", axes);
  const Formula centered = x - mean;
  return {mean, centered, centered("Pow", 2).reduced("ReduceMean", axes)};
}

Formula deviation(const Site& s, const Formula& variance) {
  return (variance + s.attributes.real("epsilon", 1e-5))("Sqrt");
}

Formula per_channel(const Site& s, size_t input) { return along_axis(s[input], 1, s[0].rank()); }

Values layer_normalization(const Site& s) {
  const auto [mean, centered, variance] = moments(s[0], axes_from(s.node.axis("axis", -1), s[0]));
  const Formula scaled = centered / deviation(s, variance) * s[1];
  Values results{s.has(2) ? scaled + s[2] : scaled, mean, deviation(s, variance)("Reciprocal")};
  results.resize(s.node.outputs().size());
  for (size_t i = 1; i < results.size(); ++i)
    results[i] = cast(s.g, results[i], s.node.output(i).dtype());
  return results;
}

Values rms_normalization(const Site& s) {
  const Formula square =
      s[0]("Pow", 2).reduced("ReduceMean", axes_from(s.node.axis("axis", -1), s[0]));
  return {(s[0] / deviation(s, square)).to(s[1].dtype()) * s[1]};
}

Values group_normalization(const Site& s) {
  const Shape& shape = s[0].shape();
  const Dim groups =
      s.node.is("GroupNormalization") ? s.attributes.integer("num_groups") : shape[1];
  const Dim members = floor_div(shape[1], groups) * product(Shape(shape.begin() + 2, shape.end()));
  const Moments m = moments(s[0].reshaped({shape[0], groups, members}), {2});
  return {(m.centered / deviation(s, m.variance)).reshaped(shape) * per_channel(s, 1) +
          per_channel(s, 2)};
}

Values batch_normalization(const Site& s) {
  const DType dtype = s[0].dtype();
  const Formula x = size_of(dtype) == 2 ? s[0].to(DType::Float32) : s[0];
  const auto normalized = [&](Value mean, Value variance) {
    const Values inputs{x, x.like(s[1]), x.like(s[2]), x.like(mean), x.like(variance)};
    return cast(s.g, s.g.op(s.node.op(), inputs, s.without({"training_mode"})), dtype);
  };
  if (!s.flag("training_mode")) return {normalized(s[3], s[4])};
  Ints axes = axes_from(2, x);
  axes.insert(axes.begin(), 0);
  const Moments m = moments(x, axes);
  const Formula mean = m.mean.reshaped({x.dim(1)});
  const Formula variance = m.variance.reshaped({x.dim(1)});
  const double momentum = s.attributes.real("momentum", 0.9);
  return {normalized(mean, variance), s[3] * momentum + mean * (1 - momentum),
          s[4] * momentum + variance * (1 - momentum)};
}

// ONNX Runtime runs it in one element type only.
bool has_mixed_types(const Site& s) {
  return std::ranges::any_of(s.node.inputs(), [&](Value v) { return v.dtype() != s[0].dtype(); });
}

Formula with_heads(const Site& s, size_t input, std::string_view count_attribute) {
  const Formula x = s[input];
  if (x.rank() == 4) return x;
  const int64_t heads = s.attributes.integer(count_attribute);
  return x.with(
      swap_axes(s.g, x.reshaped({x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}), 1, 2));
}

Values attention(const Site& s) {
  const Formula query = with_heads(s, 0, "q_num_heads");
  Formula key = with_heads(s, 1, "kv_num_heads");
  Formula value = with_heads(s, 2, "kv_num_heads");
  if (s.has(4)) key = key.with(concat(s.g, {s[4], key}, 2));
  if (s.has(5)) value = value.with(concat(s.g, {s[5], value}, 2));
  const auto for_each_head = [&](const Formula& x) {
    if (x.dim(1) == query.dim(1)) return x;
    return x.gathered(1, s.counting(query.dim(1)) / floor_div(query.dim(1), x.dim(1)));
  };
  const Formula scaled = s.attributes.has("scale") ? query * s.attributes.real("scale")
                                                   : query / query.like(query.dim(3))("Sqrt");
  Formula scores = scaled("MatMul", swap_axes(s.g, for_each_head(key), 2, 3));
  Values stages{scores};
  if (const double cap = s.attributes.real("softcap", 0); cap > 0)
    scores = (scores / cap)("Tanh") * cap;
  stages.push_back(scores);
  if (s.has(3))
    scores = s[3].dtype() == DType::Bool ? s[3].choose(scores, -INFINITY) : scores + s[3];
  if (s.flag("is_causal")) {
    const Formula now = s.counting(query.dim(2)).unsqueezed({1}) + (s.has(4) ? s[4].dim(2) : 0);
    scores = (s.counting(key.dim(2)) > now).choose(scores.like(-INFINITY), scores);
  }
  stages.insert(stages.end(), {scores, scores("Softmax")});
  Value y = scores("Softmax")("MatMul", for_each_head(value));
  if (s[0].rank() == 3) y = reshape(s.g, swap_axes(s.g, y, 1, 2), s.node.output().shape());
  return {y, key, value, stages.at(s.attributes.integer("qk_matmul_output_mode", 0))};
}

struct Window {
  explicit Window(const Site& s)
      : rank(s[0].rank() - 2),
        strides(s.attributes.integers("strides", Ints(rank, 1))),
        dilations(s.attributes.integers("dilations", Ints(rank, 1))),
        pads(s.attributes.integers("pads", Ints(2 * rank, 0))),
        groups(s.attributes.integer("group", 1)) {}

  int64_t rank;
  Ints strides, dilations, pads;
  int64_t groups;
};

bool has_implied_pads(const Site& s) {
  return s.attributes.text("auto_pad", "").starts_with("SAME") || s.attributes.has("output_shape");
}

// Gathers every window, and multiplies by the weights as a matrix.
Values convolution(const Site& s) {
  if (has_implied_pads(s)) return {};
  const Window w(s);
  const Shape& result = s.node.output().shape();
  Formula x = s[0];
  Ints order{0, 1};
  for (int64_t axis = w.rank - 1; axis >= 0; --axis) {
    const Formula taps = (s.counting(s[1].dim(2 + axis)) * Dim(w.dilations[axis])).unsqueezed({1}) +
                         s.counting(result[2 + axis]) * Dim(w.strides[axis]);
    x = padded(x, 2 + axis, w.pads[axis], w.pads[w.rank + axis]).gathered(2 + axis, taps);
  }
  for (int64_t i = 0; i < 2 * w.rank; ++i) order.push_back(2 + 2 * (i % w.rank) + i / w.rank);
  const Dim depth = product(Shape(s[1].shape().begin() + 1, s[1].shape().end()));
  const Dim places = product(Shape(result.begin() + 2, result.end()));
  const Value columns =
      reshape(s.g, transpose(s.g, x, order), {result[0], w.groups, depth, places});
  const Formula weights = s[1].reshaped({w.groups, floor_div(result[1], w.groups), depth});
  const Formula y = weights("MatMul", columns).reshaped(result);
  return {s.has(2) ? y + per_channel(s, 2) : y};
}

// ONNX Runtime works the input's size out from the output's, which these would enlarge.
bool pads_by_a_stride(const Site& s) {
  const Window w(s);
  const Ints extra = s.attributes.integers("output_padding", Ints(w.rank, 0));
  return !std::ranges::equal(extra, w.strides, std::less());
}

// A convolution, with the kernel reversed, of the input with zeros between its elements.
Values transposed_convolution(const Site& s) {
  if (has_implied_pads(s)) return {};
  const Window w(s);
  const Ints extra = s.attributes.integers("output_padding", Ints(w.rank, 0));
  Formula x = s[0];
  Formula kernel = s[1];
  for (int64_t i = 0; i < w.rank; ++i) {
    const int64_t axis = 2 + i;
    const int64_t gap = w.strides[i] - 1;
    const Dim margin = (kernel.dim(axis) - 1) * w.dilations[i];
    Shape spread = x.shape();
    spread[axis] = spread[axis] * w.strides[i];
    x = padded(x.unsqueezed({axis + 1}), axis + 1, 0, gap).reshaped(spread);
    x = padded(x, axis, margin, margin + extra[i]);
    x = x.with(slice(s.g, x, axis, w.pads[i], x.dim(axis) - gap - w.pads[w.rank + i]));
    kernel = flipped(kernel, axis);
  }
  Shape shape = kernel.shape();
  const Dim inputs = floor_div(shape[0], w.groups);
  const Dim taps = product(Shape(shape.begin() + 2, shape.end()));
  const Value swapped = swap_axes(s.g, kernel.reshaped({w.groups, inputs, shape[1], taps}), 1, 2);
  shape[0] = shape[1] * w.groups;
  shape[1] = inputs;
  return {s.g.op("Conv", {x, reshape(s.g, swapped, shape), s[2]},
                 {{"dilations", w.dilations}, {"group", w.groups}})};
}

// Before opset 22, ONNX's shape inference keeps a last window that starts in the padding. Before
// opset 19, ONNX Runtime's average counts what ceil_mode adds after the padding.
bool misreads_ceil_mode(const Site& s) { return s.opset < 22 && s.flag("ceil_mode"); }

// More padding at the end gives the same windows as rounding up.
Values pool_rounding_down(const Site& s) {
  if (has_implied_pads(s)) return {};
  Window w(s);
  if (w.dilations != Ints(w.rank, 1)) return {};
  Formula x = s[0];
  for (int64_t i = 0; i < w.rank; ++i) {
    const int64_t before = w.pads[i];
    const int64_t after = w.pads[w.rank + i];
    w.pads[w.rank + i] =
        std::min(after + w.strides[i], s.attributes.integers("kernel_shape")[i]) - 1;
    if (!s.flag("count_include_pad")) continue;
    x = padded(x, 2 + i, before, after);
    w.pads[i] = 0;
    w.pads[w.rank + i] -= after;
  }
  Attributes attributes = s.without({"auto_pad", "ceil_mode", "count_include_pad"});
  attributes.set({"pads", w.pads});
  return s.again({x}, attributes);
}

// Also through the nodes that ONNX Runtime removes or looks past before it fuses.
bool may_be_zero_padded(Value x) {
  const Node* node = x.producer();
  if (!node) return false;
  if (node->is("Pad")) {
    const Tensor* fill = node->input(2) ? node->input(2).constant() : nullptr;
    return node->attributes.text("mode", "constant") == "constant" &&
           (!fill || fill->reals().at(0) == 0);
  }
  if (node->is("If")) {
    return std::ranges::any_of(node->subgraphs(), [&](const Graph* side) {
      return may_be_zero_padded(side->outputs().at(x.output_index()));
    });
  }
  const auto is_number = [&](size_t input, double number) {
    const Tensor* operand = node->input(input).constant();
    return operand && operand->count() == 1 && operand->reals()[0] == number;
  };
  const bool is_sum = node->is("Add") || node->is("Sub");
  if (is_sum || node->is("Mul") || node->is("Div")) {
    const double neutral = is_sum ? 0 : 1;
    return (is_number(1, neutral) && may_be_zero_padded(node->input(0))) ||
           (is_number(0, neutral) && may_be_zero_padded(node->input(1)));
  }
  static const Strings kPassing{"Cast", "Dropout", "Expand", "Identity", "Slice", "Transpose"};
  return std::ranges::count(kPassing, node->op()) > 0 && may_be_zero_padded(node->input(0));
}

// ONNX Runtime adds a Pad's zeros to the pool's own padding. A maximum then ignores them, and
// either pool refuses padding as wide as its window. It leaves a pool with `auto_pad` alone.
bool swallows_padding(const Site& s) {
  if (s.node.outputs().size() > 1 || s.attributes.text("auto_pad", "NOTSET") != "NOTSET") {
    return false;
  }
  const Ints pads = s.attributes.integers("pads", {});
  const bool has_uncounted_pads =
      s.node.is("AveragePool") && !s.flag("count_include_pad") && pads != Ints(pads.size(), 0);
  return !has_uncounted_pads && may_be_zero_padded(s[0]);
}

Values pool_without_pads(const Site& s) {
  const Window w(s);
  const DType dtype = s[0].dtype();
  const double lowest = is_floating(dtype) ? -INFINITY : dtype == DType::Int8 ? INT8_MIN : 0;
  Value x = s[0];
  if (w.pads != Ints(2 * w.rank, 0)) {
    Ints pads = w.pads;
    for (const int64_t place : {w.rank, int64_t{0}}) pads.insert(pads.begin() + place, 2, 0);
    x = s.g.op("Pad", {x, s.g.integers(pads), s.number(s.node.is("MaxPool") ? lowest : 0)});
  }
  Attributes attributes = s.without({"pads"});
  attributes.set({"auto_pad", std::string("VALID")});
  return s.again({x}, attributes);
}

bool is_awkward_pool(const Site& s) { return misreads_ceil_mode(s) || swallows_padding(s); }

Values pool(const Site& s) {
  if (!is_awkward_pool(s)) return {};
  return s.flag("ceil_mode") ? pool_rounding_down(s) : pool_without_pads(s);
}

Values global_pool(const Site& s) {
  return {
      s[0].reduced(s.node.is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean", axes_from(2, s[0]))};
}

}  // namespace

void add_layers(Compositions& all) {
  // ONNX Runtime does not broadcast the mask, and ignores one that hides a whole row.
  all["Attention"] = {attention, [](const Site& s) { return s.has(3); }};
  all["AveragePool"] = all["MaxPool"] = {pool, is_awkward_pool};
  all["BatchNormalization"] = {batch_normalization, has_mixed_types};
  all["Conv"] = {convolution};
  all["ConvTranspose"] = {transposed_convolution, pads_by_a_stride};
  all["GlobalAveragePool"] = all["GlobalMaxPool"] = {global_pool};
  all["GroupNormalization"] = all["InstanceNormalization"] = {group_normalization};
  all["LayerNormalization"] = {layer_normalization};
  all["RMSNormalization"] = {rms_normalization};
}

}  // namespace symport::legal
