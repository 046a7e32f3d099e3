// The nodes of scripted code that compute something.
#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <algorithm>
#include <unordered_set>

#include "exporter/torch/quantized.h"
#include "exporter/torch/script/script_importer.h"
#include "passes/aten/refusal.h"
#include "passes/aten/sharing.h"
#include "symbolics/aten/math/identity.h"

namespace symport {
namespace {

namespace jit = torch::jit;
namespace prim = c10::prim;
using Kind = c10::TypeKind;

bool is_immutable(const c10::TypePtr& type) {
  static const std::unordered_set plain{
      Kind::NoneType,   Kind::BoolType, Kind::IntType,       Kind::FloatType, Kind::NumberType,
      Kind::StringType, Kind::EnumType, Kind::DeviceObjType, Kind::TupleType, Kind::OptionalType};
  return plain.contains(type->kind()) && std::ranges::all_of(type->containedTypes(), is_immutable);
}

bool is_one_type(const c10::Type& type) {
  return !type.isUnionType() && type.kind() != Kind::AnyType;
}

bool only_talks(const jit::Node& node) {
  return node.kind() == prim::Print || node.kind() == c10::aten::warn ||
         node.kind() == c10::Symbol::aten("set_grad_enabled");
}

bool asks_for_identity(const jit::Node& node) {
  return node.kind() == c10::aten::__is__ || node.kind() == c10::aten::__isnot__;
}

bool asks_for_type(const jit::Node& node) {
  const auto is_none = [](const jit::Value* x) { return x->type()->kind() == Kind::NoneType; };
  return node.kind() == prim::isinstance ||
         (asks_for_identity(node) && std::ranges::any_of(node.inputs(), is_none));
}

std::optional<c10::OperatorHandle> dispatched(const jit::Node& node) {
  const c10::FunctionSchema* schema = node.maybeSchema();
  return schema ? c10::Dispatcher::singleton().findSchema(schema->operator_name()) : std::nullopt;
}

// Without a run to show it, the schema is believed.
bool may_alias(const c10::FunctionSchema& schema) {
  if (schema.arguments().empty() || schema.returns().size() != 1) return false;
  const c10::Argument& self = schema.arguments().front();
  const c10::AliasInfo* result = schema.returns().front().alias_info();
  return result && self.alias_info() &&
         (self.type()->kind() == Kind::TensorType || result->isWrite());
}

// Whether it gives its input, a view or a copy, as the input's type and strides decide.
bool may_copy(const jit::Node& node) {
  static const std::unordered_set<std::string_view> names{
      "alpha_dropout",   "atleast_1d",  "atleast_2d", "atleast_3d",
      "contiguous",      "cpu",         "dropout",    "feature_alpha_dropout",
      "feature_dropout", "flatten",     "ravel",      "reshape",
      "reshape_as",      "sum_to_size", "to",         "type_as"};
  return node.kind().is_aten() && names.contains(node.kind().toUnqualString());
}

bool holds_tensors(const c10::TypePtr& type) {
  return type->kind() == Kind::TensorType || type->kind() == Kind::AnyType ||
         std::ranges::any_of(type->containedTypes(), holds_tensors);
}

// The operators of lists, tuples and dicts pass tensors on as they are.
void mark_containers(const jit::Node& node, Node& imported) {
  if (node.inputs().empty() || dispatched(node)) return;
  const Kind first = node.input(0)->type()->kind();
  if (first != Kind::ListType && first != Kind::DictType && first != Kind::TupleType) return;
  if (imported.attributes.has(aten::kWrites)) imported.attributes.set({aten::kEdits, 1});
  const auto gives_tensors = [](const jit::Value* x) { return holds_tensors(x->type()); };
  if (!imported.attributes.has(aten::kWrites) &&
      std::ranges::none_of(node.outputs(), gives_tensors))
    return;
  Ints shared;
  for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) {
    if (gives_tensors(node.input(i))) shared.push_back(i);
  }
  imported.attributes.set({aten::kMayShare, shared});
}

// The recorder may look inside a custom operator or a Function. It also makes a constant of a
// number that is read from a weight, such as a quantizer's scale.
bool is_for_recorder(const jit::Node& node, const Slots& inputs, const ScriptHost& host) {
  if (node.kind() == c10::aten::Float || node.kind() == c10::aten::Int) {
    return !inputs[0]->attribute.empty();
  }
  if (node.kind().is_aten() || node.kind().is_prim()) return node.kind() == prim::PythonOp;
  // A whole operator's node can take a computed number as it is.
  const auto is_computed_number = [](const Slot& x) { return x->value && x->example->isScalar(); };
  return !host.keeps_whole(node.kind().toQualString()) ||
         std::ranges::none_of(inputs, is_computed_number);
}

Node& add_node(const jit::Node& node, const Values& inputs, const aten::Writer& out) {
  switch (node.kind()) {
    case prim::TupleUnpack:
      return out.node(aten::kUnpack, inputs);
    case prim::NumToTensor:  // a true tensor, unlike a size that Python's code was given
      return out.node("symport::to_tensor", inputs);
    case prim::TupleSlice:
      return *out.call("aten::slice",
                       {{"l", inputs[0]},
                        {"start", out.integer(node.i(c10::attr::beg))},
                        {"end", out.integer(node.i(c10::attr::end))},
                        {"step", out.integer(1)}},
                       "t")
                  .producer();
    case prim::DictConstruct: {
      Values pairs;
      for (size_t i = 0; i < inputs.size(); i += 2) {
        pairs.push_back(out.list({inputs[i], inputs[i + 1]}));
      }
      return out.node(aten::kList, pairs);
    }
    default:
      return out.node(node.kind().toQualString(), inputs);
  }
}

}  // namespace

