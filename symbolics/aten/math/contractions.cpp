// einsum, and the products that are most simply said with it.
#include <algorithm>
#include <map>

#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"

namespace symport::math {
namespace {

// A label for each axis. Letters are their codes, and the axes of an ellipsis count back from -1.
using Labels = Ints;

struct Factor {
  Expr tensor;
  Labels labels;
};

// Einsum does not broadcast, so an axis of size 1 goes where another factor has more.
void drop_broadcast_axes(std::vector<Factor>& factors) {
  std::map<int64_t, bool> is_long;
  for (const auto& [tensor, labels] : factors) {
    for (size_t i = 0; i < labels.size(); ++i) is_long[labels[i]] |= tensor.shape()[i] != 1;
  }
  for (auto& [tensor, labels] : factors) {
    Ints dropped;
    Labels kept;
    for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.dim(axis) == 1 && is_long[labels[axis]]) {
        dropped.push_back(axis);
      } else {
        kept.push_back(labels[axis]);
      }
    }
    tensor = tensor.squeeze(dropped);
    labels = kept;
  }
}

// Writes the plainest form of equation, which every runtime takes: lower case, an explicit
// output, no ellipsis and no scalars.
Expr contract(std::vector<Factor> factors, const Labels& output) {
  drop_broadcast_axes(factors);
  std::map<int64_t, char> letters;
  const auto spell = [&](const Labels& labels) {
    std::string term;
    for (const int64_t label : labels) {
      term += letters.try_emplace(label, static_cast<char>('a' + letters.size())).first->second;
      if (letters.size() > 26) unsupported("an equation with more than 26 distinct axes");
    }
    return term;
  };
  const Expr first = factors.at(0).tensor;
  Exprs scalars;
  Values inputs;
  std::string equation;
  for (const auto& [tensor, labels] : factors) {
    const Expr input = is_floating(tensor.dtype()) ? tensor : tensor.widened();
    if (labels.empty()) {
      scalars.push_back(input);
    } else {
      equation += (inputs.empty() ? "" : ",") + spell(labels);
      inputs.push_back(input);
    }
  }
  if (!inputs.empty()) {
    equation += "->" + spell(output);
    scalars.push_back(first.with(first.builder().op("Einsum", inputs, {{"equation", equation}})));
  }
  Expr result = scalars.front();
  for (size_t i = 1; i < scalars.size(); ++i) result = result * scalars[i];
  return result.to(first.dtype());
}

Labels parse_term(std::string_view term, int64_t ellipsis_rank) {
  Labels labels(term.begin(), term.end());
  const size_t dots = term.find("...");
  if (dots == std::string_view::npos) return labels;
  auto place = labels.begin() + static_cast<int64_t>(dots);
  place = labels.erase(place, place + 3);
  for (int64_t back = 1; back <= ellipsis_rank; ++back) place = labels.insert(place, -back);
  return labels;
}

// The axes of the ellipsis, then the letters that occur once, in alphabetical order.
Labels implicit_output(const std::vector<Factor>& factors) {
  std::map<int64_t, int> counts;
  for (const Factor& factor : factors) {
    for (const int64_t label : factor.labels) ++counts[label];
  }
  Labels output;
  for (const auto& [label, count] : counts) {
    if (label < 0 || count == 1) output.push_back(label);
  }
  return output;
}

Operand einsum(Builder& g, const Call& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow) + ",";
  const Values tensors = call.tensors("tensors");
  const DType dtype = result_type(Operand(tensors).items(), call.default_float());

  std::vector<Factor> factors;
  int64_t widest_ellipsis = 0;
  size_t start = 0;
  for (const Value tensor : tensors) {
    const size_t comma = terms.find(',', start);
    if (comma == std::string::npos) unsupported("'{}' has too few terms", equation);
    const std::string term = terms.substr(start, comma - start);
    const int64_t ellipsis_rank = tensor.rank() - std::ssize(parse_term(term, 0));
    factors.push_back({Expr(g, tensor).to(dtype), parse_term(term, ellipsis_rank)});
    if (std::ssize(factors.back().labels) != tensor.rank()) {
      unsupported("the term '{}' does not fit {}", term, to_string(tensor.type()));
    }
    widest_ellipsis = std::max(widest_ellipsis, ellipsis_rank);
    start = comma + 1;
  }
  return contract(factors, arrow == std::string::npos
                               ? implicit_output(factors)
                               : parse_term(equation.substr(arrow + 2), widest_ellipsis));
}

Expr tensor_product(Expr a, Expr b, const Ints& a_axes, const Ints& b_axes) {
  Labels a_labels = all_axes(a.rank());
  Labels b_labels = all_axes(b.rank());
  for (int64_t& label : b_labels) label += a.rank();
  for (size_t i = 0; i < a_axes.size(); ++i) b_labels.at(b_axes.at(i)) = a_axes[i];
  const std::vector<Factor> factors{{a, a_labels}, {b, b_labels}};
  return contract(factors, implicit_output(factors));
}

Operand tensordot(Builder& g, const Call& call) {
  const Expr a = argument(g, call, "self");
  const Expr b = argument(g, call, "other");
  return tensor_product(a, b, call.axes("dims_self", a), call.axes("dims_other", b));
}

Expr inner(Expr a, Expr b) {
  if (a.rank() == 0 || b.rank() == 0) return (a.widened() * b.widened()).to(a.dtype());
  if (b.rank() <= 2) return matmul(a, b.move_axis(0, -1));
  return tensor_product(a, b, {a.rank() - 1}, {b.rank() - 1});
}

Operand bilinear(Builder& g, const Call& call) {
  const Expr first = argument(g, call, "input1");
  const auto batched = [&](std::string_view term) { return parse_term(term, first.rank() - 1); };
  const Expr result = contract({{first, batched("...i")},
                                {argument(g, call, "weight"), batched("oij")},
                                {argument(g, call, "input2"), batched("...j")}},
                               batched("...o"));
  return call.has("bias") ? result + argument(g, call, "bias") : result;
}

}  // namespace

void register_contractions(Registry& registry) {
  add_all(registry, {"einsum"}, einsum);
  add_all(registry, {"tensordot"}, tensordot);
  add_all(registry, {"inner"}, in_common_type(inner));
  add_all(registry, {"bilinear"}, bilinear);
}

}  // namespace symport::math
