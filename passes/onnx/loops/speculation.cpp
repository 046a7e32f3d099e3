#include "passes/onnx/loops/speculation.h"

#include <algorithm>
#include <unordered_map>

#include "ir/shape_rules/rules.h"
#include "ir/sizes.h"
#include "passes/onnx/simplify/match.h"

namespace symport::loops {
namespace {

using simplify::literal_integers;
using Proof = bool (*)(const Node& node);

bool is_positive(const Dim& size) { return provably_less(0, size); }

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](const Dim& a, const Dim& b) { return a == 1 || a == b; });
}

bool always(const Node&) { return true; }

bool operands_broadcast(const Node& node) {
  return std::ranges::all_of(node.inputs(), [&](Value input) {
    return !input || broadcasts_to(input.shape(), node.output().shape());
  });
}

bool divides(const Node& node) {
  const Value divisor = node.input(1);
  const bool is_safe = is_floating(divisor.dtype()) ||
                       (divisor.as_dims() && std::ranges::all_of(*divisor.as_dims(), is_positive));
  return is_safe && operands_broadcast(node);
}

// The sizes that this input holds, if none of them can be negative.
const Shape* sizes_in(const Node& node, size_t input) {
  const std::optional<Shape>& sizes = node.input(input).as_dims();
  return sizes && std::ranges::all_of(*sizes, provably_nonnegative) ? &*sizes : nullptr;
}

bool fills(const Node& node) { return sizes_in(node, 0); }

bool expands(const Node& node) {
  const Shape* target = sizes_in(node, 1);
  const Shape& result = node.output().shape();
  return target && broadcasts_to(*target, result) && broadcasts_to(node.input(0).shape(), result);
}

bool reshapes(const Node& node) {
  const Shape* target = sizes_in(node, 1);
  if (target && node.attributes.integer("allowzero", 0) != 0) {
    return product(*target) == product(node.input(0).shape());
  }
  // A 0 copies a size, and a -1 needs the others to be positive.
  const std::optional<Ints> written = literal_integers(node.input(1));
  if (!written || product(node.output().shape()) != product(node.input(0).shape())) return false;
  if (std::ranges::count(*written, -1) == 0) return true;
  for (int64_t axis = 0; axis < std::ssize(*written); ++axis) {
    if ((*written)[axis] != -1 && !is_positive(node.output().dim(axis))) return false;
  }
  return true;
}

bool squeezes(const Node& node) {
  if (!node.input(1)) return constant_sizes(node.input(0).shape()).has_value();
  const std::optional<Ints> axes = literal_integers(node.input(1));
  return axes && std::ranges::all_of(*axes, [&](int64_t k) { return node.input(0).dim(k) == 1; });
}

// Beyond the data, these take only axes and the like, which the shape rule has seen.
bool has_literal_options(const Node& node) {
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                     [](Value option) { return !option || simplify::literal(option); });
}

bool slices(const Node& node) {
  const auto is_literal = [&](size_t k) {
    return !node.input(k) || literal_integers(node.input(k));
  };
  return is_literal(3) && is_literal(4);
}

bool splits(const Node& node) {
  const Shape* sizes = node.input(1) ? sizes_in(node, 1) : nullptr;
  const Dim& whole = node.input(0).dim(node.axis("axis", 0));
  return sizes ? total_size(*sizes) == whole : !node.input(1) && whole.is_constant();
}

bool joins(const Node& node) {
  const int64_t axis = node.axis("axis", 0);
  return std::ranges::all_of(node.inputs(), [&](Value part) {
    Shape shape = part.shape();
    shape[axis] = node.output().dim(axis);
    return shape == node.output().shape();
  });
}

bool gathers(const Node& node) {
  const Dim& size = node.input(0).dim(node.axis("axis", 0));
  const std::optional<Ints> fixed = literal_integers(node.input(1));
  const std::optional<Shape> indices = fixed ? to_shape(*fixed) : node.input(1).as_dims();
  return indices && std::ranges::all_of(*indices, [&](const Dim& index) {
           return provably_less_equal(-size, index) && provably_less(index, size);
         });
}

