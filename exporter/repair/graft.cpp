#include "exporter/repair/graft.h"

#include <algorithm>

#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// Copies one model's nodes into another, onto its inputs and weights.
class Copier {
 public:
  Copier(const Graph& source, const Graph& target) : model_(target.model()) {
    for (size_t i = 0; i < source.inputs().size(); ++i)
      copies_[source.inputs()[i]] = target.inputs()[i];
    const auto note_constants = [&](const Values& values) {
      for (const Value value : values) {
        if (value.constant()) constants_.emplace(value.name(), value);
      }
    };
    walk(target, [&](const Node& node) { note_constants(node.inputs()); });
  }

  void copy_body(const Graph& source, Graph& target) {
    for (const Node* node = source.first(); node; node = node->next()) {
      Node& copy = aten::copy_node(*node, target.end(), copies_of(node->inputs()));
      for (const Attribute& attribute : node->attributes) {
        Graph* const* body = std::get_if<Graph*>(&attribute.content);
        if (!body) continue;
        Graph& inner = model_.new_subgraph();
        for (const Value input : (*body)->inputs()) copies_[input] = inner.add_input(input.type());
        copy_body(**body, inner);
        copy.attributes.set({attribute.name, &inner});
      }
      for (size_t i = 0; i < node->outputs().size(); ++i) copies_[node->output(i)] = copy.output(i);
    }
    target.set_outputs(copies_of(source.outputs()));
  }

 private:
  Values copies_of(const Values& values) {
    Values copies;
    for (const Value value : values) {
      Value& copy = copies_[value];
      if (!copy) copy = constant_like(value);
      copies.push_back(copy);
    }
    return copies;
  }

  Value constant_like(Value value) {
    for (auto [known, end] = constants_.equal_range(value.name()); known != end; ++known) {
      if (*known->second.constant() == *value.constant()) return known->second;
    }
    return model_.constant(*value.constant(), value.name());
  }

  Model& model_;
  std::unordered_map<Value, Value> copies_;
  std::multimap<std::string, Value> constants_;
};

void mark_required(Node& escape, const Tensor& expected, const std::string& text) {
  escape.attributes.set({kRequire, text});
  escape.attributes.set({"expected", expected});
}

}  // namespace

bool can_graft(const Trace& trace, const Trace& other) {
  const auto is_alike = [](const at::Tensor& a, const at::Tensor& b) {
    return a.dim() == b.dim() && a.scalar_type() == b.scalar_type();
  };
  return std::ranges::equal(trace.results, other.results, is_alike) &&
         std::ranges::equal(trace.states, other.states, {}, &State::name, &State::name);
}

void graft(Trace& trace, const Escape& escape, const Path& other) {
  Graph& graph = trace.model->graph();
  Graph& taken = trace.model->new_subgraph();
  Graph& untaken = trace.model->new_subgraph();
  Copier(other.trace.model->graph(), graph).copy_body(other.trace.model->graph(), untaken);
  while (Node* next = escape.node->next()) next->move_before(taken.end());
  taken.set_outputs(graph.outputs());

  const aten::Writer out(graph.end(), escape.node->origin);
  Value condition = escape.node->input(0);
  if (escape.number == 0) condition = out.call("aten::__not__", {{"self", condition}});
  Node& node = out.node(aten::kIf, {condition}, {{"then", &taken}, {"else", &untaken}});
  Strings axes;
  Ints sizes;
  for (const auto& [axis, size] : other.probe.sizes) {
    axes.push_back(axis);
    sizes.push_back(size);
  }
  node.attributes.set({kElseAxes, axes});
  node.attributes.set({kElseSizes, sizes});
  for (const Value output : taken.outputs()) node.add_output(output.type());
  graph.set_outputs(node.outputs());
}

void require(const Escape& escape, const std::string& text) {
  const DType dtype = escape.kind == Escape::Kind::Branch ? DType::Bool
                      : escape.is_real                    ? DType::Float64
                                                          : DType::Int64;
  const bool is_array = escape.kind == Escape::Kind::Array;
  mark_required(*escape.node,
                is_array ? from_aten(escape.array) : Tensor::from_reals(dtype, {}, {escape.number}),
                text);
}

void require_nonempty(Trace& trace, size_t input, int64_t axis, const std::string& text) {
  Graph& graph = trace.model->graph();
  const aten::Writer out(graph.first() ? *graph.first() : graph.end(),
                         std::make_shared<const Origin>());
  const Value size =
      out.call("aten::size", {{"self", graph.inputs()[input]}, {"dim", out.integer(axis)}}, "int");
  mark_required(out.node(aten::kEscape, {size}), Tensor::from_integers(DType::Bool, {}, {1}), text);
}

}  // namespace symport
