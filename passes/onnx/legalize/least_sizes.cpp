#include "passes/onnx/legalize/least_sizes.h"

#include <set>
#include <unordered_set>

#include "ir/error.h"
#include "ir/size_set.h"

namespace symport::legal {

// PyTorch raises where a window does not fit, so what slides one gives no empty axis.
LeastSizes::LeastSizes(const Model& model) {
  std::unordered_set<Dim> seen;
  for (const Node* node = model.graph().first(); node; node = node->next()) {
    if (!node->is("Conv") && !node->is("MaxPool") && !node->is("AveragePool")) continue;
    const Shape& shape = node->output().type().shape;
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      if (seen.insert(shape[axis]).second) note_positive(shape[axis]);
    }
  }
}

void LeastSizes::note_positive(const Dim& size) {
  const Condition is_positive{size - 1, Condition::Relation::NonNegative};
  const Symbol* axis = is_positive.only_size();
  if (!axis || !may_be_zero(size)) return;
  const std::optional<SizeSet> sizes = SizeSet::where(is_positive);
  const int64_t least = least_of(axis->id);
  if (sizes) least_[axis->id] = sizes->at_least(least).value_or(least);
  answers_.clear();
}

int64_t LeastSizes::least_of(int axis) const {
  const auto found = least_.find(axis);
  return found == least_.end() ? 1 : found->second;
}

// Exact in one axis at a time, with the others at their least and far above it.
bool LeastSizes::finds_zero(const Dim& size) const {
  constexpr int64_t kFar = 1000;
  std::set<int> axes;
  size.any_symbol([&](const Symbol& axis) {
    axes.insert(axis.id);
    return false;
  });
  for (const int free : axes) {
    for (const int64_t excess : {int64_t{0}, kFar}) {
      const Dim along = size.substitute([&](const Symbol& axis) -> std::optional<Dim> {
        if (axis.id == free) return std::nullopt;
        return least_of(axis.id) + excess;
      });
      if (along.is_constant() && along != 0) continue;
      const std::optional<SizeSet> zeros =
          along == 0 ? std::nullopt : SizeSet::where({along, Condition::Relation::Zero});
      if (!zeros || zeros->at_least(least_of(free))) return true;
    }
  }
  return false;
}

bool LeastSizes::may_be_zero(const Dim& size) const {
  if (size.is_constant()) return size == 0;
  if (const auto known = answers_.find(size); known != answers_.end()) return known->second;
  if (provably_less(0, size)) return answers_[size] = false;
  if (size.any_symbol([](const Symbol& x) { return !x.from_input; })) return answers_[size] = true;
  try {
    return answers_[size] = finds_zero(size);
  } catch (const ExportError&) {
    return answers_[size] = true;  // a divisor is 0 there
  }
}

}  // namespace symport::legal
