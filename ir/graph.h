// One IR for ATen and ONNX nodes. A Model owns every graph, node and value, and frees them
// together.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attributes.h"
#include "ir/error.h"

namespace symport {

class Graph;
class HostKernel;
class Model;
class Node;
struct ValueData;

struct Use {
  Node* node;
  size_t index;
};

// A handle to a graph input, a node's output or a constant. The default one is absent, and stands
// for an optional input that is left out.
class Value {
 public:
  Value() = default;
  explicit Value(ValueData* data) : data_(data) {}

  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Value&) const = default;

  // Numbered densely from 0 within the model, so tables can be vectors.
  size_t id() const;
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  // Raises if the rank is not known.
  const Shape& shape() const;
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  // A negative axis counts from the end.
  const Dim& dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

  // Null for graph inputs and constants.
  Node* producer() const;
  // Null unless the producer is this operator.
  Node* producer(std::string_view op) const;
  size_t output_index() const;
  // Being a graph's output counts as a use, by a node whose op() is kReturn.
  const std::vector<Use>& uses() const;

  // Constants belong to no graph and are visible in all.
  const Tensor* constant() const;
  // The elements of a small int64 tensor of rank 0 or 1, where they are known.
  const std::optional<Shape>& as_dims() const;

  // Graph inputs and weights have names. The writer names the rest.
  const std::string& name() const;

  void set_type(Type type) const;
  void set_dims(Shape dims) const;
  void set_name(std::string name) const;
  void replace_uses_with(Value other) const;

 private:
  friend class Node;
  ValueData& data() const;

  ValueData* data_ = nullptr;
};

using Values = std::vector<Value>;

struct ValueData {
  size_t id = 0;
  Type type;
  Node* producer = nullptr;
  size_t output_index = 0;
  std::vector<Use> uses;
  std::optional<Tensor> constant;
  std::optional<Shape> dims;
  std::string name;
};

// Where in the user's program a node came from.
struct Origin {
  Location location;
  std::string module;  // such as "encoder.layer.0"; empty for the root
  std::string op;      // the PyTorch operator, such as "aten::linear"
};

// The names of a PyTorch operator's arguments, in the order of its node's inputs.
struct Signature {
  std::string overload;
  Strings arguments;
};

class Node {
 public:
  Node(Graph& graph, std::string op) : graph_(&graph), op_(std::move(op)) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  // "Add" for standard ONNX; otherwise "domain::name", such as "aten::add" or "vendor::Mish".
  const std::string& op() const { return op_; }
  bool is(std::string_view op) const { return op_ == op; }
  bool is_standard() const { return op_.find("::") == std::string::npos; }
  void set_op(std::string op) { op_ = std::move(op); }

  const Values& inputs() const { return inputs_; }
  // Absent past the last input.
  Value input(size_t index) const { return index < inputs_.size() ? inputs_[index] : Value(); }
  void set_input(size_t index, Value value);
  void add_input(Value value);
  void set_inputs(const Values& values);

  const Values& outputs() const { return outputs_; }
  Value output(size_t index = 0) const { return outputs_.at(index); }
  Value add_output(Type type = Type::unknown());

  // An integer attribute that is an axis of the first input, made non-negative.
  int64_t axis(std::string_view name, int64_t fallback) const;
  std::vector<Graph*> subgraphs() const;

  Graph& graph() const { return *graph_; }
  // Null past either end of the graph.
  Node* next() const;
  Node* previous() const;

  void move_before(Node& other);
  // Takes the node, and those of its subgraphs, out of the graph and out of its inputs' uses.
  void erase();
  bool is_erased() const { return next_ == nullptr; }

  Attributes attributes;
  std::shared_ptr<const Origin> origin;
  std::shared_ptr<const Signature> signature;   // of a PyTorch operator
  std::shared_ptr<const HostKernel> kernel;     // runs a custom node in this process
  std::map<std::string, std::string> metadata;  // written as the node's metadata_props

 private:
  friend class Graph;
  void unlink();

  Graph* graph_;
  std::string op_;
  Values inputs_;
  std::vector<size_t> use_slots_;  // each input's place in its value's uses, for O(1) removal
  Values outputs_;
  Node* previous_ = nullptr;
  Node* next_ = nullptr;
};

inline constexpr std::string_view kReturn = "graph::Return";

// Nodes in an order of execution. A subgraph may use the values that precede its node.
class Graph {
 public:
  explicit Graph(Model& model);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Model& model() const { return *model_; }

  const Values& inputs() const { return inputs_; }
  Value add_input(Type type, std::string name = {});
  const Values& outputs() const { return end_.inputs(); }
  void add_output(Value value) { end_.add_input(value); }
  void set_outputs(const Values& values) { end_.set_inputs(values); }

  // The node that uses the outputs. Inserting before it appends.
  Node& end() { return end_; }
  Node* first() const { return end_.next(); }
  Node* last() const { return end_.previous(); }
  // A snapshot, so the graph may change while it is walked.
  std::vector<Node*> nodes() const;

  // Adds a node with no outputs yet. Builder is the way to make ONNX nodes with their types.
  Node& insert(Node& before, std::string op, const Values& inputs, Attributes attributes = {});
  Node& append(std::string op, const Values& inputs, Attributes attributes = {});
  // Drops the outputs and erases every node.
  void clear();

 private:
  Model* model_;
  Values inputs_;
  Node end_;
};

class Model {
 public:
  Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  Graph& graph() { return graphs_.front(); }
  const Graph& graph() const { return graphs_.front(); }
  Graph& new_subgraph() { return graphs_.emplace_back(*this); }

  // A named constant is a weight. Small unnamed ones that are equal are one value.
  Value constant(Tensor tensor, std::string name = {});
  // One more than the greatest Value::id().
  size_t value_count() const { return values_.size(); }

  DimTable dims;
  Strings output_names;
  // The inputs that take the file's own last outputs, one each, from the call before.
  Strings caches;
  int opset = kCanonicalOpset;
  std::map<std::string, int> custom_opsets;  // a domain that is missing here has version 1
  std::map<std::string, std::string> metadata;

  // Every symbolic, shape rule and reference kernel speaks this opset.
  static constexpr int kCanonicalOpset = 23;

 private:
  friend class Graph;
  friend class Node;
  Value new_value(Type type);

  std::deque<ValueData> values_;
  std::deque<Node> nodes_;
  std::deque<Graph> graphs_;
  std::map<std::string, Value> small_constants_;
};

// Visits the nodes of a graph and of its subgraphs, each node before its subgraphs.
void walk(const Graph& graph, const std::function<void(Node&)>& visit);

// The first node in that order that passes the test; null if none does.
using NodeTest = std::function<bool(const Node&)>;
const Node* find_node(const Graph& graph, const NodeTest& test);
// The same, of one node and its subgraphs.
const Node* find_node(const Node& node, const NodeTest& test);

// The values that a node's subgraphs use and do not define, in order of first use.
Values captured_values(const Node& node);

// Erases, at every depth, the nodes whose outputs nothing uses.
void erase_dead_nodes(Graph& graph);

}  // namespace symport

template <>
struct std::hash<symport::Value> {
  size_t operator()(const symport::Value& value) const { return value ? value.id() + 1 : 0; }
};
