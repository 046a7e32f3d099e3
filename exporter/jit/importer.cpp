#include "exporter/jit/importer.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>

namespace symport {
namespace {

namespace jit = torch::jit;

// A scripted function may call itself, and then inlining would not end.
constexpr int kDeepestCall = 200;
thread_local int call_depth = 0;

Origin origin_of(const jit::Node& node, const Origin& caller) {
  Origin origin{caller.location, caller.module, node.kind().toQualString()};
  if (const auto place = node.sourceRange().file_line_col()) {
    const auto& [file, line, column] = *place;
    const bool is_pytorchs = file.find("/torch/") != std::string::npos;
    if (!is_pytorchs) origin.location = {file, static_cast<int>(line)};
  }
  return origin;
}

// No run shows what a scripted node aliases, so its schema is believed. A conversion usually
// copies.
void mark_aliases(Node& node, const c10::FunctionSchema& schema) {
  if (const Ints writes = written_arguments(schema); !writes.empty()) {
    node.attributes.set({aten::kWrites, writes});
  }
  if (schema.arguments().empty() || schema.returns().size() != 1 || node.is("aten::to")) return;
  const c10::Argument& self = schema.arguments().front();
  const bool is_tensor = self.type()->kind() == c10::TypeKind::TensorType;
  if (schema.returns().front().alias_info() && self.alias_info() &&
      (is_tensor || self.alias_info()->isWrite())) {
    node.attributes.set({aten::kAliases, Ints{0}});
  }
}

std::string op_of(const jit::Node& node, bool inside_script) {
  if (node.kind() == c10::prim::TupleConstruct) return aten::kList;
  if (node.kind() == c10::prim::TupleUnpack) return aten::kUnpack;
  if (node.kind() == c10::prim::NumToTensor && inside_script) return "symport::to_tensor";
  return node.kind().toQualString();
}

}  // namespace

Value JitImporter::find(const jit::Value* jit) const {
  const auto found = values_.find(jit);
  return found == values_.end() ? Value() : found->second;
}

Value JitImporter::value_of(const jit::Value* jit, const aten::Writer& out) const {
  const Value value = find(jit);
  return value ? value : import_value(out, objects_.at(jit), resolve_);
}

Values JitImporter::values_of(c10::ArrayRef<jit::Value*> jit, const aten::Writer& out) const {
  Values values;
  for (const jit::Value* each : jit) values.push_back(value_of(each, out));
  return values;
}

void JitImporter::bind_constant(const jit::Value* jit, const c10::IValue& value,
                                const aten::Writer& out) {
  if (value.isObject()) {
    bind_object(jit, value);
  } else {
    bind(jit, import_value(out, value, resolve_));
  }
}

void JitImporter::import_node(jit::Node& node, Graph& graph, const Origin& caller) {
  const auto origin = std::make_shared<const Origin>(origin_of(node, caller));
  const aten::Writer out(graph.end(), origin);
  const jit::NodeKind kind = node.kind();
  if (kind == c10::prim::Constant) {
    if (node.output()->type()->kind() == c10::TypeKind::FunctionType) return;
    return bind_constant(node.output(), *jit::toIValue(node.output()), out);
  }
  if (kind == c10::prim::GetAttr && objects_.contains(node.input())) {
    const c10::IValue attribute =
        objects_.at(node.input()).toObject()->getAttr(node.s(c10::attr::name));
    return bind_constant(node.output(), attribute, out);
  }
  if (kind == c10::prim::CallFunction ||
      (kind == c10::prim::CallMethod && objects_.contains(node.input(0)))) {
    return inline_call(node, graph, *origin);
  }
  if (kind == c10::prim::SetAttr) {
    fail(
        "{}: the scripted module sets its attribute '{}', which a file cannot keep between calls. "
        "Pass the state in and out as tensors.",
        to_string(origin->location), node.s(c10::attr::name));
  }

  Node& imported = out.node(op_of(node, inside_script_), values_of(node.inputs(), out));
  if (kind == c10::prim::If) {
    imported.attributes.set({"then", &import_block(*node.blocks()[0], graph.model(), *origin)});
    imported.attributes.set({"else", &import_block(*node.blocks()[1], graph.model(), *origin)});
  } else if (kind == c10::prim::Loop) {
    imported.attributes.set({"body", &import_block(*node.blocks()[0], graph.model(), *origin)});
  } else if (const c10::FunctionSchema* schema = node.maybeSchema()) {
    imported.signature = signature_of(*schema);
    mark_aliases(imported, *schema);
  }
  for (const jit::Value* output : node.outputs()) bind(output, imported.add_output());
}

Graph& JitImporter::import_block(jit::Block& block, Model& model, const Origin& origin) {
  Graph& graph = model.new_subgraph();
  for (const jit::Value* input : block.inputs()) bind(input, graph.add_input(Type::unknown()));
  for (jit::Node* node : block.nodes()) import_node(*node, graph, origin);
  graph.set_outputs(values_of(block.outputs(), {graph.end(), nullptr}));
  return graph;
}

void JitImporter::inline_call(jit::Node& node, Graph& graph, const Origin& origin) {
  const bool is_method = node.kind() == c10::prim::CallMethod;
  jit::Function& function =
      is_method ? objects_.at(node.input(0)).toObject()->type()->getMethod(node.s(c10::attr::name))
                : *node.input(0)->type()->expectRef<c10::FunctionType>().function();
  if (!function.isGraphFunction() || call_depth >= kDeepestCall) {
    fail("{}: the call of '{}' cannot be inlined", to_string(origin.location), function.name());
  }
  jit::Graph& body = *jit::toGraphFunction(function).graph();

  JitImporter callee(resolve_);
  callee.inside_script_ = true;
  const auto hand_over = [](const JitImporter& from, const jit::Value* source, JitImporter& to,
                            const jit::Value* target) {
    if (const Value value = from.find(source)) return to.bind(target, value);
    to.bind_object(target, from.objects_.at(source));
  };
  const c10::ArrayRef<jit::Value*> arguments = node.inputs().slice(is_method ? 0 : 1);
  for (size_t i = 0; i < arguments.size(); ++i)
    hand_over(*this, arguments[i], callee, body.inputs()[i]);
  ++call_depth;
  const auto leave = c10::make_scope_exit([] { --call_depth; });
  for (jit::Node* inner : body.nodes()) callee.import_node(*inner, graph, origin);
  hand_over(callee, body.outputs().front(), *this, node.output());
}

}  // namespace symport