bool counts(const Node& node) { return simplify::uniform_literal(node.input(2)).value_or(0) != 0; }

// ONNX Runtime does not broadcast an empty batch.
bool multiplies(const Node& node) {
  const Shape& a = node.input(0).shape();
  const Shape& b = node.input(1).shape();
  if (b.size() < 2 || a.back() != b[b.size() - 2]) return false;
  return b.size() == 2 || (a.size() == b.size() && std::equal(b.begin(), b.end() - 2, a.begin()));
}

bool multiplies_and_adds(const Node& node) {
  const Dim& left = node.input(0).dim(node.attributes.integer("transA", 0) != 0 ? 0 : 1);
  const Dim& right = node.input(1).dim(node.attributes.integer("transB", 0) != 0 ? 1 : 0);
  return left == right &&
         (!node.input(2) || broadcasts_to(node.input(2).shape(), node.output().shape()));
}

// The largest of no elements is an error in some runtimes.
bool reduces_something(const Node& node) {
  const Value x = node.input(0);
  const Ints axes = literal_integers(node.input(1)).value_or(Ints());
  if (axes.empty()) return !node.input(1) && std::ranges::all_of(x.shape(), is_positive);
  return std::ranges::all_of(axes, [&](int64_t axis) { return is_positive(x.dim(axis)); });
}

bool averages(const Node& node) {
  return is_floating(node.output().dtype()) ? has_literal_options(node) : reduces_something(node);
}

bool normalizes(const Node& node) {
  const Shape& shape = node.input(0).shape();
  const Shape tail(shape.begin() + node.axis("axis", -1), shape.end());
  return std::ranges::all_of(tail, is_positive) &&
         std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                     [&](Value weight) { return !weight || weight.shape() == tail; });
}

const std::unordered_map<std::string, Proof>& proofs() {
  static const auto table = [] {
    std::unordered_map<std::string, Proof> all;
    const auto add = [&](std::initializer_list<const char*> ops, Proof proof) {
      for (const char* op : ops) all[op] = proof;
    };
    add(simplify::kUnaryOps, always);
    add({"Flatten", "Identity", "IsInf", "IsNaN", "LogSoftmax", "Round", "Shape", "Sign", "Size",
         "Softmax", "Transpose", "Trilu"},
        always);
    add(simplify::kBroadcastingOps, operands_broadcast);
    add({"Clip"}, operands_broadcast);
    add({"Div", "Mod"}, divides);
    add({"ConstantOfShape"}, fills);
    add({"Expand"}, expands);
    add({"Reshape"}, reshapes);
    add({"Squeeze"}, squeezes);
    add({"CumSum", "ReduceL1", "ReduceL2", "ReduceSum", "Tile", "Unsqueeze"}, has_literal_options);
    add({"ReduceMax", "ReduceMin"}, reduces_something);
    add({"ReduceMean"}, averages);
    add({"Slice"}, slices);
    add({"Split"}, splits);
    add({"Concat"}, joins);
    add({"Gather"}, gathers);
    add({"Range"}, counts);
    add({"MatMul"}, multiplies);
    add({"Gemm"}, multiplies_and_adds);
    add({"LayerNormalization", "RMSNormalization"}, normalizes);
    return all;
  }();
  return table;
}

// A type may also hold what a symbolic declared, which is true only where the node is reached.
bool has_inferred_types(const Node& node) {
  const ShapeRule* rule = standard_shape_rules().find(node.op());
  if (!rule) return false;
  const Types types = (*rule)(node, node.graph().model().dims);
  return std::ranges::all_of(node.outputs(), [&](Value output) {
    return output.output_index() < types.size() && output.type() == types[output.output_index()];
  });
}

}  // namespace

bool may_speculate(const Node& node) {
  const auto proof = proofs().find(node.op());
  if (proof == proofs().end() || !simplify::is_typed(node)) return false;
  try {
    return has_inferred_types(node) && proof->second(node);
  } catch (const ExportError&) {
    return false;  // the node does not fit its inputs, and raises wherever it is reached
  }
}

}  // namespace symport::loops
