#include "exporter/precision/layers.h"

#include <algorithm>
#include <unordered_set>

#include "passes/onnx/rewriter.h"

namespace symport::precision {
namespace {

using Role = Layer::Role;

bool is_weight(Value x) {
  if (!x || !x.constant() || x.dtype() != DType::Float32) return false;
  const auto long_axes =
      std::ranges::count_if(x.shape(), [](const Dim& size) { return size != 1; });
  return long_axes > 1 && x.constant()->count() >= kFewestElements;
}

std::optional<Role> role_at(const Node& node, size_t place) {
  if (is_pinned(node) || !node.input(0).type().is_known_tensor()) return std::nullopt;
  const Attributes& given = node.attributes;
  const bool is_plain =
      node.is("MatMul") || (node.is("Gemm") && given.real("alpha", 1) == 1 &&
                            given.real("beta", 1) == 1 && !given.integer("transA", 0));
  if (is_plain && place == 1 && node.input(1).rank() == 2) return Role::Product;
  if (node.is("Gather") && place == 0 && (node.axis("axis", 0) == 0 || node.input(0).rank() == 2))
    return Role::Lookup;
  if (node.is("Conv") && place == 1) return Role::Convolution;
  for (const char* op : {"ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"}) {
    if (node.is(op)) return Role::Other;
  }
  return std::nullopt;
}

// Unless weights are folded, a product reads its matrix through a Transpose.
bool add_users(Layer& layer, Value value, bool is_turned, std::vector<bool>& orientations) {
  for (const auto& [node, place] : value.uses()) {
    if (node->is("Transpose") && value.rank() == 2 && !is_turned && !is_pinned(*node) &&
        node->attributes.integers("perm", {1, 0}) == Ints{1, 0}) {
      if (!add_users(layer, node->output(), true, orientations)) return false;
      continue;
    }
    const std::optional<Role> role = node->is(kReturn) ? std::nullopt : role_at(*node, place);
    if (!role || (is_turned && role != Role::Product)) return false;
    layer.users.push_back({node, *role, place});
    if (role == Role::Product)
      orientations.push_back(is_turned != (node->attributes.integer("transB", 0) != 0));
    if (role == Role::Lookup && value.rank() == 2)
      orientations.push_back(node->axis("axis", 0) == 0);
  }
  return true;
}

}  // namespace

std::vector<Node*> nodes_in_order(const Model& model) {
  std::vector<Node*> nodes;
  walk(model.graph(), [&](Node& node) { nodes.push_back(&node); });
  return nodes;
}

std::vector<Layer> find_layers(const Model& model) {
  std::vector<Layer> layers;
  std::unordered_set<Value> seen;
  for (const Node* node : nodes_in_order(model)) {
    for (const Value input : node->inputs()) {
      if (!is_weight(input) || !seen.insert(input).second) continue;
      Layer layer{input, {}};
      std::vector<bool> orientations;
      if (!add_users(layer, input, false, orientations) || layer.users.empty()) continue;
      if (orientations ==
          std::vector<bool>(layer.users.size(), !orientations.empty() && orientations[0]))
        layer.has_result_rows = orientations[0];
      layers.push_back(std::move(layer));
    }
  }
  return layers;
}

}  // namespace symport::precision
