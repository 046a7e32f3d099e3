#include <algorithm>

#include "exporter/lowering/checks.h"
#include "exporter/lowering/lowerer.h"
#include "exporter/trace/precision.h"
#include "kernels/evaluate.h"
#include "passes/aten/refusal.h"
#include "passes/aten/vocabulary.h"
#include "symbolics/aten/quantized/grid.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

using aten::as_stored;

Operand operand_for(Value stored, DType traced) {
  return is_complex(traced) ? Operand::complex(stored) : Operand(stored);
}

Operand with_floats_as(Builder& g, const Operand& operand, DType dtype) {
  if (operand.is(Kind::List)) {
    Operands items = operand.items();
    for (Operand& item : items) item = with_floats_as(g, item, dtype);
    return items;
  }
  const bool is_float = operand.is(Kind::Tensor) && is_floating(operand.value().dtype());
  return is_float && is_floating(dtype) ? to_tensor(g, operand, dtype) : operand;
}

DType widest_float(const Operands& operands) {
  DType widest = DType::Undefined;
  for (const Operand& x : operands) {
    const DType dtype = x.is(Kind::List)     ? widest_float(x.items())
                        : x.is(Kind::Tensor) ? x.value().dtype()
                                             : DType::Undefined;
    if (is_floating(dtype)) widest = promote_types(widest, dtype);
  }
  return widest;
}

// Where autocast acts inside an operator, the arguments may be of mixed types.
Operands widened(Builder& g, const Operands& arguments) {
  return with_floats_as(g, arguments, widest_float(arguments)).items();
}

class Reinterpreted final : public TensorSource {
 public:
  explicit Reinterpreted(Tensor tensor) : tensor_(std::move(tensor)) {}
  Bytes load() const override { return tensor_.load(); }

 private:
  Tensor tensor_;
};

}  // namespace

Operands Lowerer::split_result(const Operand& result, size_t count) {
  if (count == 1) return {result};
  if (count == 0) return {};
  const size_t given = result.is(Kind::List) ? result.items().size() : 1;
  if (given != count) fail("it has {} outputs, but its symbolic gives {}", count, given);
  return result.items();
}

Lowerer::Lowerer(const Model& aten, const ExportOptions& options, const Registry& registry,
                 const LoweringHooks& hooks)
    : aten_(aten),
      options_(options),
      registry_(registry),
      hooks_(hooks),
      lowered_{std::make_unique<Model>(), Operands(aten.value_count()), {}},
      g_(lowered_.model->graph(), evaluate_constants),
      context_{g_, options.default_float},
      follows_trace_(hooks.fixed_axes.empty()) {}

Lowered Lowerer::run() && {
  lower_inputs();
  Graph& graph = lowered_.model->graph();
  for (const Operand& result : lower_graph(aten_.graph())) {
    if (result.is(Kind::Int) || (result.is_number() && !result.value())) {
      graph.add_output(to_tensor(g_, result, result_type({result}, DType::Float64)));
    } else {
      graph.add_output(result.value());
    }
  }
  lowered_.has_checks = !checks_.empty();
  if (lowered_.has_checks) graph.add_output(sum_of(checks_));
  failures_.raise_if_needed(graph.outputs());
  return std::move(lowered_);
}

void Lowerer::lower_inputs() {
  DimTable& dims = g_.model().dims;
  // All names first, so that no generated one takes a user's.
  for (const InputSpec& spec : options_.inputs) {
    for (const auto& [axis, name] : spec.dynamic_axes)
      dims.named(name, hooks_.positive_axes.contains(name));
  }
  std::set<std::string> unchecked = hooks_.positive_axes;
  for (size_t i = 0; i < options_.inputs.size(); ++i) {
    const Value traced = aten_.graph().inputs().at(i);
    Type type = traced.type();
    if (!type.is_known_tensor()) {
      fail("the input '{}' is not a dense tensor of a type that ONNX has", options_.inputs[i].name);
    }
    for (const auto& [axis, name] : options_.inputs[i].dynamic_axes) {
      const Dim symbol = dims.named(name);
      dims.set_example(*symbol.symbol(), *type.shape.at(axis).constant());
      type.shape[axis] = hooks_.fixed_axes.contains(name) ? hooks_.fixed_axes.at(name) : symbol;
    }
    const Value input = g_.graph().add_input(as_stored(type), options_.inputs[i].name);
    g_.note_sizes(input);
    lowered_.operands[traced.id()] = operand_for(input, type.dtype);
    for (const auto& [axis, name] : options_.inputs[i].dynamic_axes) {
      if (unchecked.erase(name)) add_check(is_not_empty(g_, input, axis), name + " >= 1");
    }
  }
}

const Operand& Lowerer::operand_of(Value aten) {
  Operand& operand = lowered_.operands.at(aten.id());
  if (const Tensor* tensor = aten.constant(); tensor && operand.is_none()) {
    const Type type = as_stored(tensor->type());
    const Tensor stored = type.dtype == tensor->dtype()
                              ? *tensor
                              : Tensor(type.dtype, *constant_sizes(type.shape),
                                       std::make_shared<Reinterpreted>(*tensor));
    operand = operand_for(g_.model().constant(stored, aten.name()), tensor->dtype());
  }
  return operand;
}

Operands Lowerer::operands_of(const Values& aten) {
  Operands operands;
  operands.reserve(aten.size());
  for (const Value value : aten) operands.push_back(operand_of(value));
  return operands;
}

void Lowerer::bind(const Values& aten, const Operands& operands) {
  for (size_t i = 0; i < aten.size(); ++i) lowered_.operands.at(aten[i].id()) = operands.at(i);
}

