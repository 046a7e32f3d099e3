// A Concat of one input takes every element type, and is in none of ONNX Runtime's patterns.
#include "passes/onnx/steady/forms.h"

namespace symport::legal {

// Sizes are left out, since runtimes infer shapes from them.
bool can_fence(Value value) {
  return value.producer() && value.type().is_known_tensor() && !is_complex(value.dtype()) &&
         !value.as_dims();
}

void fence(Value value) {
  const Node& producer = *value.producer();
  Graph& graph = producer.graph();
  Node& next = producer.next() ? *producer.next() : graph.end();
  const std::vector<Use> uses = value.uses();

  Value copy = value;
  const auto add = [&](std::string op, Value more, Attributes attributes, const Shape& shape) {
    Node& node = graph.insert(next, std::move(op), more ? Values{copy, more} : Values{copy},
                              std::move(attributes));
    node.origin = producer.origin;
    copy = node.add_output({value.dtype(), shape});
  };
  const bool is_scalar = value.rank() == 0;
  const Value axes =
      is_scalar ? graph.model().constant(Tensor::from_integers(DType::Int64, {1}, {0})) : Value();
  if (is_scalar) add("Unsqueeze", axes, {}, {1});
  // The runtime moves a lone float16 node to float32, along with its neighbours.
  for (int copies = value.dtype() == DType::Float16 ? 2 : 1; copies > 0; --copies) {
    add("Concat", {}, {{"axis", 0}}, Shape(copy.shape()));
  }
  if (is_scalar) add("Squeeze", axes, {}, {});
  for (const Use& use : uses) use.node->set_input(use.index, copy);
}

}  // namespace symport::legal
