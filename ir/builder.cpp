// Making, sharing and folding nodes. Sizes are in builder_dims.cpp, If and Loop in
// builder_flow.cpp.
#include "ir/builder.h"

#include <algorithm>

#include "ir/contents.h"
#include "ir/hash.h"
#include "ir/sizes.h"

namespace symport {
namespace {

// Larger constants are left to the folding pass, which knows what a file should store.
constexpr int64_t kLargestFolded = 256;

// Nodes that differ in nothing but an attribute may be many, as fills with different values are.
struct AttributeHash {
  template <typename T>
  size_t operator()(const T& plain) const {
    return std::hash<T>()(plain);
  }
  template <typename T>
  size_t operator()(const std::vector<T>& list) const {
    size_t seed = 0;
    for (const T& item : list) seed = mix_hash(seed, (*this)(item));
    return seed;
  }
  size_t operator()(const Tensor& tensor) const {
    const bool is_number = tensor.count() == 1 && !is_complex(tensor.dtype());
    return is_number ? (*this)(tensor.reals()) : (*this)(tensor.sizes());
  }
};

size_t hash_of(const std::string& op, const Values& inputs, const Attributes& attributes) {
  size_t seed = std::hash<std::string>()(op);
  for (const Value input : inputs) seed = mix_hash(seed, std::hash<Value>()(input));
  for (const Attribute& attribute : attributes) {
    seed = mix_hash(seed, std::visit(AttributeHash(), attribute.content));
  }
  return seed;
}

// A rule may build and erase one node again and again, and each search would pass all of those.
void forget_erased(std::unordered_multimap<size_t, Node*>& nodes, size_t hash) {
  for (auto [entry, end] = nodes.equal_range(hash); entry != end;) {
    entry = entry->second->is_erased() ? nodes.erase(entry) : std::next(entry);
  }
}

bool is_small(const Type& type) {
  const std::optional<int64_t> count = product(type.shape).constant();
  return type.is_known_tensor() && count && *count <= kLargestFolded;
}

bool is_foldable(const Node& node) {
  const auto is_literal = [](Value input) {
    return !input || (input.constant() && input.name().empty() && is_small(input.type()));
  };
  return node.is_standard() && !is_random(node) && std::ranges::all_of(node.inputs(), is_literal) &&
         std::ranges::all_of(node.outputs(), is_small, &Value::type);
}

}  // namespace

bool is_random(const Node& node) {
  return node.op().starts_with("Random") || node.is("Bernoulli") || node.is("Multinomial") ||
         (node.is("Dropout") && node.input(2));
}

Builder::Builder(Graph& graph, Evaluator evaluator, const ShapeRules& rules)
    : evaluator_(std::move(evaluator)), rules_(&rules) {
  enter(graph);
}

void Builder::enter(Graph& subgraph) {
  scopes_.push_back({&subgraph.end()});
  for (const Value input : subgraph.inputs()) note_sizes(input);
}

Value Builder::op(std::string op, Values inputs, Attributes attributes) {
  return this->op(std::move(op), std::move(inputs), std::move(attributes), Outputs{1}).front();
}

Values Builder::op(std::string op, Values inputs, Attributes attributes, Outputs outputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  if (const Node* same = find_equal(op, inputs, attributes, outputs.count)) return same->outputs();

  Node& node = insert(std::move(op), inputs, std::move(attributes));
  try {
    infer_types(node, outputs.count);
  } catch (...) {
    node.erase();
    throw;
  }
  if (std::optional<Values> folded = fold(node)) {
    node.erase();
    return *std::move(folded);
  }
  adopt(node);
  return node.outputs();
}

Node& Builder::typed_op(std::string op, const Values& inputs, Attributes attributes,
                        const Types& types) {
  Node& node = insert(std::move(op), inputs, std::move(attributes));
  for (const Type& type : types) note_sizes(node.add_output(type));
  return node;
}

Node& Builder::insert(std::string op, const Values& inputs, Attributes attributes) {
  Node& node = graph().insert(*scopes_.back().before, std::move(op), inputs, std::move(attributes));
  node.origin = origin_;
  return node;
}

Node* Builder::find_equal(const std::string& op, const Values& inputs, const Attributes& attributes,
                          size_t outputs) const {
  const size_t hash = hash_of(op, inputs, attributes);
  for (const Scope& scope : scopes_) {
    for (auto [entry, end] = scope.nodes.equal_range(hash); entry != end; ++entry) {
      Node& node = *entry->second;
      if (!node.is_erased() && node.is(op) && node.inputs() == inputs &&
          node.outputs().size() == outputs && node.attributes == attributes) {
        return &node;
      }
    }
  }
  return nullptr;
}

Node* Builder::adopt(Node& node) {
  if (node.is_standard() && !is_random(node) && node.subgraphs().empty()) {
    Node* same = find_equal(node.op(), node.inputs(), node.attributes, node.outputs().size());
    if (same && same != &node) return same;
    const size_t hash = hash_of(node.op(), node.inputs(), node.attributes);
    forget_erased(scopes_.back().nodes, hash);
    scopes_.back().nodes.emplace(hash, &node);
  }
  for (const Value output : node.outputs()) note_sizes(output);
  return nullptr;
}

void Builder::infer_types(Node& node, size_t outputs) {
  for (size_t i = 0; i < outputs; ++i) node.add_output();
  const ShapeRule* rule = rules_->find(node.op());
  if (!rule && node.is_standard()) unsupported("ONNX operator {} has no shape rule", node.op());
  const bool inputs_are_known = std::ranges::all_of(node.inputs(), [](Value input) {
    return !input || input.type().is_sequence || input.type().is_known_tensor();
  });
  if (!rule || !inputs_are_known) return;

  Types types = (*rule)(node, model().dims);
  if (types.size() < outputs) {
    fail("{} has {} outputs, but its shape rule gives {}", node.op(), outputs, types.size());
  }
  for (size_t i = 0; i < outputs; ++i) {
    for (Dim& size : types[i].shape) {
      if (is_unwieldy(size)) size = types[i].is_sequence ? Type::kVaries : model().dims.fresh();
    }
    node.output(i).set_type(std::move(types[i]));
  }
}

std::optional<Values> Builder::fold(const Node& node) {
  if (const std::optional<Shape> contents = known_contents(node)) {
    const Type type = node.output().type();
    if (const std::optional<Ints> numbers = constant_sizes(*contents)) {
      return Values{
          constant(Tensor::from_integers(type.dtype, *constant_sizes(type.shape), *numbers))};
    }
    return Values{type.shape.empty() ? dim(contents->front()) : dims(*contents)};
  }
  if (!evaluator_ || !is_foldable(node)) return std::nullopt;
  const std::optional<std::vector<Tensor>> tensors = evaluator_(node);
  if (!tensors) return std::nullopt;
  Values results;
  for (size_t i = 0; i < node.outputs().size(); ++i) results.push_back(constant(tensors->at(i)));
  return results;
}

Value Builder::scalar(double value, DType dtype) const {
  return constant(Tensor::from_reals(dtype, {}, {value}));
}

Value Builder::integer(int64_t value, DType dtype) const {
  return constant(Tensor::from_integers(dtype, {}, {value}));
}

Value Builder::integers(const Ints& values) const {
  return constant(Tensor::from_integers(DType::Int64, {std::ssize(values)}, values));
}

Value Builder::with_shape(Value value, const Shape& shape) {
  const Type& known = value.type();
  Shape claim = shape;
  for (size_t axis = 0; axis < claim.size() && claim.size() == known.shape.size(); ++axis) {
    if (is_unwieldy(claim[axis])) claim[axis] = known.shape[axis];
  }
  if (known.has_shape && known.shape == claim) return value;
  // A node of its own, since the value may be shared with users for which the claim is not made.
  return typed_op("Identity", {value}, {}, {{value.dtype(), claim}}).output();
}

}  // namespace symport
