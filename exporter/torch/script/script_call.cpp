// The structure of scripted code: calls, objects, tuples, branches and loops.
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "exporter/torch/script/script_importer.h"
#include "ir/scope_exit.h"

namespace symport {
namespace {

namespace jit = torch::jit;
namespace prim = c10::prim;

constexpr int kDeepestCall = 200;

Origin origin_of(const jit::Node& node, const Origin& caller) {
  Origin origin{caller.location, caller.module, node.kind().toQualString()};
  // A loaded module's code is generated, and remembers what from.
  const jit::SourceRange range =
      node.sourceRange().findSourceRangeThatGenerated().value_or(node.sourceRange());
  if (const auto place = range.file_line_col()) {
    const auto& [file, line, column] = *place;
    const auto is_users = [](const std::string& path) {
      return !path.empty() && path.find("/torch/") == std::string::npos;
    };
    if (is_users(file) || !is_users(origin.location.file)) {
      origin.location = {file, static_cast<int>(line)};
    }
  }
  return origin;
}

bool is_function(const jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::FunctionType;
}

bool is_object(const Slot& slot) { return slot->is_static() && slot->example->isObject(); }

std::string join_path(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

// Whether setting the attribute to `next` leaves the module as the next call should find it.
bool is_unchanged(const c10::IValue& first, const c10::IValue& next) {
  if (first.isTensor() && next.isTensor()) {
    const at::Tensor &a = first.toTensor(), &b = next.toTensor();
    return a.dtype() == b.dtype() && a.equal(b);
  }
  if (first.isList() && next.isList()) {
    return std::ranges::equal(first.toListRef(), next.toListRef(), is_unchanged);
  }
  // A flag, such as that a warning has been given, is left to verification.
  return first.isBool() || first == next;
}

}  // namespace

c10::IValue call_script(jit::Function& function, const std::vector<c10::IValue>& arguments,
                        const ScriptHost& host, const Origin& caller) {
  const auto out = [&] { return aten::Writer(host.graph->end(), host.share(caller)); };
  Slots slots;
  for (const c10::IValue& argument : arguments) slots.push_back(describe(argument, out(), host));
  if (!slots.empty() && is_object(slots.front())) slots.front()->attribute = caller.module;
  ScriptImporter importer(host);
  const Slot result = importer.call(function, slots, caller);
  c10::IValue::HashAliasedIValues parts;
  result->example->getSubValues(parts);
  for (const c10::IValue& part : parts) {
    if (part.isObject()) importer.expose_attributes(part.toObjectRef(), out());
  }
  return expose(*result, out(), host);
}

ScriptImporter::~ScriptImporter() {
  for (const auto& [key, attribute] : attributes_) {
    if (key.first->type()->is_module()) attribute.owner->setAttr(key.second, attribute.first);
  }
}

void ScriptImporter::expose_attributes(const c10::ivalue::Object& object, const aten::Writer& out) {
  for (const auto& [key, attribute] : attributes_) {
    if (key.first == &object) {
      attribute.owner->setAttr(key.second, expose(*attribute.slot, out, host_));
    }
  }
}

Slot ScriptImporter::call(jit::Function& function, const Slots& arguments, const Origin& caller) {
  if (!function.isGraphFunction() || calls_ == kDeepestCall) {
    fail("{}: the call of '{}' cannot be inlined", to_string(caller.location), function.name());
  }
  function.ensure_defined();
  ++calls_;
  Frame frame{caller};
  const Slots results =
      import_block(*jit::toGraphFunction(function).graph()->block(), arguments, frame);
  --calls_;
  return results.at(0);
}

Slots ScriptImporter::import_block(jit::Block& block, const Slots& inputs, Frame& frame) {
  const auto bind = [&](c10::ArrayRef<jit::Value*> values, const Slots& slots) {
    for (size_t i = 0; i < values.size(); ++i) frame.slots[values[i]] = slots.at(i);
  };
  const auto find = [&](c10::ArrayRef<jit::Value*> values) {
    Slots slots;
    for (const jit::Value* value : values) {
      if (!is_function(value)) slots.push_back(frame.slots.at(value));
    }
    return slots;
  };
  bind(block.inputs(), inputs);
  for (jit::Node* node : block.nodes()) {
    if (node->kind() == prim::Constant && is_function(node->output())) continue;
    // A node without a source line takes that of the one before.
    frame.origin = origin_of(*node, frame.origin);
    bind(node->outputs(), import_node({*node, frame, find(node->inputs()), frame.origin}));
  }
  return find(block.outputs());
}

Slots ScriptImporter::import_node(const Step& step) {
  const auto& [node, frame, inputs, origin] = step;
  const bool is_on_object = !inputs.empty() && is_object(inputs.front());
  switch (node.kind()) {
    case prim::Constant:
      return described(step, {*jit::toIValue(node.output())});
    case prim::CallFunction:
      return {
          call(*node.input(0)->type()->expectRef<c10::FunctionType>().function(), inputs, origin)};
    case prim::CallMethod:
      if (is_on_object) return {call_method(step, node.s(c10::attr::name), inputs)};
      break;
    case prim::Enter:
      if (is_on_object) return {call_method(step, "__enter__", inputs)};
      break;
    case prim::Exit: {
      const Slot none = static_slot({});
      if (is_on_object) return {call_method(step, "__exit__", {inputs[0], none, none, none})};
      break;
    }
    case prim::CreateObject:
      return described(step, run_node(node, {}));
    case prim::GetAttr:
      if (is_on_object) return {get_attribute(step)};
      break;
    case prim::SetAttr:
      set_attribute(step);
      return {};
    case prim::TupleConstruct:
    case prim::TupleUnpack:
    case prim::TupleIndex:
    case prim::TupleSlice:
      return import_tuple_operator(step);
    case prim::unchecked_cast:
      return inputs;
    case prim::If:
      return import_if(step);
    case prim::Loop:
      return import_loop(step);
    default:
      break;
  }
  return import_operator(step);
}

Slot ScriptImporter::call_method(const Step& step, const std::string& name,
                                 const Slots& arguments) {
  const ScriptValue& self = *arguments.front();
  const c10::ClassTypePtr type = self.example->toObjectRef().type();
  Origin origin = step.origin;
  if (type->is_module()) origin.module = self.attribute;
  return call(type->getMethod(name), arguments, origin);
}

Slots ScriptImporter::import_tuple_operator(const Step& step) {
  const auto& [node, frame, inputs, origin] = step;
  if (node.kind() == prim::TupleConstruct) {
    const Slot tuple = std::make_shared<ScriptValue>(ScriptValue{.items = inputs});
    const auto has_example = [](const Slot& item) { return item->example.has_value(); };
    if (std::ranges::all_of(inputs, has_example)) {
      tuple->example = run_node(node, examples_of(inputs)).front();
    }
    return {tuple};
  }
  const std::optional<Slots>& items = inputs.front()->items;
  if (items && node.kind() == prim::TupleUnpack) return *items;
  if (items && node.kind() == prim::TupleIndex && inputs[1]->is_static()) {
    return {items->at(normalize_axis(inputs[1]->example->toInt(), std::ssize(*items)))};
  }
  return import_operator(step);
}

Slot ScriptImporter::get_attribute(const Step& step) {
  const auto object = step.inputs.front()->example->toObject();
  const std::string& name = step.node.s(c10::attr::name);
  const auto [entry, is_new] = attributes_.try_emplace({object.get(), name});
  if (is_new) {
    // Outside any branch, so that every later use can see it.
    const c10::IValue first = object->getAttr(name);
    const Slot slot = describe(first, {outermost_.end(), host_.share(step.origin)}, host_);
    slot->attribute = join_path(step.inputs.front()->attribute, name);
    entry->second = {object, slot, first, true};
  }
  return entry->second.slot;
}

void ScriptImporter::set_attribute(const Step& step) {
  const Slot& owner = step.inputs[0];
  const Slot& next = step.inputs[1];
  const std::string& name = step.node.s(c10::attr::name);
  const std::string path = join_path(owner->attribute, name);
  if (!is_object(owner) || owner->depth != depth_) {
    return refuse(step, fmt::format("the attribute '{}' is set inside a branch or a loop. Use a "
                                    "local variable",
                                    path));
  }
  const auto object = owner->example->toObject();
  Attribute& attribute =
      attributes_.try_emplace({object.get(), name}, object, nullptr, object->getAttr(name), false)
          .first->second;
  if (attribute.was_read && next->example && !is_unchanged(attribute.first, *next->example)) {
    refuse(step, fmt::format("the module reads its attribute '{}' and then sets it, but a file "
                             "keeps nothing between calls. Write to a buffer in place and export "
                             "with state=\"io\", or pass the state in and out of forward",
                             path));
  }
  attribute.slot = next;
  if (next->example) object->setAttr(name, *next->example);
}

std::pair<Graph*, Slots> ScriptImporter::import_body(const Step& step, size_t block, bool runs,
                                                     const Slots& inputs) {
  Graph& body = outermost_.model().new_subgraph();
  Graph* const outer = std::exchange(host_.graph, &body);
  const bool ran = std::exchange(runs_, runs);
  ++depth_;
  const ScopeExit leave([&] {
    host_.graph = outer;
    runs_ = ran;
    --depth_;
  });
  Slots own;
  for (const Slot& input : inputs) {
    own.push_back(
        std::make_shared<ScriptValue>(ScriptValue{.value = body.add_input(Type::unknown()),
                                                  .example = runs ? input->example : std::nullopt,
                                                  .memory = input->memory,
                                                  .has_one_type = false,
                                                  .depth = depth_}));
  }
  Slots results = import_block(*step.node.blocks()[block], own, step.frame);
  body.set_outputs(values_of(results, writer(step)));
  return {&body, std::move(results)};
}

Slots ScriptImporter::import_if(const Step& step) {
  const Slot& condition = step.inputs.front();
  if (condition->is_static()) {
    return import_block(*step.node.blocks()[condition->example->toBool() ? 0 : 1], {}, step.frame);
  }
  const bool holds = runs_ && condition->example->toBool();
  const auto [yes, then_results] = import_body(step, 0, holds, {});
  const auto [no, else_results] = import_body(step, 1, runs_ && !holds, {});
  const Slots results = add_outputs(
      step, writer(step).node(aten::kIf, {condition->value}, {{"then", yes}, {"else", no}}));
  if (runs_) set_examples(results, examples_of(holds ? then_results : else_results));
  return results;
}

// The first iteration runs as it is imported.
Slots ScriptImporter::import_loop(const Step& step) {
  const Slots& inputs = step.inputs;
  const bool iterates = runs_ && inputs[0]->example->toInt() > 0 && inputs[1]->example->toBool();
  Slots carried(inputs.begin() + 1, inputs.end());
  carried.front() = static_slot(0);
  const auto [body, first] = import_body(step, 0, iterates, carried);
  const aten::Writer out = writer(step);
  const Slots results =
      add_outputs(step, out.node(aten::kLoop, values_of(inputs, out), {{"body", body}}));
  if (runs_) {
    const Stack last = iterates ? finish_loop(step, examples_of(first)) : examples_of(carried);
    set_examples(results, {last.begin() + 1, last.end()});
  }
  return results;
}

ScriptImporter::Stack ScriptImporter::finish_loop(const Step& step, Stack stack) {
  const auto graph = std::make_shared<jit::Graph>();
  Stack captured;
  std::unordered_map<const jit::Value*, jit::Value*> copies;
  graph->block()->cloneFrom(step.node.blocks()[0], [&](jit::Value* outer) {
    jit::Value*& copy = copies[outer];
    if (copy) return copy;
    if (is_function(outer)) {
      return copy = graph->prependNode(graph->createClone(outer->node(), {}))->output();
    }
    captured.push_back(*step.frame.slots.at(outer)->example);
    return copy = graph->addInput()->setType(outer->type());
  });
  const jit::Code code(graph, "loop");
  for (int64_t index = 1; index < step.inputs[0]->example->toInt() && stack[0].toBool(); ++index) {
    stack.front() = index;
    stack.insert(stack.end(), captured.begin(), captured.end());
    jit::InterpreterState(code).run(stack);
  }
  return stack;
}

}  // namespace symport
