#include "passes/onnx/targets/detours.h"
#include "ir/custom_format.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace symport::legal {
namespace {

constexpr size_t kMostObjectionsShown = 20;

// A recurrent node without sequence_lens. Each direction runs forward over sequences that start at
// step 0, and its results are read where each ends.
class WithoutLengths {
 public:
  explicit WithoutLengths(const Site& s)
      : s_(s),
        steps_(s.counting(s[0].dim(0)).unsqueeze({1, 2})),
        lengths_(s[4].to(DType::Int64).unsqueeze({0, 2})),
        is_running_(steps_ < lengths_) {}

  Values run() const {
    const std::string way = s_.attributes.text("direction", "forward");
    Values results = direction(0, way == "reverse");
    if (way != "bidirectional") return results;
    const Values backward = direction(1, true);
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = concat(s_.g, {results[i], backward[i]}, -3);
    return results;
  }

 private:
  // Beyond this, a sigmoid is 0 or 1.
  static constexpr double kSaturating = 1e4;

  Expr at_steps(const Expr& x, const Expr& steps) const {
    const Value places = s_.g.op("Expand", {steps, s_.g.dims({1, 1, x.dim(2)})});
    return x.take_along(0, places);
  }

  Expr reversed(const Expr& x) const {
    return at_steps(x, where(is_running_, lengths_ - 1 - steps_, steps_));
  }

  Values direction(int64_t index, bool is_reversed) const {
    Values inputs = s_.node.inputs();
    inputs[4] = {};
    for (Value& input : std::span(inputs).subspan(1)) {
      if (input) input = slice(s_.g, input, 0, index, index + 1);
    }
    Expr x = where(is_running_, is_reversed ? reversed(s_[0]) : s_[0], 0);
    // An LSTM shows its cell only at the end. One more feature shuts the input gate and opens the
    // forget gate on the padding, so that the cell stays as it was.
    if (s_.node.is("LSTM") && s_.node.outputs().size() > 2) {
      const int64_t size = s_.attributes.integer("hidden_size");
      Reals column(4 * size);
      std::fill_n(column.begin(), size, -kSaturating);
      std::fill_n(column.begin() + 2 * size, size, kSaturating);
      const Tensor weights = Tensor::from_reals(x.dtype(), {1, 4 * size, 1}, column);
      inputs[1] = concat(s_.g, {inputs[1], s_.g.constant(weights)}, 2);
      x = join({x, x.like(!is_running_)}, 2);
    }
    inputs[0] = x;
    Attributes attributes = s_.without({"direction"});
    if (attributes.has("activations")) {
      const Strings all = attributes.texts("activations");
      const int64_t count = std::ssize(all) / s_[1].dim(0).constant_term();
      attributes.set(
          {"activations", Strings(all.begin() + index * count, all.begin() + (index + 1) * count)});
    }
    Values results = s_.again(inputs, attributes);
    const Expr y = x.with(results[0]).squeeze({1});
    results[0] = where(is_running_, is_reversed ? reversed(y) : y, 0).unsqueeze({1});
    if (results.size() > 1) results[1] = at_steps(y, lengths_ - 1);
    return results;
  }

  const Site& s_;
  Expr steps_, lengths_, is_running_;  // each broadcasts against [time, batch, features]
};

Values own_detour(const Site& s) {
  const Node& node = s.node;
  if (node.is("GRU") || node.is("LSTM") || node.is("RNN"))
    return s.has(4) && !s.has(7) ? WithoutLengths(s).run() : Values();
  if (node.is("IsNaN")) return {s[0] != s[0]};
  if (node.is("IsInf") && node.attributes.empty())
    return {abs(s[0]) > limits_of(s[0].dtype()).greatest};
  return {};
}

// The types that hold each of its values.
Values in_another_type(const Site& s, const Target& target) {
  using enum DType;
  const DType own = operand_type(s.node);
  if (is_floating(own) || size_of(own) > 2) return {};
  for (const DType carrier : {Int32, Float32}) {
    NodeFacts facts = NodeFacts::of(s.node);
    for (NodeFacts::Input& input : facts.inputs)
      input.dtype = input.dtype == own ? carrier : input.dtype;
    if (!s.node.is("Cast") && has_kernel(s.node, carrier, s.opset) &&
        target.objection(facts).empty())
      return computed_in(carrier, s);
  }
  return {};
}

}  // namespace

Values detour(const Site& site, const Target& target) {
  if (target.objection(NodeFacts::of(site.node)).empty()) return {};
  if (Values own = own_detour(site); !own.empty()) return own;
  if (Values other = in_another_type(site, target); !other.empty()) return other;
  const Composition* composition = find_composition(site.node.op());
  const Values composed = composition ? composition->compose(site) : Values();
  // One that mends something else gives such a node again.
  for (const Node* node = site.node.previous(); node && !composed.empty();
       node = node->previous()) {
    if (node->origin != site.node.origin) break;
    if (node->is(site.node.op()) && !target.objection(NodeFacts::of(*node)).empty()) return {};
  }
  return composed;
}

void hold_to_target(const Model& model) {
  const std::optional<Target> target = Target::of(model);
  // For ONNX Runtime, legalization has seen to it.
  if (!target || target->runtime() == Target::Runtime::OnnxRuntime) return;
  Strings lines;
  walk(model.graph(), [&](const Node& node) {
    if (node.attributes.has(custom_format::kWrittenAs)) return;
    const std::string objection = target->objection(NodeFacts::of(node));
    if (objection.empty() || lines.size() == kMostObjectionsShown) return;
    const std::string line = fmt::format("{} for which it {}", describe(node), objection);
    if (!std::ranges::count(lines, line)) lines.push_back(line);
  });
  if (lines.empty()) return;
  unsupported(
      "{} would not take the file, and symport has no other form for:\n  {}\nRewrite those lines "
      "with other operators, or leave that part out of the export.",
      target->title(), fmt::join(lines, "\n  "));
}

}  // namespace symport::legal
