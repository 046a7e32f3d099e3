#include "passes/onnx/simplify/constant_folder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/contents.h"
#include "kernels/evaluate.h"
#include "passes/onnx/simplify/match.h"

namespace symport::simplify {
namespace {

// How many elements one fold may add to the file: enough for a table of positions.
constexpr size_t kMostGrowth = size_t{1} << 16U;
// The same for a node that only repeats what it is given, which a runtime does for next to nothing.
constexpr size_t kMostRepeated = size_t{1} << 12U;
// In bytes. A larger result that cannot be a recipe is not worth holding in memory.
constexpr size_t kMostHeld = size_t{1} << 20U;
// In bytes. A result this small costs less than the node that would compute it.
constexpr size_t kNegligible = 32;
// Bounds the cost of looking at a constant's users, and of reading a recipe.
constexpr size_t kMostUsers = 16;
constexpr int kMostSteps = 32;

bool repeats(const Node& node) {
  return node.is("ConstantOfShape") || node.is("Expand") || node.is("Tile") || node.is("Range") ||
         node.is("EyeLike");
}

// A recipe is first computed when it is too late to keep the node, so it must not fail.
bool may_be_recipe(const Node& node) {
  constexpr std::array kSafe{"Abs",     "Add",       "Cast",      "Concat", "Div",  "Exp",
                             "Flatten", "Gather",    "Gemm",      "MatMul", "Mul",  "Neg",
                             "Pad",     "Reshape",   "Slice",     "Split",  "Sqrt", "Squeeze",
                             "Sub",     "Transpose", "Unsqueeze", "Where"};
  // A branch that the example did not take may hold an index out of range.
  if (&node.graph() != &node.graph().model().graph() && node.is("Gather")) return false;
  if (node.is("Div") && !is_floating(node.output().dtype())) return false;
  return std::ranges::count(kSafe, node.op()) > 0;
}

// Nothing if an output's size depends on data.
std::optional<size_t> output_bytes(const Node& node) {
  size_t bytes = 0;
  for (const Value output : node.outputs()) {
    const std::optional<Ints> sizes = constant_sizes(output.shape());
    if (!sizes) return std::nullopt;
    bytes += Tensor(output.dtype(), *sizes, nullptr).byte_size();
  }
  return bytes;
}

size_t input_bytes(const Node& node) {
  size_t bytes = 0;
  for (const Value input : node.inputs()) bytes += input ? input.constant()->byte_size() : 0;
  return bytes;
}

// What comes of a weight is a weight. It takes the name of the largest one, if that goes away.
std::string name_for(const Node& node) {
  // A decision is a literal, so that rules act on it.
  if (node.output().dtype() == DType::Bool && product(node.output().shape()) == 1) return {};
  Value weight;
  for (const Value input : node.inputs()) {
    if (!input || input.name().empty()) continue;
    if (!weight || input.constant()->count() > weight.constant()->count()) weight = input;
  }
  if (!weight) return {};
  // One suffix is enough, however long the chain.
  if (weight.uses().size() == 1 || weight.name().find('/') != std::string::npos) {
    return weight.name();
  }
  return weight.name() + "/" + node.op();
}

bool fold_sizes(Rewriter& g, Node& node) {
  const std::optional<Shape> contents = known_contents(node);
  const std::optional<Ints> numbers = contents ? constant_sizes(*contents) : std::nullopt;
  return numbers &&
         g.replace(node, node.is("Size") ? g.integer(numbers->front()) : g.integers(*numbers));
}

}  // namespace

bool ConstantFolder::is_candidate(const Node& node) const {
  const auto is_fixed = [&](Value input) {
    return !input || (input.constant() && (fold_weights_ || input.name().empty()));
  };
  // Runtimes find quantised layers by these two.
  return std::ranges::all_of(node.inputs(), is_fixed) && !node.is("QuantizeLinear") &&
         !node.is("DequantizeLinear") && !is_pinned(node) && !is_random(node) &&
         node.subgraphs().empty() && is_typed(node);
}

// Whether every user folds, and into no more than the constant itself, as the parts of a weight do.
bool ConstantFolder::is_released_by_folding(Value input) const {
  if (input.uses().size() == 1) return true;
  if (input.uses().size() > kMostUsers) return false;
  std::unordered_set<const Node*> users;
  size_t bytes = 0;
  for (const Use& use : input.uses()) {
    if (!users.insert(use.node).second) continue;
    if (is_wide(*use.node) || !is_candidate(*use.node) || !output_bytes(*use.node)) return false;
    bytes += *output_bytes(*use.node);
  }
  return users.size() == 1 || bytes <= input.constant()->byte_size();
}

bool ConstantFolder::is_worth_storing(const Node& node, size_t bytes) const {
  if (bytes <= kNegligible) return true;
  size_t released = 0;
  std::unordered_set<Value> seen;
  for (const Value input : node.inputs()) {
    if (!input || !seen.insert(input).second) continue;
    const size_t size = input.constant()->byte_size();
    if (is_released_by_folding(input)) {
      released += size;
    } else if (!input.name().empty() && size > kNegligible && size < 2 * bytes &&
               bytes <= 2 * size) {
      return false;  // a second copy of a weight that stays, such as a tied one
    }
  }
  const size_t growth = repeats(node) ? kMostRepeated : kMostGrowth;
  return bytes <= released + growth * size_of(node.output().dtype());
}

int ConstantFolder::steps_to_compute(const Node& node) const {
  int steps = 1;
  for (const Value input : node.inputs()) steps += is_recipe(input) ? steps_.at(input) : 0;
  return steps;
}

bool ConstantFolder::fold(Rewriter& g, Node& node) {
  if (node.is("Constant") && node.attributes.has("value")) {
    return g.replace(node, g.constant(node.attributes.tensor("value")));
  }
  if ((node.is("Shape") || node.is("Size")) && is_typed(node)) return fold_sizes(g, node);
  if (!is_candidate(node)) return false;
  const std::optional<size_t> bytes = output_bytes(node);
  if (bytes && !is_worth_storing(node, *bytes)) return false;
  // A size that depends on data shows only when the node has run, which must then be cheap.
  if (!bytes && (repeats(node) || input_bytes(node) > kMostHeld)) return false;
  const int steps = steps_to_compute(node);
  const bool is_lazy = bytes > kLargestStored && may_be_recipe(node) && steps <= kMostSteps;
  std::optional<std::vector<Tensor>> tensors;
  if (is_lazy) {
    tensors = derive(node);
  } else if (bytes.value_or(0) <= kMostHeld) {
    tensors = evaluate_constants(node);
  }
  if (!tensors || tensors->size() < node.outputs().size()) return false;
  if (!bytes && std::cmp_greater(tensors->front().count(), kMostGrowth)) return false;

  const std::string name = name_for(node);
  Values results;
  for (Tensor& tensor : *tensors) {
    results.push_back(g.model().constant(std::move(tensor), name));
    if (is_lazy) steps_[results.back()] = steps;
  }
  return g.replace(node, results);
}

}  // namespace symport::simplify
