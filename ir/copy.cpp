#include "ir/copy.h"

namespace symport {
namespace {

class Copier {
 public:
  Copier(const Model& source, Model& target) : target_(target), copies_(source.value_count()) {}

  void copy(const Graph& from, Graph& to) {
    for (const Value input : from.inputs()) note(input, to.add_input(input.type()));
    for (const Node* node = from.first(); node; node = node->next()) {
      Node& added = to.append(node->op(), copies_of(node->inputs()), node->attributes);
      added.origin = node->origin;
      added.signature = node->signature;
      added.kernel = node->kernel;
      added.metadata = node->metadata;
      for (const Attribute& attribute : node->attributes) {
        Graph* const* body = std::get_if<Graph*>(&attribute.content);
        if (!body) continue;
        Graph& inner = target_.new_subgraph();
        copy(**body, inner);
        added.attributes.set({attribute.name, &inner});
      }
      for (const Value output : node->outputs()) note(output, added.add_output(output.type()));
    }
    to.set_outputs(copies_of(from.outputs()));
  }

 private:
  void note(Value value, Value copy) {
    copy.set_name(value.name());
    if (const std::optional<Shape>& dims = value.as_dims()) copy.set_dims(*dims);
    copies_[value.id()] = copy;
  }

  Values copies_of(Values values) {
    for (Value& value : values) {
      if (!value) continue;
      if (const Tensor* constant = value.constant(); constant && !copies_[value.id()])
        copies_[value.id()] = target_.constant(*constant, value.name());
      value = copies_[value.id()];
    }
    return values;
  }

  Model& target_;
  Values copies_;  // by the source's ids
};

}  // namespace

std::unique_ptr<Model> copy_of(const Model& model) {
  auto copy = std::make_unique<Model>();
  copy->dims = model.dims;
  copy->output_names = model.output_names;
  copy->caches = model.caches;
  copy->opset = model.opset;
  copy->custom_opsets = model.custom_opsets;
  copy->metadata = model.metadata;
  Copier(model, *copy).copy(model.graph(), copy->graph());
  return copy;
}

}  // namespace symport
