#include "symbolics/aten/complex/parts.h"

#include <algorithm>

namespace symport::complex_ops {
namespace {

// Takes a part straight from where it was stacked, so that a chain of operators stacks only once.
Value part(Builder& g, Value pairs, int64_t which) {
  const int64_t last = pairs.rank() - 1;
  const Node* joined = pairs.producer("Concat");
  if (joined && joined->inputs().size() == 2 && joined->axis("axis", 0) == last) {
    const Node* lifted = joined->input(which).producer("Unsqueeze");
    if (lifted && lifted->input(1).as_dims() == Shape{last}) return lifted->input(0);
  }
  return select(g, pairs, last, which);
}

bool holds_complex(const Operand& operand) {
  if (operand.is(Kind::List)) return std::ranges::any_of(operand.items(), holds_complex);
  return operand.is(Kind::Complex);
}

bool involves_complex(const Call& call) {
  if (std::ranges::any_of(call.arguments(), holds_complex)) return true;
  return call.has("dtype") && is_complex(*call.dtype("dtype"));
}

}  // namespace

Parts Parts::of_pairs(Builder& g, Value pairs) {
  return {{g, part(g, pairs, 0)}, {g, part(g, pairs, 1)}};
}

Parts Parts::of(Builder& g, const Operand& operand, DType dtype) {
  if (operand.is(Kind::Complex)) {
    const Parts parts = of_pairs(g, operand.value());
    return {parts.real.to(dtype), parts.imaginary.to(dtype)};
  }
  const Expr real = as_expr(g, operand, dtype);
  return {real, real.filled(0)};
}

Value Parts::pairs() const {
  const Shape shape = broadcast(real.shape(), imaginary.shape());
  return stack(real.builder(), {real.expand(shape), imaginary.expand(shape)}, -1);
}

DType part_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex128 ? DType::Float64 : DType::Float32;
}

DType promoted_part_type(const Call& call, const Operands& operands) {
  // There is no complex type of 16-bit parts on the CPU.
  const DType dtype = result_type(operands, call.default_float());
  if (!is_floating(dtype)) return call.default_float();
  return dtype == DType::Float64 ? dtype : DType::Float32;
}

void extend(Registry& registry, std::initializer_list<std::string_view> names,
            const Extension& extension) {
  for (const std::string_view name : names) {
    const std::string key = fmt::format("aten::{}", name);
    // Overloads sort right after their operator, since '/' follows '.'.
    const auto& entries = registry.entries();
    for (auto next = entries.lower_bound(key); next != entries.lower_bound(key + "/"); ++next) {
      Entry entry = next->second;
      entry.symbolic = [extension, real = entry.symbolic](Builder& g, const Call& call) {
        return involves_complex(call) ? extension(g, call, real) : real(g, call);
      };
      registry.add(next->first, std::move(entry));
    }
  }
}

}  // namespace symport::complex_ops