std::vector<c10::IValue> examples_of(const Slots& slots) {
  std::vector<c10::IValue> examples;
  for (const Slot& slot : slots) examples.push_back(slot->example.value());
  return examples;
}

std::vector<c10::IValue> run_node(jit::Node& node, std::vector<c10::IValue> stack) {
  if (dispatched(node)) {
    node.getOperation()(stack);
    return stack;
  }
  // Many nodes are instructions of the interpreter rather than operators.
  const auto graph = std::make_shared<jit::Graph>();
  jit::Node* copy = graph->appendNode(graph->createClone(
      &node, [&](const jit::Value* input) { return graph->addInput()->setType(input->type()); }));
  for (jit::Value* output : copy->outputs()) graph->registerOutput(output);
  jit::InterpreterState(jit::Code(graph, "node")).run(stack);
  return stack;
}

Slots ScriptImporter::import_operator(const Step& step) {
  const auto& [node, frame, inputs, origin] = step;
  if (only_talks(node)) return {};
  if (std::optional<Slots> folded = fold(step)) return *std::move(folded);
  if (runs_ && is_for_recorder(node, inputs, host_)) return record_operator(step);

  const aten::Writer out = writer(step);
  Node& imported = add_node(node, values_of(inputs, out), out);
  const Slots results = add_outputs(step, imported);
  const c10::FunctionSchema* schema = node.maybeSchema();
  if (schema && !imported.signature) {
    imported.signature = signature_of(*schema);
    if (!runs_ && may_copy(node)) {
      imported.attributes.set({aten::kMayShare, Ints{0}});
    } else if (may_alias(*schema)) {
      imported.attributes.set({aten::kAliases, Ints{0}});
    }
    mark_effects(step, imported, results);
  }
  if (!imported.is(aten::kList)) mark_containers(node, imported);
  if (!runs_) return results;

  set_examples(results, run_node(node, examples_of(inputs)));
  if (asks_for_identity(node)) {
    imported.attributes.set({math::kWereOneObject, inputs[0]->example->is(*inputs[1]->example)});
  }
  mark_quantized(imported, examples_of(results));
  const auto is_tensor = [](const Slots& slots) {
    return !slots.empty() && slots[0]->example->isTensor() && slots[0]->memory.defined();
  };
  if (results.size() == 1 && is_tensor(results) && is_tensor(inputs)) {
    imported.attributes.erase(aten::kAliases);
    if (results[0]->example->isAliasOf(*inputs[0]->example)) {
      imported.attributes.set({aten::kAliases, Ints{0}});
    }
    // A change of shape in place, which the code outside sees too.
    if (depth_ == 0 && inputs[0]->value == results[0]->value) {
      host_.bind(inputs[0]->example->toTensor(), results[0]->value);
    }
  }
  return results;
}