Operands Lowerer::lower_graph(const Graph& graph, const Node* after) {
  for (Node* node = after ? after->next() : graph.first(); node; node = node->next()) {
    lower_node(*node);
    if (stays_) return lower_unless_left(graph, *node);
  }
  return operands_of(graph.outputs());
}

void Lowerer::lower_node(Node& node) {
  const Operands arguments = operands_of(node.inputs());
  g_.set_origin(node.origin);
  if (Failures::is_blocked(arguments) && !node.is(aten::kList)) {
    return bind(node.outputs(), Failures::pass_on(g_, node, arguments));
  }
  try {
    std::optional<Operands> results = lower_primitive(node, arguments);
    if (!results) results = lower_operator(node, arguments);
    if (!Failures::is_blocked(*results)) compare_with_trace(node, arguments, *results);
    bind(node.outputs(), *results);
  } catch (const ExportError& error) {
    // A refusal stands even if nothing needs the results of the loop or the branch that holds it.
    if (Node* refusal = aten::refusal_inside(node)) lower_node(*refusal);
    bind(node.outputs(), failures_.add(g_, node, arguments, error.what()));
    // The stand-ins have the example's sizes, which the rest may not fit.
    follows_trace_ = false;
  }
}

Operands Lowerer::lower_operator(Node& node, const Operands& arguments) {
  if (!node.signature) node.signature = std::make_shared<const Signature>();
  if (hooks_.checkpoint) hooks_.checkpoint();
  const Node* const before = g_.graph().last();
  const bool is_autocast = node.attributes.has(aten::kAutocast);
  const Operand result =
      lower_call(Call(context_, node, is_autocast ? widened(g_, arguments) : arguments));
  assume_no_overflow(node, arguments, result);
  keep_assumptions(node);
  const Node* made = g_.graph().last();
  while (made != before && made->is_standard()) made = made->previous();
  if (made != before) lowered_.custom_calls.push_back(&node);
  Operands results = split_result(result, node.outputs().size());
  if (!is_autocast) return results;
  lowered_.coarsest_inside =
      coarser(lowered_.coarsest_inside, dtype_named(node.attributes.text(aten::kAutocast)));
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = with_floats_as(g_, results[i], node.output(i).dtype());
  return results;
}

Operand Lowerer::lower_call(const Call& call) {
  context_.assumptions.clear();
  if (const Entry* users = hooks_.user_symbolic ? hooks_.user_symbolic(call) : nullptr) {
    return apply(*users, call);
  }
  try {
    const Operand result = translate(call);
    const bool is_quantized = call.node().attributes.has(quantized::kQuantized);
    return is_quantized ? quantized::requantize(g_, call, result) : result;
  } catch (const Unsupported& error) {
    // A custom node would be handed the reals, where its kernel takes a quantized tensor.
    if (call.node().attributes.has(quantized::kQuantized)) throw;
    context_.assumptions.clear();
    if (std::optional<Operand> result = translate_with_examples(call)) return *std::move(result);
    return lower_as_custom_node(call, error.what());
  }
}

// By our symbolic, or else by a decomposition. The symbolic's complaint says more, so it is kept.
Operand Lowerer::translate(const Call& call) {
  const size_t assumed = context_.assumptions.size();
  std::string reason;
  try {
    if (const Entry* ours = registry_.find(call)) return apply(*ours, call);
  } catch (const Unsupported& error) {
    reason = error.what();
    context_.assumptions.resize(assumed);
  }
  try {
    if (std::optional<Operand> result = lower_decomposed(call)) return *std::move(result);
  } catch (const ExportError& error) {
    if (reason.empty()) reason = fmt::format("PyTorch's decomposition of it {}", error.what());
  }
  unsupported("{}", reason.empty() ? "symport has no translation for it" : reason);
}

// Puts in the example's sizes, so that a symbolic's fault shows at its own operator.
void Lowerer::compare_with_trace(const Node& node, const Operands& arguments,
                                 const Operands& results) {
  DimTable& dims = g_.model().dims;
  for (size_t i = 0; i < results.size() && follows_trace_; ++i) {
    const Type traced = as_stored(node.output(i).type());
    const Value value = results[i].value();
    if (!value || results[i].is_number() || !traced.is_known_tensor() ||
        !value.type().is_known_tensor()) {
      continue;
    }
    bool agrees = value.rank() == std::ssize(traced.shape);
    for (int64_t axis = 0; agrees && axis < value.rank(); ++axis) {
      const std::optional<int64_t> size = value.dim(axis).evaluate(dims.example());
      agrees = !size || has_rolled_ || traced.shape[axis] == *size;
      if (!size && value.dim(axis).symbol()) {
        dims.set_example(*value.dim(axis).symbol(), *traced.shape[axis].constant());
      }
    }
    // A number that is a result, or an argument of a Function, is traced as a tensor.
    const auto is_traced_number = [](const Operand& x) { return x.is_number() && !x.constant(); };
    if (agrees && value.dtype() != traced.dtype &&
        (value.rank() == 0 || std::ranges::any_of(arguments, is_traced_number))) {
      follows_trace_ = false;
    } else if (!agrees || value.dtype() != traced.dtype) {
      fail("its translation gives {} where PyTorch gives {}", to_string(value.type()),
           to_string(traced));
    }
  }
}

Lowered lower(const Model& aten, const ExportOptions& options, const Registry& registry,
              const LoweringHooks& hooks) {
  return Lowerer(aten, options, registry, hooks).run();
}

}  // namespace symport
