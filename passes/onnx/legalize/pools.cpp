#include <algorithm>

#include "passes/onnx/legalize/compositions.h"
#include "passes/onnx/legalize/window.h"

namespace symport::legal {
namespace {

// Before opset 22, ONNX's shape inference keeps a last window that starts in the padding. Before
// opset 19, ONNX Runtime's average counts what ceil_mode adds after the padding.
bool misreads_ceil_mode(const Site& s) { return s.opset < 22 && s.flag("ceil_mode"); }

// More padding at the end gives the same windows as rounding up.
Values pool_rounding_down(const Site& s) {
  if (has_implied_pads(s)) return {};
  Window w(s);
  if (w.dilations != Ints(w.rank, 1)) return {};
  Expr x = s[0];
  for (int64_t i = 0; i < w.rank; ++i) {
    const int64_t before = w.pads[i];
    const int64_t after = w.pads[w.rank + i];
    w.pads[w.rank + i] =
        std::min(after + w.strides[i], s.attributes.integers("kernel_shape")[i]) - 1;
    if (!s.flag("count_include_pad")) continue;
    x = x.padded(2 + i, before, after);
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
  const auto after = w.pads.begin() + w.rank;
  const Value fill = s[0].like(s.node.is("MaxPool") ? lowest_of(s[0].dtype()) : 0);
  const Value x = s[0].padded_last({w.pads.begin(), after}, {after, w.pads.end()}, fill);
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
  const Ints space = axes_between(2, s[0].rank());
  return {s.node.is("GlobalMaxPool") ? s[0].amax(space, true) : s[0].mean(space, true)};
}

}  // namespace

void add_pools(Compositions& all) {
  all["AveragePool"] = all["MaxPool"] = {pool, is_awkward_pool};
  all["GlobalAveragePool"] = all["GlobalMaxPool"] = {global_pool};
}

}  // namespace symport::legal
