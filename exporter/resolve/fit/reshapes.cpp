#include "exporter/resolve/fit/reshapes.h"

#include <algorithm>

#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

bool has_literal_sizes(const Node& node) {
  if (!node.is("aten::reshape") && !node.is("aten::view")) return false;
  const Node* sizes = node.input(1).producer(aten::kList);
  return sizes && std::ranges::all_of(sizes->inputs(),
                                      [](Value size) { return aten::constant_integer(size) >= 0; });
}

bool only_regroups(const Node* node) {
  return node && (has_literal_sizes(*node) || node->is("aten::squeeze") ||
                  node->is("aten::unsqueeze") || node->is("aten::flatten"));
}

}  // namespace

void shorten_reshapes(Graph& graph) {
  walk(graph, [](Node& node) {
    if (!has_literal_sizes(node)) return;
    while (only_regroups(node.input(0).producer()))
      node.set_input(0, node.input(0).producer()->input(0));
    const Type& from = node.input(0).type();
    const Type& to = node.output().type();
    if (from.has_shape && to.has_shape && from.shape == to.shape)
      node.output().replace_uses_with(node.input(0));
  });
}

}  // namespace symport
