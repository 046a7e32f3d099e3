// The nodes that give a graph its structure: constants, lists, numbers, escapes and checks.
#include <type_traits>

#include "exporter/lowering/layout.h"
#include "exporter/lowering/lowerer.h"
#include "passes/aten/refusal.h"
#include "passes/aten/rolled_loops.h"
#include "passes/aten/vocabulary.h"
#include "symbolics/aten/math/numbers.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

Operand constant_of(const Node& node) {
  const Attribute* value = node.attributes.find("value");
  if (!value) return {};
  if (const auto* text = std::get_if<std::string>(&value->content)) return Operand::text(*text);
  if (const auto* real = std::get_if<double>(&value->content)) return Operand::real(*real);
  const int64_t integer = node.attributes.integer("value");
  return node.attributes.has("bool") ? Operand::boolean(integer != 0) : Operand(Dim(integer));
}

Operands unpack(Builder& g, const Operand& list, size_t count) {
  if (list.is(Kind::Sequence)) {
    Operands items;
    for (size_t i = 0; i < count; ++i) {
      items.emplace_back(g.op("SequenceAt", {list.value(), g.integer(static_cast<int64_t>(i))}));
    }
    return items;
  }
  if (list.items().size() != count)
    fail("it gives {} pieces where PyTorch gives {}", list.items().size(), count);
  return list.items();
}

// What a 0-dim tensor is as a Python number.
Operand number_of(Builder& g, const Call& call, const Operand& operand) {
  if (!operand.is(Kind::Tensor)) return operand;
  const Value scalar = reshape(g, operand.value(), {});
  if (is_integer(scalar.dtype())) return call.to_dim(scalar);
  return Operand::number(scalar.dtype() == DType::Bool ? scalar : cast(g, scalar, DType::Float64));
}

}  // namespace

std::optional<Operands> Lowerer::lower_primitive(Node& node, const Operands& arguments) {
  if (node.is(aten::kConstant)) return Operands{constant_of(node)};
  if (node.is(aten::kList)) return Operands{Operand::list(arguments)};
  if (node.is(aten::kUnpack)) return unpack(g_, arguments[0], node.outputs().size());
  if (node.is("prim::unchecked_cast")) return arguments;
  if (node.is(aten::kIf)) return lower_if(node, arguments[0]);
  if (aten::is_rolled(node)) return lower_rolled_loop(node, arguments);
  if (node.is(aten::kLoop)) return lower_loop(node, arguments);
  if (node.is(aten::kLastValue)) return Operands{lower_last_value(arguments[0], arguments[1])};
  if (node.is(aten::kSteered)) {
    Node& steered = g_.typed_op("Identity", {truth_of(arguments[0])}, {}, {{DType::Bool, {}}});
    steered.metadata[aten::kSteered];
    return Operands{Operand::number(steered.output())};
  }
  if (node.is(aten::kStayIf)) {
    stays_ = truth_of(arguments[0]);
    return Operands{};
  }
  if (node.is("prim::Uninitialized")) return Operands{unset()};
  if (node.is("prim::RaiseException")) {
    add_assertion(g_.integer(0, DType::Bool));
    return Operands{};
  }
  if (node.is(aten::kRefusal)) {
    // No result needs it, but every check is needed.
    const Operands failed = failures_.add(g_, node, {}, node.attributes.text("reason"));
    checks_.push_back(failed.front().value());
    return failed;
  }
  if (node.is(aten::kEscape)) {
    lower_escape(node, arguments[0]);
    return Operands{};
  }

  const auto call = [&] { return Call(context_, node, arguments); };
  if (node.is("aten::Int") || node.is("aten::IntImplicit")) {
    return Operands{truncate_number(call(), arguments[0])};
  }
  if (node.is("aten::ScalarImplicit")) return Operands{number_of(g_, call(), arguments[0])};
  if (node.is("aten::FloatImplicit")) {
    return Operands{Operand::number(reshape(g_, to_tensor(g_, arguments[0], DType::Float64), {}))};
  }
  if (node.is("aten::Bool")) return Operands{Operand::number(truth_of(arguments[0]))};
  if (node.is("symport::to_tensor")) return Operands{call().to_tensor(arguments[0])};
  if (node.is("prim::TupleIndex")) {
    const Operands& items = arguments[0].items();
    return Operands{items[normalize_axis(call().fix(arguments[1].dim()), std::ssize(items))]};
  }
  if (node.is(aten::kStoredAs)) {
    if (!arguments[0].is(Kind::Tensor) && !arguments[0].is_number()) return Operands{arguments[0]};
    return Operands{to_tensor(g_, arguments[0], call().to_tensor(arguments[1]).dtype())};
  }
  return std::nullopt;
}

Value Lowerer::truth_of(const Operand& condition) {
  return reshape(g_, to_tensor(g_, condition, DType::Bool), {});
}

void Lowerer::lower_escape(const Node& node, const Operand& value) {
  lowered_.escapes[&node] = value.is_number()
                                ? to_tensor(g_, value, result_type({value}, DType::Float64))
                                : value.value();
  if (node.attributes.has(aten::kStays)) {
    stays_ = truth_of(value);
    if (node.attributes.integer(aten::kStays) == 0) stays_ = g_.op("Not", {stays_});
  }
  if (!node.attributes.has(kRequire)) return;
  const Tensor& expected = node.attributes.tensor(kExpected);
  const Value actual = reshape(g_, to_tensor(g_, value, expected.dtype()), {});
  const Value holds = expected.dtype() != DType::Bool
                          ? g_.op("Equal", {actual, g_.constant(expected)})
                      : expected.integers().front() ? actual
                                                    : g_.op("Not", {actual});
  add_check(holds, node.attributes.text(kRequire));
}

}  // namespace symport
