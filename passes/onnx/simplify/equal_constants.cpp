#include "passes/onnx/simplify/equal_constants.h"

#include <string_view>
#include <unordered_map>

#include "ir/hash.h"
#include "passes/onnx/rewriter.h"

namespace symport::simplify {
namespace {

using Groups = std::vector<Values>;

size_t hash_of_type(const Tensor& tensor) {
  auto seed = static_cast<size_t>(tensor.dtype());
  for (const int64_t size : tensor.sizes()) seed = mix_hash(seed, size);
  return seed;
}

size_t hash_of(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

// Touches two pages of a weight, which may be mapped from disk.
size_t hash_of_ends(const Tensor& tensor) {
  constexpr size_t kEnd = 128;
  const Bytes bytes = tensor.load();
  const size_t length = std::min(bytes.data.size(), kEnd);
  return mix_hash(hash_of(bytes.data.first(length)), hash_of(bytes.data.last(length)));
}

size_t hash_of_all(const Tensor& tensor) { return hash_of(tensor.load().data); }

// Splits each group by a hash, and drops the constants that this leaves alone.
Groups refine(const Groups& groups, size_t (*hash)(const Tensor&)) {
  Groups refined;
  for (const Values& group : groups) {
    std::unordered_map<size_t, Values> parts;
    for (const Value value : group) parts[hash(*value.constant())].push_back(value);
    for (auto& [key, part] : parts) {
      if (part.size() > 1) refined.push_back(std::move(part));
    }
  }
  return refined;
}

void merge_into(Value kept, Value duplicate) {
  const std::vector<Use> uses = duplicate.uses();
  for (const Use& use : uses) {
    if (use.node->is(kReturn) || !is_pinned(*use.node)) use.node->set_input(use.index, kept);
  }
}

}  // namespace

void merge_equal_constants(Model& model, const std::function<bool(Value)>& is_eligible) {
  // A weight is never merged with a literal, whose name and role would be confusing.
  Groups groups(2);
  std::vector<bool> seen(model.value_count());
  walk(model.graph(), [&](const Node& node) {
    for (const Value input : node.inputs()) {
      if (!input || !input.constant() || seen[input.id()]) continue;
      seen[input.id()] = true;
      if (is_eligible(input)) groups[input.name().empty() ? 0 : 1].push_back(input);
    }
  });
  for (const auto hash : {hash_of_type, hash_of_ends, hash_of_all}) groups = refine(groups, hash);
  for (const Values& group : groups) {
    for (size_t i = 1; i < group.size(); ++i) {
      if (*group[i].constant() == *group.front().constant()) merge_into(group.front(), group[i]);
    }
  }
}

}  // namespace symport::simplify
