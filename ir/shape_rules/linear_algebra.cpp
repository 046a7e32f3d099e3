// Matrix products, Einsum and Fourier transforms.
#include <algorithm>
#include <map>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

Shape matrix_product(const Node& node, Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0) reject(node, "an operand is a scalar");
  same_size(node, a.dim(-1), b.dim(b.rank() == 1 ? -1 : -2));
  const auto batch = [](Value x) {
    return part_of(x.shape(), 0, std::max(x.rank() - 2, int64_t{0}));
  };
  Shape shape = broadcast(batch(a), batch(b));
  if (a.rank() > 1) shape.push_back(a.dim(-2));
  if (b.rank() > 1) shape.push_back(b.dim(-1));
  return shape;
}

Types infer_mat_mul(const Node& node, DimTable&) {
  return {{common_dtype(node), matrix_product(node, node.input(0), node.input(1))}};
}

Types infer_mat_mul_integer(const Node& node, DimTable&) {
  return {{DType::Int32, matrix_product(node, node.input(0), node.input(1))}};
}

Types infer_quantized_mat_mul(const Node& node, DimTable&) {
  return {{node.input(7).dtype(), matrix_product(node, node.input(0), node.input(3))}};
}

Types infer_gemm(const Node& node, DimTable&) {
  Shape a = shape_of_rank(node, 0, 2);
  Shape b = shape_of_rank(node, 1, 2);
  if (node.attributes.integer("transA", 0) != 0) std::swap(a[0], a[1]);
  if (node.attributes.integer("transB", 0) != 0) std::swap(b[0], b[1]);
  same_size(node, a[1], b[0]);
  return {{common_dtype(node), {a[0], b[1]}}};
}

Types infer_det(const Node& node, DimTable&) {
  const Value x = node.input(0);
  same_size(node, x.dim(-1), x.dim(-2));
  return {{x.dtype(), part_of(x.shape(), 0, x.rank() - 2)}};
}

// Sorts before the letters, as its axes come first in an implicit output.
constexpr char kEllipsis = '.';

// The axes that each label of an Einsum stands for: one for a letter, any number for the ellipsis.
using Labels = std::map<char, Shape>;

void bind_labels(const Node& node, const std::string& term, Value operand, Labels& labels) {
  const int64_t dots = std::ranges::count(term, kEllipsis);
  const int64_t spare = operand.rank() - (std::ssize(term) - dots);
  if (spare < 0 || dots > 1 || (dots == 0 && spare > 0)) {
    reject(node, fmt::format("'{}' does not fit its operand", term));
  }
  int64_t axis = 0;
  for (const char label : term) {
    const int64_t end = axis + (label == kEllipsis ? spare : 1);
    labels[label] = broadcast(labels[label], part_of(operand.shape(), axis, end));
    axis = end;
  }
}

Types infer_einsum(const Node& node, DimTable&) {
  std::string equation = node.attributes.text("equation");
  std::erase(equation, ' ');
  for (size_t at = 0; (at = equation.find("...")) != std::string::npos;) equation.erase(at, 2);
  const size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow);
  if (std::ranges::count(operands, ',') + 1 != std::ssize(node.inputs())) {
    reject(node, "the equation needs one term for each operand");
  }
  Labels labels{{kEllipsis, {}}};
  size_t start = 0;
  for (const Value operand : node.inputs()) {
    const size_t end = std::min(operands.find(',', start), operands.size());
    bind_labels(node, operands.substr(start, end - start), operand, labels);
    start = end + 1;
  }
  std::string result = arrow == std::string::npos ? "" : equation.substr(arrow + 2);
  if (arrow == std::string::npos) {
    for (const auto& [label, axes] : labels) {
      if (label == kEllipsis || std::ranges::count(operands, label) == 1) result += label;
    }
  }
  Shape shape;
  for (const char label : result) {
    if (!labels.contains(label)) reject(node, fmt::format("no operand has the label '{}'", label));
    shape = joined(shape, labels[label]);
  }
  return {{common_dtype(node), shape}};
}

Dim frequencies(const Dim& length, bool one_sided) {
  return one_sided ? floor_div(length, 2) + 1 : length;
}

// The only element of an input, as a number of frequencies or frames is computed from it.
std::optional<Dim> known_length(Value value) {
  const std::optional<Shape> known = known_dims(value);
  return known ? std::optional(known->at(0)) : std::nullopt;
}

Types infer_dft(const Node& node, DimTable& dims) {
  const Value x = node.input(0);
  const bool one_sided = node.attributes.integer("onesided", 0) != 0;
  const bool to_real = one_sided && node.attributes.integer("inverse", 0) != 0;
  const std::optional<Ints> axis = node.input(2) ? known_integers(node.input(2)) : Ints{-2};
  Shape shape = axis ? x.shape() : fresh_shape(x.rank(), dims);
  shape.at(normalize_axis(-1, x.rank())) = to_real ? 1 : 2;
  if (!axis) return {{x.dtype(), shape}};
  Dim& size = shape[normalize_axis(axis->at(0), x.rank())];
  const std::optional<Dim> length = node.input(1) ? known_length(node.input(1))
                                    : to_real     ? 2 * (size - 1)
                                                  : size;
  size = length ? frequencies(*length, one_sided && !to_real) : dims.fresh();
  return {{x.dtype(), shape}};
}

Types infer_stft(const Node& node, DimTable& dims) {
  const Shape& signal = shape_of_rank(node, 0, 3);
  const std::optional<Dim> step = known_length(node.input(1));
  const std::optional<Dim> length = node.input(2)   ? node.input(2).dim(0)
                                    : node.input(3) ? known_length(node.input(3))
                                                    : signal[1];
  const Dim frames = step && length ? floor_div(signal[1] - *length, *step) + 1 : dims.fresh();
  const bool one_sided = node.attributes.integer("onesided", 1) != 0;
  const Dim bins = length ? frequencies(*length, one_sided) : dims.fresh();
  return {{common_dtype(node, {0, 2}), {signal[0], frames, bins, 2}}};
}

}  // namespace

void register_linear_algebra(ShapeRules& rules) {
  rules.add("MatMul", infer_mat_mul);
  rules.add("MatMulInteger", infer_mat_mul_integer);
  rules.add("QLinearMatMul", infer_quantized_mat_mul);
  rules.add("Gemm", infer_gemm);
  rules.add("Det", infer_det);
  rules.add("Einsum", infer_einsum);
  rules.add("DFT", infer_dft);
  rules.add("STFT", infer_stft);
}

}  // namespace symport::shape_rules
