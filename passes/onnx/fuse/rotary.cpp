// x * cos + turned(x) * sin, however the turning is spelled, and the same for each half by itself.
#include <algorithm>
#include <numeric>

#include "ir/layout.h"
#include "kernels/evaluate.h"
#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/simplify/match.h"

namespace symport::fuse {
namespace {

using namespace simplify;

constexpr int64_t kRowAxes = 3;
constexpr int kLongestTurning = 6;

// What a value holds in each row, if x holds 1, 2, 3 and so on there. Nothing unless it only moves
// and negates x's elements within their rows.
std::optional<Tensor> row_of(Value value, Value x, int depth = 0) {
  if (value == x) {
    Reals numbers(x.dim(-1).constant_term());
    std::iota(numbers.begin(), numbers.end(), 1);
    return Tensor::from_reals(DType::Float32, {1, 1, 1, std::ssize(numbers)}, numbers);
  }
  const Node* node = made_by(value);
  if (!node || depth > kLongestTurning || value.rank() <= kRowAxes) return std::nullopt;
  Shape shape = value.shape();
  if (!std::equal(shape.begin(), shape.begin() + kRowAxes, x.shape().begin())) return std::nullopt;
  std::fill_n(shape.begin(), kRowAxes, 1);
  const std::optional<Ints> sizes = constant_sizes(shape);
  const std::optional<Tensor> first = row_of(node->input(0), x, depth + 1);
  if (!first || !sizes) return std::nullopt;
  if (node->is("Reshape") || node->is("Squeeze") || node->is("Unsqueeze"))
    return Tensor::from_bytes(first->dtype(), *sizes, first->load().data);

  Ints axes;
  if (node->is("Slice")) {
    axes = literal_integers(node->input(3)).value_or(Ints{0});
  } else if (node->is("Concat") || node->is("Gather") || node->is("Split")) {
    axes = {node->attributes.integer("axis", 0)};
  } else if (!node->is("Neg")) {
    return std::nullopt;
  }
  const auto crosses_rows = [&](int64_t axis) {
    return normalize_axis(axis, node->input(0).rank()) < kRowAxes;
  };
  if (std::ranges::any_of(axes, crosses_rows)) return std::nullopt;
  std::vector<std::optional<Tensor>> inputs{first};
  for (const Value input : std::span(node->inputs()).subspan(1)) {
    inputs.push_back(node->is("Concat") ? row_of(input, x, depth + 1)
                     : literal(input)   ? std::optional(*literal(input))
                                        : std::nullopt);
    if (input && !inputs.back()) return std::nullopt;
  }
  const std::optional<std::vector<Tensor>> results = evaluate(*node, inputs);
  return results ? std::optional(results->at(value.output_index())) : std::nullopt;
}

// The places of the two elements of a pair that is rotated together.
std::pair<int64_t, int64_t> pair_at(int64_t i, int64_t width, bool is_interleaved) {
  return is_interleaved ? std::pair(2 * i, 2 * i + 1) : std::pair(i, i + width / 2);
}

// Whether `test` holds for the two elements of each pair, with their places, in each row.
bool all_pairs(const Reals& numbers, int64_t width, bool is_interleaved, const auto& test) {
  for (int64_t row = 0; row < std::ssize(numbers); row += width) {
    for (int64_t i = 0; i < width / 2; ++i) {
      const auto [a, b] = pair_at(i, width, is_interleaved);
      if (!test(numbers[row + a], numbers[row + b], a, b)) return false;
    }
  }
  return true;
}

// Whether the two elements of each pair along the last axis are the same by construction.
bool has_equal_pairs(Value table, int64_t width, bool is_interleaved) {
  if (table.rank() == 0 || table.dim(-1) != width) return false;
  if (const Tensor* numbers = table.constant()) {
    return all_pairs(numbers->reals(), width, is_interleaved,
                     [](double a, double b, int64_t, int64_t) { return a == b; });
  }
  const Node* node = made_by(table);
  if (!node) return false;
  const Value x = node->input(only_tensor_operand(*node).value_or(0));
  const auto is_last = [&](int64_t axis) { return normalize_axis(axis, x.rank()) == x.rank() - 1; };
  if (node->is("Concat")) {
    return !is_interleaved && is_last(node->attributes.integer("axis")) &&
           node->inputs() == Values{x, x};
  }
  if (node->is("Gather") && is_last(node->attributes.integer("axis", 0)))
    return has_equal_pairs(node->input(1), width, is_interleaved);
  if (const Node* repeat = made_by(x, "Expand"); repeat && node->is("Reshape") && x.dim(-1) == 2)
    return is_interleaved && repeat->input(0).rank() > 0 && repeat->input(0).dim(-1) == 1;
  const bool keeps_columns =
      only_tensor_operand(*node) || node->is("Gather") || node->is("Expand") ||
      node->is("Reshape") || node->is("Squeeze") || node->is("Unsqueeze") ||
      (node->is("Slice") &&
       std::ranges::none_of(literal_integers(node->input(3)).value_or(Ints{-1}), is_last));
  return keeps_columns && has_equal_pairs(x, width, is_interleaved);
}

// One column for each pair of such a table. Where it can be, only that half is computed.
Value half_of(Builder& g, Value table, bool is_interleaved) {
  const Node* node = made_by(table);
  if (node && node->is("Concat")) return node->input(0);
  if (node && (only_tensor_operand(*node) || node->is("Unsqueeze"))) {
    const size_t place = only_tensor_operand(*node).value_or(0);
    const Value half = half_of(g, node->input(place), is_interleaved);
    return g.op(node->op(), with(node->inputs(), place, half), node->attributes);
  }
  const int64_t width = table.dim(-1).constant_term();
  return slice(g, table, -1, 0, is_interleaved ? width : width / 2, 1 + is_interleaved);
}

bool is_rotatable(Value x) {
  return x.rank() == 4 && x.dim(3).constant().value_or(0) > 0 &&
         x.dim(3).constant_term() % 2 == 0 &&
         (x.dtype() == DType::Float32 || x.dtype() == DType::Float16);
}

// The tables have one column for each pair.
bool replace_by_rotation(Rewriter& g, Node& node, Value x, Value cosine, Value sine,
                         bool is_interleaved) {
  if (node.output().shape() != x.shape() || cosine.shape() != sine.shape()) return false;
  Values tables{raise_rank(g, cosine, 4), raise_rank(g, sine, 4)};
  const int64_t head_axis = tables[0].dim(1) == 1 && x.dim(1).is_constant() ? 1 : 2;
  const Dim heads = x.dim(head_axis);
  if (tables[0].dim(head_axis) != 1 || !heads.is_constant()) return false;
  const Shape rows{x.dim(0), x.dim(3 - head_axis), floor_div(x.dim(3), 2)};
  for (Value& table : tables) table = expand(g, squeeze(g, table, {head_axis}), rows);
  Attributes attributes;
  if (is_interleaved) attributes.set({"interleaved", 1});
  if (head_axis == 1 && !had_no_heads(x))
    return g.replace(node, g.op("RotaryEmbedding", {x, tables[0], tables[1]}, attributes));
  attributes.set({"num_heads", heads.constant_term()});
  const Value flat = head_axis == 1 ? without_heads(g, x) : merge_axes(g, x, 2, 4);
  const Value y = g.op("RotaryEmbedding", {flat, tables[0], tables[1]}, attributes);
  return g.replace(node, head_axis == 1 ? with_heads(g, y, heads) : reshape(g, y, x.shape()));
}

struct Factors {
  Value data, table;
};

// Both ways to read a product.
std::vector<Factors> factors_of(Value value) {
  const Node* product = made_only_for_user(value, "Mul");
  if (!product) return {};
  return {{product->input(0), product->input(1)}, {product->input(1), product->input(0)}};
}

bool fuse_whole_rows(Rewriter& g, Node& node) {
  for (const size_t place : {0, 1}) {
    for (const auto& [x, cosine] : factors_of(node.input(place))) {
      if (!is_rotatable(x)) continue;
      const int64_t width = x.dim(3).constant_term();
      for (const auto& [turned, sine] : factors_of(node.input(1 - place))) {
        const std::optional<Tensor> row =
            turned.shape() == x.shape() ? row_of(turned, x) : std::nullopt;
        const auto is_turned = [](double first, double second, int64_t a, int64_t b) {
          return first == static_cast<double>(-b - 1) && second == static_cast<double>(a + 1);
        };
        for (const bool is_interleaved : {false, true}) {
          if (!row || !all_pairs(row->reals(), width, is_interleaved, is_turned) ||
              !has_equal_pairs(cosine, width, is_interleaved) ||
              !has_equal_pairs(sine, width, is_interleaved))
            continue;
          const auto half = [&](Value table) { return half_of(g, table, is_interleaved); };
          return replace_by_rotation(g, node, x, half(cosine), half(sine), is_interleaved);
        }
      }
    }
  }
  return false;
}

bool is_product_of(Value value, Value a, Value b) {
  return std::ranges::any_of(factors_of(value),
                             [&](const Factors& x) { return x.data == a && x.table == b; });
}

bool is_half_of(Value half, Value x, int64_t which) {
  const std::optional<Tensor> row = half.rank() == 4 ? row_of(half, x) : std::nullopt;
  Reals wanted(x.dim(3).constant_term() / 2);
  std::iota(wanted.begin(), wanted.end(), 1 + which * std::ssize(wanted));
  return row && row->reals() == wanted;
}

// Concat(a * cos - b * sin, b * cos + a * sin)
bool fuse_halves(Rewriter& g, Node& node) {
  if (node.inputs().size() != 2 || node.axis("axis", 0) != 3) return false;
  const Node* first = made_only_for_user(node.input(0), "Sub");
  const Node* second = made_only_for_user(node.input(1), "Add");
  if (!first || !second) return false;
  for (const auto& [a, cosine] : factors_of(first->input(0))) {
    const Value x = made_by(a) ? a.producer()->input(0) : Value();
    if (!x || !is_rotatable(x) || !is_half_of(a, x, 0)) continue;
    for (const auto& [b, sine] : factors_of(first->input(1))) {
      const size_t place = is_product_of(second->input(0), b, cosine) ? 0 : 1;
      if (is_half_of(b, x, 1) && is_product_of(second->input(place), b, cosine) &&
          is_product_of(second->input(1 - place), a, sine))
        return replace_by_rotation(g, node, x, cosine, sine, false);
    }
  }
  return false;
}

}  // namespace

void register_rotary(Rules& rules) {
  rules.add({"Add"}, fuse_whole_rows);
  rules.add({"Concat"}, fuse_halves);
}

}  // namespace symport::fuse
