#include "symbolics/call.h"

#include <algorithm>

#include "ir/ops.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

bool is_tensor_or_number(const Operand& x) { return x.is(Kind::Tensor) || x.is_number(); }
bool is_constant(const Operand& x) { return x.constant().has_value(); }
bool is_list(const Operand& x) { return x.is(Kind::List); }
bool is_text(const Operand& x) { return x.is(Kind::Text); }

}  // namespace

Call::Call(CallContext& context, const Node& node, Operands arguments)
    : context_(&context), node_(&node), arguments_(std::move(arguments)) {}

const Operand* Call::find(std::string_view name) const {
  const Strings& names = node_->signature->arguments;
  const auto position = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
  return position < std::min(names.size(), arguments_.size()) ? &arguments_[position] : nullptr;
}

const Operand& Call::operator[](std::string_view name) const {
  const Operand* operand = find(name);
  if (!operand) unsupported("the overload '{}', which has no argument '{}'", overload(), name);
  return *operand;
}

const Operand& Call::expect(std::string_view name, bool (*test)(const Operand&),
                            std::string_view wanted) const {
  const Operand& operand = (*this)[name];
  if (!test(operand)) {
    unsupported("the argument '{}' is {}, and must be {}", name, describe(operand.kind()), wanted);
  }
  return operand;
}

bool Call::has(std::string_view name) const {
  const Operand* operand = find(name);
  return operand && !operand->is_none();
}

Call Call::with(std::string_view name, Operand operand) const {
  Call other = *this;
  other.arguments_[&(*this)[name] - arguments_.data()] = std::move(operand);
  return other;
}

Value Call::to_tensor(const Operand& operand) const {
  if (operand.is(Kind::Tensor)) return operand.value();
  const DType dtype =
      operand.is_number() ? result_type({operand}, default_float()) : DType::Undefined;
  return symport::to_tensor(context_->builder, operand, dtype);
}

Value Call::tensor(std::string_view name) const {
  return to_tensor(expect(name, is_tensor_or_number, "a real tensor"));
}

Value Call::tensor(std::string_view name, DType dtype) const {
  const Operand& operand = expect(name, is_tensor_or_number, "a real tensor");
  return symport::to_tensor(context_->builder, operand, dtype);
}

Value Call::optional_tensor(std::string_view name) const {
  return has(name) ? tensor(name) : Value();
}

Values Call::tensors(std::string_view name) const {
  Values values;
  for (const Operand& item : expect(name, is_list, "a list of known length").items()) {
    values.push_back(item.is_none() ? Value() : to_tensor(item));
  }
  return values;
}

DType Call::promoted(std::initializer_list<std::string_view> names) const {
  Operands operands;
  for (const std::string_view name : names) {
    if (has(name)) operands.push_back((*this)[name]);
  }
  return result_type(operands, default_float());
}

Dim Call::to_dim(const Operand& operand) const {
  if (operand.is(Kind::Int)) return operand.dim();
  Builder& g = context_->builder;
  const Shape dims = g.read_dims(symport::to_tensor(g, operand, DType::Int64));
  if (dims.size() != 1)
    unsupported("a tensor of {} elements where one integer is expected", dims.size());
  return dims.front();
}

Dim Call::size(std::string_view name) const {
  return to_dim(expect(name, is_tensor_or_number, "an integer"));
}

Shape Call::sizes(std::string_view name) const {
  const Operand& operand = (*this)[name];
  if (operand.is(Kind::Tensor)) return context_->builder.read_dims(operand.value());
  if (!operand.is(Kind::List)) return {size(name)};
  Shape shape;
  for (const Operand& item : operand.items()) shape.push_back(to_dim(item));
  return shape;
}

int64_t Call::integer(std::string_view name) const { return fix(size(name)); }

Ints Call::integers(std::string_view name) const {
  Ints values;
  for (const Dim& dim : sizes(name)) values.push_back(fix(dim));
  return values;
}

double Call::real(std::string_view name) const {
  if ((*this)[name].is(Kind::Int)) return static_cast<double>(integer(name));
  return *expect(name, is_constant, "a constant").constant();
}

Reals Call::reals(std::string_view name) const {
  Reals values;
  for (Operand item : expect(name, is_list, "a list").items()) {
    values.push_back(with(name, std::move(item)).real(name));
  }
  return values;
}

bool Call::flag(std::string_view name) const { return has(name) && real(name) != 0; }

const std::string& Call::text(std::string_view name) const {
  return expect(name, is_text, "a string").text();
}

std::optional<DType> Call::dtype(std::string_view name) const {
  return has(name) ? std::optional(dtype_from_scalar_type(integer(name))) : std::nullopt;
}

int64_t Call::axis(std::string_view name, int64_t rank) const {
  return normalize_axis(integer(name), std::max<int64_t>(rank, 1));
}

Ints Call::axes(std::string_view name, Value of) const {
  Ints axes = integers(name);
  for (int64_t& axis : axes) axis = normalize_axis(axis, std::max<int64_t>(of.rank(), 1));
  return axes;
}

int64_t Call::example_of(const Dim& dim) const {
  const std::optional<int64_t> example = dim.evaluate(context_->builder.model().dims.example());
  if (!example) unsupported("it depends on {}, which is known only at run time", to_string(dim));
  return *example;
}

bool Call::decide_equal(const Dim& a, const Dim& b) const {
  if (a == b) return true;
  if (provably_different(a, b)) return false;
  Builder& g = context_->builder;
  const bool equal = example_of(a) == example_of(b);
  const Value test = g.op("Equal", {g.dim(a), g.dim(b)});
  const std::string text = fmt::format("{} {} {}", to_string(a), equal ? "==" : "!=", to_string(b));
  context_->assumptions.push_back({equal ? test : g.op("Not", {test}), text, node_->origin});
  return equal;
}

int64_t Call::fix(const Dim& dim) const {
  const int64_t value = example_of(dim);
  decide_equal(dim, value);
  return value;
}

}  // namespace symport
