// Comparisons and logic on Python numbers, strings and lists.
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/identity.h"

namespace symport::math {
namespace {

using Kind = Operand::Kind;

Expr truth(Builder& g, bool value) { return {g, g.scalar(value ? 1 : 0, DType::Bool)}; }

Expr truth(Builder& g, const Operand& x) {
  return x.is(Kind::Int) ? Expr(g, g.dim(x.dim())) != 0 : as_expr(g, x, DType::Bool);
}

// `a && b` or `a || b`. One constant side may settle it, which spares a branch on the result.
Expr connect(bool is_and, Expr a, Expr b) {
  if (a.literal()) return (a.literal() != 0) == is_and ? b : a;
  if (b.literal()) return connect(is_and, b, a);
  return is_and ? a && b : a || b;
}

Expr compare(Builder& g, const std::string& op, const Operand& a, const Operand& b) {
  const DType dtype = promote_types(result_type({a, b}, DType::Float64), DType::Int64);
  return apply(op, as_expr(g, a, dtype), as_expr(g, b, dtype));
}

Expr are_equal(Builder& g, const Operand& a, const Operand& b) {
  const auto is_numeric = [](const Operand& x) { return x.is_number() || x.is(Kind::Tensor); };
  if (is_numeric(a) && is_numeric(b)) return compare(g, "Equal", a, b);
  if (a.kind() != b.kind() || a.is_none()) return truth(g, a.kind() == b.kind());
  if (a.is(Kind::Text)) return truth(g, a.text() == b.text());
  if (a.items().size() != b.items().size()) return truth(g, false);
  Expr all = truth(g, true);
  for (size_t i = 0; i < a.items().size(); ++i) {
    all = connect(true, all, are_equal(g, a.items()[i], b.items()[i]));
  }
  return all;
}

Expr contains(Builder& g, const Operand& list, const Operand& wanted) {
  Expr found = truth(g, false);
  for (const Operand& item : list.items())
    found = connect(false, found, are_equal(g, item, wanted));
  return found;
}

// Whether a run decides which tensor this is. Only the inputs of a body have no name.
bool is_chosen(Value x) {
  if (!x.producer()) return !x.constant() && x.name().empty();
  return x.producer("If") || x.producer("Loop") || x.producer("SequenceAt");
}

Expr are_identical(Builder& g, const Call& call) {
  const Operand& a = call.at(0);
  const Operand& b = call.at(1);
  if (a.is_none() || b.is_none() || a.kind() != b.kind()) return truth(g, a.kind() == b.kind());
  if (a.is(Kind::Bool)) return are_equal(g, a, b);
  if (a.is(Kind::Tensor) && a.value() == b.value() && call.node().attributes.has(kWereOneObject)) {
    return truth(g, call.node().attributes.integer(kWereOneObject) != 0);
  }
  if (a.is(Kind::Tensor) && a.value() != b.value() && !is_chosen(a.value()) &&
      !is_chosen(b.value())) {
    return truth(g, false);
  }
  unsupported("'is' between two values that may or may not be one object");
}

Symbolic identity_test(bool negated) {
  return [=](Builder& g, const Call& call) {
    const Expr result = are_identical(g, call);
    return Operand::number(negated ? !result : result);
  };
}

Symbolic relation(Expr (*holds)(Builder&, const Operand&, const Operand&), bool negated) {
  return [=](Builder& g, const Call& call) {
    const Expr result = holds(g, call.at(0), call.at(1));
    return Operand::number(negated ? !result : result);
  };
}

Symbolic ordering(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) {
    return Operand::number(compare(g, op, call.at(0), call.at(1)));
  };
}

Expr connect(const std::string& op, Expr a, Expr b) {
  return op == "Xor" ? apply(op, a, b) : connect(op == "And", a, b);
}

Symbolic logical(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) {
    return Operand::number(connect(op, truth(g, call.at(0)), truth(g, call.at(1))));
  };
}

Symbolic bitwise(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    if (call.at(0).is(Kind::Bool) && call.at(1).is(Kind::Bool)) return logical(op)(g, call);
    return call.to_dim(apply("Bitwise" + op, as_expr(g, call.at(0), DType::Int64),
                             as_expr(g, call.at(1), DType::Int64)));
  };
}

Operand logical_not(Builder& g, const Call& call) { return Operand::number(!truth(g, call.at(0))); }

Operand bitwise_not(Builder& g, const Call& call) {
  return call.at(0).is(Kind::Bool) ? logical_not(g, call) : -call.at(0).dim() - 1;
}

Operand to_text(Builder&, const Call& call) {
  const Operand& x = call.at(0);
  if (x.is(Kind::Text)) return x;
  if (!x.is(Kind::Int) || !x.dim().is_constant()) unsupported("a string that is made at run time");
  return Operand::text(to_string(x.dim()));
}

Symbolic over_list(bool is_and) {
  return [is_and](Builder& g, const Call& call) {
    Expr result = truth(g, is_and);
    for (const Operand& item : call.at(0).items()) result = connect(is_and, result, truth(g, item));
    return Operand::number(result);
  };
}

}  // namespace

void register_number_logic(Registry& registry) {
  add_all(registry, {"str"}, to_text);
  const auto add_number = [&](std::initializer_list<std::string_view> names,
                              const Symbolic& symbolic) {
    add_all(registry, names, symbolic, "number::");
  };
  add_number({"eq"}, relation(are_equal, false));
  add_number({"ne", "not_equal"}, relation(are_equal, true));
  add_number({"lt", "less"}, ordering("Less"));
  add_number({"le", "less_equal"}, ordering("LessOrEqual"));
  add_number({"gt", "greater"}, ordering("Greater"));
  add_number({"ge", "greater_equal"}, ordering("GreaterOrEqual"));
  add_number({"__and__", "bitwise_and"}, bitwise("And"));
  add_number({"__or__", "bitwise_or"}, bitwise("Or"));
  add_number({"__xor__", "bitwise_xor"}, bitwise("Xor"));
  add_number({"logical_and"}, logical("And"));
  add_number({"logical_or"}, logical("Or"));
  add_number({"logical_xor"}, logical("Xor"));
  add_number({"__not__", "logical_not"}, logical_not);
  add_number({"bitwise_not"}, bitwise_not);
  add_number({"all.int", "all.float", "all.bool"}, over_list(true));
  add_number({"any.int", "any.float", "any.bool"}, over_list(false));
  for (const char* element : {"int", "float", "bool", "str"}) {
    registry.add(fmt::format("aten::eq.{}_list", element), relation(are_equal, false));
    registry.add(fmt::format("aten::ne.{}_list", element), relation(are_equal, true));
  }
  registry.add("aten::__contains__", relation(contains, false));
  registry.add("aten::__is__", identity_test(false));
  registry.add("aten::__isnot__", identity_test(true));
}

}  // namespace symport::math
