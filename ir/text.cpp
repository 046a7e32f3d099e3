#include "ir/text.h"

#include <fmt/ranges.h>

#include <type_traits>
#include <unordered_map>

namespace symport {
namespace {

constexpr int64_t kMostElementsShown = 8;

std::string tensor_text(const Tensor& tensor) {
  if (tensor.count() > kMostElementsShown || is_complex(tensor.dtype())) {
    return fmt::format("<{}>", to_string(tensor.type()));
  }
  const std::string elements = is_floating(tensor.dtype())
                                   ? fmt::format("{:g}", fmt::join(tensor.reals(), ", "))
                                   : fmt::format("{}", fmt::join(tensor.integers(), ", "));
  if (tensor.dtype() == DType::Int64 && tensor.sizes().size() <= 1) {
    return tensor.sizes().empty() ? elements : fmt::format("[{}]", elements);
  }
  return fmt::format("{}({})", to_string(tensor.type()), elements);
}

class Printer {
 public:
  std::string graph_text(const Graph& graph, size_t indent) {
    const std::string margin(indent + 2, ' ');
    std::string text = fmt::format("graph({}) {{\n", list(graph.inputs(), true));
    for (const Node* node = graph.first(); node; node = node->next()) {
      text += margin + node_text(*node, indent + 2) + "\n";
    }
    text += fmt::format("{}return {}\n", margin, list(graph.outputs(), false));
    return text + std::string(indent, ' ') + "}";
  }

 private:
  std::string value_text(Value value) {
    if (!value) return "_";
    if (!value.name().empty()) return "%" + value.name();
    if (value.constant()) return tensor_text(*value.constant());
    return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  std::string list(const Values& values, bool with_types) {
    Strings parts;
    for (const Value value : values) {
      parts.push_back(value_text(value) + (with_types ? ": " + to_string(value.type()) : ""));
    }
    return fmt::to_string(fmt::join(parts, ", "));
  }

  std::string node_text(const Node& node, size_t indent) {
    std::string text = list(node.outputs(), true);
    text += fmt::format(" = {}({})", node.op(), list(node.inputs(), false));
    Strings attributes;
    for (const Attribute& attribute : node.attributes) {
      const auto content_text = [&]<typename T>(const T& content) {
        if constexpr (std::is_same_v<T, Graph*>) {
          return graph_text(*content, indent);
        } else if constexpr (std::is_same_v<T, Tensor>) {
          return tensor_text(content);
        } else {
          return fmt::format("{}", content);
        }
      };
      attributes.push_back(attribute.name + "=" + std::visit(content_text, attribute.content));
    }
    return attributes.empty() ? text : fmt::format("{} {{{}}}", text, fmt::join(attributes, ", "));
  }

  std::unordered_map<Value, size_t> numbers_;
};

}  // namespace

std::string to_text(const Graph& graph) { return Printer().graph_text(graph, 0) + "\n"; }

}  // namespace symport
