// Einsum as transposes and matrix products.
#include <algorithm>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// A tensor of an Einsum, with a letter for each axis.
struct Factor {
  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  Dim size(char letter) const { return tensor.dim(static_cast<int64_t>(letters.find(letter))); }

  Shape sizes(const std::string& wanted) const {
    Shape shape;
    for (const char letter : wanted) shape.push_back(size(letter));
    return shape;
  }

  Expr arranged(const std::string& wanted) const {
    Ints axes;
    for (const char letter : wanted) axes.push_back(static_cast<int64_t>(letters.find(letter)));
    return tensor.permute(axes);
  }

  Expr tensor;
  std::string letters;
};

// Takes the diagonal of repeated letters, and sums over those that are not needed later.
Factor simplified(Factor factor, const std::string& needed) {
  for (int64_t axis = factor.tensor.rank() - 1; axis >= 0; --axis) {
    const Expr x = factor.tensor;
    const auto first = static_cast<int64_t>(factor.letters.find(factor.letters[axis]));
    if (first != axis) {
      const Value index = x.positions(first).expand(with_size(x.shape(), axis, 1));
      factor.tensor = x.take_along(axis, index).squeeze({axis});
    } else if (needed.find(factor.letters[axis]) == std::string::npos) {
      factor.tensor = x.sum({axis});
    } else {
      continue;
    }
    factor.letters.erase(axis, 1);
  }
  return factor;
}

Factor contracted(Factor a, Factor b, const std::string& needed) {
  a = simplified(a, needed + b.letters);
  b = simplified(b, needed + a.letters);
  std::string batch, rows, inner, columns;
  for (const char letter : a.letters) {
    (!b.has(letter) ? rows : needed.find(letter) == std::string::npos ? inner : batch) += letter;
  }
  std::ranges::copy_if(b.letters, std::back_inserter(columns), [&](char c) { return !a.has(c); });
  const auto matrices = [&](const Factor& f, const std::string& down, const std::string& across) {
    Shape shape = f.sizes(batch);
    shape.insert(shape.end(), {product(f.sizes(down)), product(f.sizes(across))});
    return f.arranged(batch + down + across).reshape(shape);
  };
  const Expr y = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  Shape shape(y.shape().begin(), y.shape().end() - 2);
  for (const char letter : rows + columns) shape.push_back((a.has(letter) ? a : b).size(letter));
  return {y.reshape(shape), batch + rows + columns};
}

// ONNX Runtime can divide by its size, and the process dies. Its kernel is made of the same
// transposes and products, so they cost nothing.
bool may_multiply_an_empty_axis(const Site& s) {
  const auto may_be_empty = [](Value x) {
    return x.type().has_shape && !provably_less(0, product(x.shape()));
  };
  return s.has(1) && std::ranges::any_of(s.node.inputs(), may_be_empty);
}

Values einsum(const Site& s) {
  std::string equation = s.attributes.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos || equation.find('.') != std::string::npos) return {};
  Factor result{s[0], {}};
  for (size_t input = 0, start = 0; s.has(input); ++input) {
    const size_t end = std::min(equation.find(',', start), arrow);
    const Factor next{s[input], equation.substr(start, end - start)};
    result = input == 0 ? next : contracted(result, next, equation.substr(end));
    start = end + 1;
  }
  const std::string output = equation.substr(arrow + 2);
  return {simplified(result, output).arranged(output)};
}

}  // namespace

void add_einsum(Compositions& all) { all["Einsum"] = {einsum, may_multiply_an_empty_axis}; }

}  // namespace symport::legal
