#include "ir/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

namespace symport {
namespace {

// Enough for any shape, padding or list of axes.
constexpr int64_t kSmallConstant = 64;

void collect_captures(const Graph& graph, std::unordered_set<Value>& seen, Values& captured) {
  const auto note = [&](const Values& values) {
    for (const Value value : values) {
      if (value && seen.insert(value).second) captured.push_back(value);
    }
  };
  seen.insert(graph.inputs().begin(), graph.inputs().end());
  for (const Node* node = graph.first(); node; node = node->next()) {
    note(node->inputs());
    for (const Graph* inner : node->subgraphs()) collect_captures(*inner, seen, captured);
    seen.insert(node->outputs().begin(), node->outputs().end());
  }
  note(graph.outputs());
}

}  // namespace

ValueData& Value::data() const {
  if (!data_) fail("a required input is absent");
  return *data_;
}

size_t Value::id() const { return data().id; }
const Type& Value::type() const { return data().type; }
Node* Value::producer() const { return data().producer; }
size_t Value::output_index() const { return data().output_index; }
const std::vector<Use>& Value::uses() const { return data().uses; }
const Tensor* Value::constant() const { return data().constant ? &*data().constant : nullptr; }
const std::optional<Shape>& Value::as_dims() const { return data().dims; }
const std::string& Value::name() const { return data().name; }
void Value::set_type(Type type) const { data().type = std::move(type); }
void Value::set_dims(Shape dims) const { data().dims = std::move(dims); }
void Value::set_name(std::string name) const { data().name = std::move(name); }

const Shape& Value::shape() const {
  if (!type().has_shape) unsupported("the rank of an input is not known");
  return type().shape;
}

Node* Value::producer(std::string_view op) const {
  return producer() && producer()->is(op) ? producer() : nullptr;
}

void Value::replace_uses_with(Value other) const {
  if (other == *this) return;
  while (!uses().empty()) {
    const Use use = uses().back();
    use.node->set_input(use.index, other);
  }
}

void Node::set_input(size_t index, Value value) {
  if (const Value old = inputs_.at(index)) {
    std::vector<Use>& uses = old.data().uses;
    const Use moved = uses[use_slots_[index]] = uses.back();
    moved.node->use_slots_[moved.index] = use_slots_[index];
    uses.pop_back();
  }
  inputs_[index] = value;
  if (value) {
    use_slots_[index] = value.uses().size();
    value.data().uses.push_back({this, index});
  }
}

void Node::add_input(Value value) {
  inputs_.emplace_back();
  use_slots_.emplace_back();
  set_input(inputs_.size() - 1, value);
}

void Node::set_inputs(const Values& values) {
  const Values wanted = values;  // `values` may be this node's own list
  for (size_t i = 0; i < inputs_.size(); ++i) set_input(i, {});
  inputs_.clear();
  use_slots_.clear();
  for (const Value value : wanted) add_input(value);
}

Value Node::add_output(Type type) {
  const Value value = graph_->model().new_value(std::move(type));
  value.data().producer = this;
  value.data().output_index = outputs_.size();
  outputs_.push_back(value);
  return value;
}

int64_t Node::axis(std::string_view name, int64_t fallback) const {
  return normalize_axis(attributes.integer(name, fallback), input(0).rank());
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes) {
    if (auto* const* graph = std::get_if<Graph*>(&attribute.content)) graphs.push_back(*graph);
  }
  return graphs;
}

Node* Node::next() const { return next_ == &graph_->end() ? nullptr : next_; }
Node* Node::previous() const { return previous_ == &graph_->end() ? nullptr : previous_; }

void Node::unlink() {
  if (!next_) return;
  previous_->next_ = next_;
  next_->previous_ = previous_;
  previous_ = next_ = nullptr;
}

void Node::move_before(Node& other) {
  unlink();
  graph_ = other.graph_;
  previous_ = other.previous_;
  next_ = &other;
  previous_->next_ = other.previous_ = this;
}

void Node::erase() {
  for (Graph* inner : subgraphs()) {
    inner->set_outputs({});
    while (Node* last = inner->last()) last->erase();
  }
  set_inputs({});
  unlink();
}

Graph::Graph(Model& model) : model_(&model), end_(*this, std::string(kReturn)) {
  end_.previous_ = end_.next_ = &end_;
}

Value Graph::add_input(Type type, std::string name) {
  const Value value = model_->new_value(std::move(type));
  value.set_name(std::move(name));
  inputs_.push_back(value);
  return value;
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> all;
  for (Node* node = first(); node; node = node->next()) all.push_back(node);
  return all;
}

Node& Graph::insert(Node& before, std::string op, const Values& inputs, Attributes attributes) {
  Node& node = model_->nodes_.emplace_back(*this, std::move(op));
  for (const Value input : inputs) node.add_input(input);
  node.attributes = std::move(attributes);
  node.move_before(before);
  return node;
}

Node& Graph::append(std::string op, const Values& inputs, Attributes attributes) {
  return insert(end_, std::move(op), inputs, std::move(attributes));
}

void Graph::clear() {
  set_outputs({});
  while (Node* node = last()) node->erase();
}

Model::Model() { new_subgraph(); }

Value Model::new_value(Type type) {
  ValueData& data = values_.emplace_back();
  data.id = values_.size() - 1;
  data.type = std::move(type);
  return Value(&data);
}

Value Model::constant(Tensor tensor, std::string name) {
  const bool is_small = name.empty() && tensor.count() <= kSmallConstant;
  Value* shared = nullptr;
  if (is_small) {
    const Bytes bytes = tensor.load();
    std::string key = fmt::format("{}{}", name_of(tensor.dtype()), tensor.sizes());
    key.append(reinterpret_cast<const char*>(bytes.data.data()), bytes.data.size());
    shared = &small_constants_[key];
    if (*shared) return *shared;
  }
  const Value value = new_value(tensor.type());
  if (is_small && tensor.dtype() == DType::Int64 && tensor.sizes().size() <= 1) {
    value.set_dims(to_shape(tensor.integers()));
  }
  value.set_name(std::move(name));
  values_.back().constant = std::move(tensor);
  if (shared) *shared = value;
  return value;
}

void walk(const Graph& graph, const std::function<void(Node&)>& visit) {
  for (Node* node : graph.nodes()) {
    visit(*node);
    for (const Graph* inner : node->subgraphs()) walk(*inner, visit);
  }
}

const Node* find_node(const Graph& graph, const NodeTest& test) {
  for (const Node* node = graph.first(); node; node = node->next()) {
    if (const Node* found = find_node(*node, test)) return found;
  }
  return nullptr;
}

const Node* find_node(const Node& node, const NodeTest& test) {
  if (test(node)) return &node;
  for (const Graph* body : node.subgraphs()) {
    if (const Node* found = find_node(*body, test)) return found;
  }
  return nullptr;
}

Values captured_values(const Node& node) {
  Values captured;
  std::unordered_set<Value> seen;
  for (const Graph* graph : node.subgraphs()) collect_captures(*graph, seen, captured);
  return captured;
}

void erase_dead_nodes(Graph& graph) {
  for (Node* node = graph.last(); node;) {
    Node* const earlier = node->previous();
    if (std::ranges::all_of(node->outputs(), [](Value value) { return value.uses().empty(); })) {
      node->erase();
    } else {
      for (Graph* inner : node->subgraphs()) erase_dead_nodes(*inner);
    }
    node = earlier;
  }
}

}  // namespace symport
