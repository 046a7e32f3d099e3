#include <algorithm>
#include <unordered_map>

#include "ir/ops.h"
#include "symbolics/custom/sketch.h"
#include "symbolics/custom/stand_in.h"

namespace symport {
namespace {

bool is_typed(Value value) {
  return !value || value.type().is_sequence || value.type().is_known_tensor();
}

bool has_rules(const Node& node) {
  if (!node.is("If") && !node.is("Loop")) return standard_shape_rules().find(node.op()) != nullptr;
  return std::ranges::all_of(node.subgraphs(), [](const Graph* body) {
    return std::ranges::all_of(body->nodes(), [](const Node* inner) { return has_rules(*inner); });
  });
}

class Replayer {
 public:
  explicit Replayer(Builder& g) : g_(g) {}

  Values run(const Graph& graph, const Values& inputs) {
    if (inputs.size() != graph.inputs().size()) {
      fail("its symbolic writes a block with {} inputs where {} are due", graph.inputs().size(),
           inputs.size());
    }
    bind(graph.inputs(), inputs);
    for (const Node* node = graph.first(); node; node = node->next()) {
      bind(node->outputs(), build(*node));
    }
    return read(graph.outputs());
  }

  // Last of all, so that nothing is computed from a declaration, which may be false.
  void declare(const Graph& sketch) {
    for (const auto& [drawn, built] : copied_) {
      const bool is_result = std::ranges::count(sketch.outputs(), drawn) > 0;
      if (is_result || !built.producer()->is_standard()) built.set_type(drawn.type());
    }
  }

 private:
  void bind(const Values& drawn, const Values& built) {
    if (drawn.size() != built.size()) {
      fail("its symbolic writes a node with {} outputs whose block gives {}", drawn.size(),
           built.size());
    }
    for (size_t i = 0; i < drawn.size(); ++i) values_[drawn[i]] = built[i];
  }

  Values read(const Values& drawn) {
    Values built;
    for (const Value value : drawn) {
      if (value && value.constant()) values_.try_emplace(value, g_.constant(*value.constant()));
      built.push_back(value ? values_.at(value) : Value());
    }
    return built;
  }

  Values build(const Node& node) {
    const Values inputs = read(node.inputs());
    if (!has_rules(node) || !std::ranges::all_of(inputs, is_typed) ||
        !std::ranges::all_of(read(captured_values(node)), is_typed)) {
      return copy(node, inputs);
    }
    try {
      if (node.is("If")) return build_if(node, inputs);
      if (node.is("Loop")) return build_loop(node, inputs);
      return g_.op(node.op(), inputs, node.attributes, Outputs{node.outputs().size()});
    } catch (const Unsupported&) {
      return copy(node, inputs);
    } catch (const std::exception& error) {
      fail("its symbolic writes an invalid {}: {}", node.op(), error.what());
    }
  }

  Values build_if(const Node& node, const Values& inputs) {
    const auto side = [&](const char* name) {
      return [this, &body = node.attributes.graph(name)] { return run(body, {}); };
    };
    return g_.branch(inputs.at(0), side("then_branch"), side("else_branch"));
  }

  Values build_loop(const Node& node, Values inputs) {
    inputs.resize(std::max<size_t>(inputs.size(), 2));
    const auto scalar = [&](Value x) { return x ? reshape(g_, x, {}) : x; };
    const Value yes = g_.scalar(1, DType::Bool);
    const Value condition = scalar(inputs[1]);
    const auto step = [&](Value index, const Values& carried) {
      Values given{index, yes};
      given.insert(given.end(), carried.begin(), carried.end());
      const Values made = run(node.attributes.graph("body"), given);
      if (made.size() <= carried.size()) fail("its body has too few outputs");
      const auto scanned = made.begin() + 1 + std::ssize(carried);
      const Value proceed = condition && made[0] != yes ? scalar(made[0]) : Value();
      return Builder::Iteration{{made.begin() + 1, scanned}, proceed, {scanned, made.end()}};
    };
    return g_.loop(scalar(inputs[0]), condition == yes ? Value() : condition,
                   {inputs.begin() + 2, inputs.end()}, step);
  }

  Values copy(const Node& node, const Values& inputs) {
    Attributes attributes;
    for (const Attribute& attribute : node.attributes) {
      Graph* const* body = std::get_if<Graph*>(&attribute.content);
      attributes.set(body ? Attribute(attribute.name, &copy_body(node, **body)) : attribute);
    }
    const Types unknown(node.outputs().size(), Type::unknown());
    const Values outputs = pin(g_.typed_op(node.op(), inputs, attributes, unknown)).outputs();
    for (size_t i = 0; i < outputs.size(); ++i) copied_.emplace_back(node.output(i), outputs[i]);
    return outputs;
  }

  Graph& copy_body(const Node& owner, const Graph& drawn) {
    Graph& body = g_.model().new_subgraph();
    if (owner.is("Loop")) {
      body.add_input({DType::Int64, {}});
      body.add_input({DType::Bool, {}});
    }
    while (body.inputs().size() < drawn.inputs().size()) body.add_input(Type::unknown());
    build_into(g_, body, [&] { return run(drawn, body.inputs()); });
    return body;
  }

  Builder& g_;
  std::unordered_map<Value, Value> values_;
  std::vector<std::pair<Value, Value>> copied_;
};

}  // namespace

Values replay(Builder& g, const Graph& sketch, const Values& inputs) {
  Replayer replayer(g);
  Values outputs = replayer.run(sketch, inputs);
  replayer.declare(sketch);
  return outputs;
}

Node& pin(Node& node) {
  const std::string type = node.op().substr(node.op().rfind(':') + 1);
  const bool has_module = node.origin && !node.origin->module.empty();
  node.metadata["name"] = has_module ? node.origin->module + "/" + type : type;
  return node;
}

}  // namespace symport
