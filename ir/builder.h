#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "ir/shape_rules/rules.h"

namespace symport {

struct Outputs {
  size_t count;
};

// Computes a node whose inputs are all constants; nothing if it cannot.
using Evaluator = std::function<std::optional<std::vector<Tensor>>(const Node&)>;

// Builds ONNX nodes at the canonical opset. Each node gets its types as it is made. A node that
// exists already is reused, arithmetic on sizes folds into Dims, and so do small constants.
class Builder {
 public:
  explicit Builder(Graph& graph, Evaluator evaluator = {},
                   const ShapeRules& rules = standard_shape_rules());

  Model& model() const { return graph().model(); }
  Graph& graph() const { return scopes_.back().before->graph(); }

  // An absent Value leaves an optional input out.
  Value op(std::string op, Values inputs, Attributes attributes = {});
  Values op(std::string op, Values inputs, Attributes attributes, Outputs outputs);
  // A node with the given output types, which is neither folded nor shared.
  Node& typed_op(std::string op, const Values& inputs, Attributes attributes, const Types& types);

  Value constant(Tensor tensor) const { return model().constant(std::move(tensor)); }
  Value scalar(double value, DType dtype) const;
  Value integer(int64_t value, DType dtype = DType::Int64) const;
  Value integers(const Ints& values) const;  // int64, rank 1

  // An int64 tensor of rank 0 or 1 that holds the dimensions: a constant, or computed at run time.
  Value dim(const Dim& dim);
  Value dims(const Shape& dims);
  // The elements of an integer tensor of constant size, as new symbols where they are not known.
  Shape read_dims(Value value);

  // Declares what the caller knows and the shape rules cannot see, such as that two sizes are one.
  Value with_shape(Value value, const Shape& shape);

  // If: the results of one of the two bodies, by a bool of one element.
  using Body = std::function<Values()>;
  Values branch(Value condition, const Body& then_body, const Body& else_body);

  // Loop. The count (int64) and the condition (bool) are scalars, and either may be absent.
  // Returns the final carried values, then each scanned value stacked over the iterations.
  // The body is built again with looser types if it changes the shape of a carried value.
  struct Iteration {
    Values carried;
    Value proceed = {};  // absent: go on
    Values scanned = {};
  };
  using LoopBody = std::function<Iteration(Value index, const Values& carried)>;
  Values loop(Value count, Value condition, const Values& initial, const LoopBody& body);

  // New nodes carry this origin.
  void set_origin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }
  const std::shared_ptr<const Origin>& origin() const { return origin_; }

  // For passes that walk an existing graph from its first node to its last. Only nodes that were
  // built or adopted are reused, so all of those must precede the place of insertion.
  void insert_before(Node& node) { scopes_.back().before = &node; }
  // Returns an earlier node that computes the same, if there is one.
  Node* adopt(Node& node);
  void enter(Graph& subgraph);
  void leave() { scopes_.pop_back(); }

  // Tells where the sizes in a value's shape can be read. Needed after Value::set_type only.
  void note_sizes(Value value);

 private:
  struct Axis {
    Value value;
    int64_t axis;
  };
  struct Scope {
    Node* before = nullptr;
    std::unordered_multimap<size_t, Node*> nodes = {};
    std::unordered_map<Dim, Axis> axes = {};      // a tensor that has this size
    std::unordered_map<Dim, Axis> elements = {};  // an int64 tensor that holds this number
  };

  Node& insert(std::string op, const Values& inputs, Attributes attributes);
  Node* find_equal(const std::string& op, const Values& inputs, const Attributes& attributes,
                   size_t outputs) const;
  void infer_types(Node& node, size_t outputs);
  std::optional<Values> fold(const Node& node);

  const Axis* find_source(const Dim& dim, std::unordered_map<Dim, Axis> Scope::* table) const;
  Value size_op(std::string op, const Values& inputs, Attributes attributes, const Shape& contents,
                bool is_scalar = false);
  Value compute(const Dim& dim);
  Value compute_atom(const Atom& atom);

  Evaluator evaluator_;
  const ShapeRules* rules_;
  std::vector<Scope> scopes_;
  std::shared_ptr<const Origin> origin_;
};

// Whether two runs of the node on the same inputs may differ.
bool is_random(const Node& node);

}  // namespace symport