std::optional<Slots> ScriptImporter::fold(const Step& step) {
  const auto& [node, frame, inputs, origin] = step;
  if (asks_for_identity(node) && inputs[0] == inputs[1]) {
    return described(step, {node.kind() == c10::aten::__is__});
  }
  const bool writes = node.maybeSchema() && node.schema().is_mutable();
  // A module's list or dict of plain values may not be edited.
  const auto is_setting = [&](const Slot& slot) {
    return !writes && !slot->attribute.empty() && slot->example &&
           !holds_tensors(slot->example->type());
  };
  const auto is_known = [&](const Slot& slot) {
    return slot->is_static() || is_setting(slot) ||
           (asks_for_type(step.node) && slot->has_one_type && slot->example);
  };
  const auto is_plain = [](const jit::Value* output) { return is_immutable(output->type()); };
  if (node.outputs().empty() || !std::ranges::all_of(inputs, is_known) ||
      !std::ranges::all_of(node.outputs(), is_plain) || node.kind() == prim::Uninitialized ||
      node.kind() == prim::PythonOp) {
    return std::nullopt;
  }
  try {
    return described(step, run_node(node, examples_of(inputs)));
  } catch (const std::exception&) {
    return std::nullopt;  // such as a division by zero in code that is never reached
  }
}

Slots ScriptImporter::record_operator(const Step& step) {
  Stack stack;
  for (const Slot& input : step.inputs) stack.push_back(expose(*input, writer(step), host_));
  host_.record([&] { stack = run_node(step.node, std::move(stack)); });
  for (c10::IValue& result : stack) result = host_.with_traced_numbers(result);
  return described(step, stack);
}

void ScriptImporter::mark_effects(const Step& step, Node& node, const Slots& results) {
  const Slots& inputs = step.inputs;
  if (node.attributes.has(aten::kAliases)) results[0]->memory = inputs[0]->memory;
  const std::optional<c10::OperatorHandle> handle = dispatched(step.node);
  if (handle && handle->hasTag(at::Tag::inplace_view)) {
    // Only the tensor's own shape changes, so this is a view that takes the tensor's place.
    node.set_op(node.op().substr(0, node.op().size() - 1));
    if (inputs[0]->depth == depth_) {
      inputs[0]->value = results[0]->value;
    } else {
      refuse(step, "it changes the shape of a tensor from outside its branch or loop");
    }
    return;
  }
  const Ints writes = written_arguments(step.node.schema());
  if (!writes.empty()) node.attributes.set({aten::kWrites, writes});
  for (const int64_t index : writes) {
    const ScriptValue& target = *inputs[index];
    if (target.memory.defined()) {
      host_.before_write(target.memory);
    } else if (!target.attribute.empty()) {
      refuse(step, fmt::format("the module edits its attribute '{}', but a file keeps nothing "
                               "between calls",
                               target.attribute));
    }
  }
}

void ScriptImporter::refuse(const Step& step, const std::string& reason) {
  aten::refuse(writer(step), reason);
}

aten::Writer ScriptImporter::writer(const Step& step) const {
  return {host_.graph->end(), host_.share(step.origin)};
}

Values ScriptImporter::values_of(const Slots& slots, const aten::Writer& out) const {
  Values values;
  for (const Slot& slot : slots) values.push_back(materialize(*slot, out, host_));
  return values;
}

Slots ScriptImporter::add_outputs(const Step& step, Node& node) const {
  Slots slots;
  for (const jit::Value* output : step.node.outputs()) {
    const size_t index = slots.size();
    slots.push_back(std::make_shared<ScriptValue>(
        ScriptValue{.value = index < node.outputs().size() ? node.output(index) : node.add_output(),
                    .has_one_type = is_one_type(*output->type()),
                    .depth = depth_}));
  }
  return slots;
}

Slots ScriptImporter::described(const Step& step, const Stack& examples) const {
  Slots slots;
  for (const c10::IValue& example : examples) {
    slots.push_back(describe(example, writer(step), host_));
    slots.back()->depth = depth_;
  }
  return slots;
}

void ScriptImporter::set_examples(const Slots& slots, Stack examples) const {
  for (size_t i = 0; i < slots.size(); ++i) {
    set_example(*slots[i], std::move(examples.at(i)), host_);
  }
}

}  // namespace symport
