#include "passes/aten/vocabulary.h"

namespace symport::aten {

Node& Writer::node(std::string op, const Values& inputs, Attributes attributes) const {
  Node& node = before_->graph().insert(*before_, std::move(op), inputs, std::move(attributes));
  node.origin = origin_;
  return node;
}

Value Writer::call(std::string op, const std::vector<std::pair<std::string, Value>>& arguments,
                   std::string overload) const {
  Node& called = node(std::move(op), {});
  Signature signature{std::move(overload), {}};
  for (const auto& [name, value] : arguments) {
    signature.arguments.push_back(name);
    called.add_input(value);
  }
  called.signature = std::make_shared<const Signature>(std::move(signature));
  return called.add_output();
}

Value Writer::none() const { return node(kConstant, {}).add_output(); }

Value Writer::boolean(bool value) const {
  return node(kConstant, {}, {{"value", value}, {"bool", true}}).add_output();
}

Value Writer::integer(int64_t value) const {
  return node(kConstant, {}, {{"value", value}}).add_output();
}

Value Writer::real(double value) const {
  return node(kConstant, {}, {{"value", value}}).add_output();
}

Value Writer::text(std::string value) const {
  return node(kConstant, {}, {{"value", std::move(value)}}).add_output();
}

Value Writer::list(const Values& items) const { return node(kList, items).add_output(); }

std::optional<int64_t> constant_integer(Value value) {
  const Node* node = value.producer(kConstant);
  const Attribute* attribute = node ? node->attributes.find("value") : nullptr;
  const int64_t* number = attribute ? std::get_if<int64_t>(&attribute->content) : nullptr;
  return number ? std::optional(*number) : std::nullopt;
}

const Node* unpacking_of(Value list) {
  for (const Use& use : list.uses()) {
    if (use.node->is(kUnpack)) return use.node;
  }
  return nullptr;
}

Values traced_results(const Node& node) {
  Values results;
  for (const Value output : node.outputs()) {
    const Node* unpack = unpacking_of(output);
    for (const Value result : unpack ? unpack->outputs() : Values{output}) {
      if (result.type().is_known_tensor()) results.push_back(result);
    }
  }
  return results;
}

Type as_stored(Type type) {
  if (!is_complex(type.dtype)) return type;
  type.shape.emplace_back(2);
  return {type.dtype == DType::Complex64 ? DType::Float32 : DType::Float64, type.shape};
}

Node& copy_node(const Node& node, Node& before, const Values& inputs) {
  Node& copy = before.graph().insert(before, node.op(), inputs);
  for (const Attribute& attribute : node.attributes) {
    if (!std::holds_alternative<Graph*>(attribute.content)) copy.attributes.set(attribute);
  }
  copy.origin = node.origin;
  copy.signature = node.signature;
  copy.kernel = node.kernel;
  for (const Value output : node.outputs()) copy.add_output(output.type());
  return copy;
}

}  // namespace symport::aten
