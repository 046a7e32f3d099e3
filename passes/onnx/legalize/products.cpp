// Matrix products and Fourier transforms.
#include <algorithm>
#include <numbers>
#include <ranges>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

Values gemm(const Site& s) {
  const auto operand = [&](size_t input, std::string_view flag) {
    return s.flag(flag) ? s[input].transposed() : s[input];
  };
  const Expr y =
      scaled(matmul(operand(0, "transA"), operand(1, "transB")), s.attributes.real("alpha", 1));
  return {s.has(2) ? y + scaled(s[2], s.attributes.real("beta", 1)) : y};
}

// ONNX Runtime refuses a vector on the right when there are no rows on the left.
bool may_lack_rows(const Site& s) {
  return s[0].type().has_shape && has_rank(s[1], 1) && s[0].rank() > 1 &&
         !provably_less(0, product(s.node.output().shape()));
}

Values matrix_times_vector(const Site& s) {
  return {matmul(s[0], s[1].trailing(1)).squeeze({s[0].rank() - 1})};
}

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

// ONNX Runtime has no inverse real transform, so this restores the other half of the spectrum.
Value inverse_real_transform(const Site& s, int64_t axis) {
  const Dim length = s.has(1) ? s.g.read_dims(s[1]).at(0) : 2 * (s[0].dim(axis) - 1);
  const Expr bin = s.counting(length);
  const Expr is_mirrored = bin > floor_div(length, 2);
  const Expr half = s[0].with_length(-1, 2).with_length(axis, floor_div(length, 2) + 1);
  const Expr whole = half.gather(axis, where(is_mirrored, bin.like(length) - bin, bin));
  const Value conjugate = whole.vector_like({1, -1});
  const Expr spectrum = where(is_mirrored.along(axis, whole.rank()), whole * conjugate, whole);
  return slice(s.g, s.again({spectrum, {}, s.g.integer(axis)}, {{"inverse", 1}})[0], -1, 0, 1);
}

Value transform_by_matrix(const Site& s, int64_t axis) {
  const Dim length = s.has(1) ? s.g.read_dims(s[1]).at(0) : s[0].dim(axis);
  const Dim bins = s.flag("onesided") ? floor_div(length, 2) + 1 : length;
  const Expr turns = modulo(s.counting(length).unsqueeze({1}) * s.counting(bins), length);
  const Expr angle = s[0].like(turns) * ((s.flag("inverse") ? 2 : -2) * std::numbers::pi) / length;
  const Expr x = s[0].with_length(axis, length).move_axis(axis, -1);
  const auto part = [&](int64_t which, const char* wave) {
    return matmul(x.slice(-2, which, which + 1), angle.apply(wave));
  };
  Exprs parts{part(0, "Cos"), part(0, "Sin")};
  if (s[0].dim(-1) == 2) parts = {part(0, "Cos") - part(1, "Sin"), part(0, "Sin") + part(1, "Cos")};
  const Expr y = join(parts, -2).move_axis(-1, axis);
  return s.flag("inverse") ? y / length : y;
}

// ONNX Runtime also takes an input of rank 2 for a batch of real signals.
bool is_awkward_transform(const Site& s) {
  return (s.flag("inverse") && s.flag("onesided")) || has_rank(s[0], 2);
}

Values fourier_transform(const Site& s) {
  const std::optional<Ints> given = s.has(2) ? constant_integers(s[2]) : Ints{-2};
  if (!given || !s[0].dim(-1).is_constant()) return {};
  const int64_t axis = normalize_axis(given->at(0), s[0].rank());
  if (s.flag("inverse") && s.flag("onesided")) return {inverse_real_transform(s, axis)};
  if (s.opset < first_opset("DFT")) return {transform_by_matrix(s, axis)};
  return {squeeze(s.g, s.again({s[0].unsqueeze({0}), s[1], s.g.integer(1)})[0], {0})};
}

Values short_time_transform(const Site& s) {
  const Dim length = s.has(3) ? s.g.read_dims(s[3]).at(0) : s[2].dim(0);
  const Dim step = s.g.read_dims(s[1]).at(0);
  const Expr starts = s.counting(floor_div(s[0].dim(1) - length, step) + 1) * step;
  Expr frames = s[0].gather(1, starts.unsqueeze({1}) + s.counting(length));
  if (s.has(2)) frames = frames * s[2].unsqueeze({1});
  return {s.g.op("DFT", {frames}, {{"onesided", s.attributes.integer("onesided", 1)}})};
}

}  // namespace

void add_products(Compositions& all) {
  all["DFT"] = {fourier_transform, is_awkward_transform};
  all["Einsum"] = {einsum};
  all["Gemm"] = {gemm};
  all["MatMul"] = {matrix_times_vector, may_lack_rows};
  // ONNX Runtime reads past the end of a complex signal.
  all["STFT"] = {short_time_transform, [](const Site& s) { return s[0].dim(-1) != 1; }};
}

}  // namespace symport::legal
