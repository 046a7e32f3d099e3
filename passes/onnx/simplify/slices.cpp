// Cutting tensors apart and joining them.
#include <algorithm>

#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

// Each Slice looks at its siblings, so their number is bounded.
constexpr size_t kMostSiblings = 64;

// The inputs of a Slice, with axes that are not negative.
struct Ranges {
  Ints starts, ends, axes, steps;
};

std::optional<Ranges> ranges_of(const Node& slice) {
  const std::optional<Ints> starts = literal_integers(slice.input(1));
  const std::optional<Ints> ends = literal_integers(slice.input(2));
  std::optional<Ints> axes = literal_integers(slice.input(3));
  if (!starts || !ends || !axes) return std::nullopt;
  const std::optional<Ints> steps =
      slice.input(4) ? literal_integers(slice.input(4)) : Ints(axes->size(), 1);
  if (!steps) return std::nullopt;
  for (int64_t& axis : *axes) axis = normalize_axis(axis, slice.input(0).rank());
  return Ranges{*starts, *ends, *axes, *steps};
}

// A Slice with constant bounds and a step of 1, along one axis of constant size.
struct Cut {
  Node* node;
  int64_t axis;
  int64_t start;
  int64_t length;
};

std::optional<Cut> as_cut(Node& node) {
  if (!node.is("Slice") || !made_by(node.output())) return std::nullopt;
  const std::optional<Ints> starts = literal_integers(node.input(1));
  const std::optional<Ints> axes = literal_integers(node.input(3));
  if (!starts || !axes || axes->size() != 1) return std::nullopt;
  if (node.input(4) && uniform_literal(node.input(4)) != 1) return std::nullopt;
  const int64_t axis = normalize_axis(axes->front(), node.input(0).rank());
  const std::optional<int64_t> size = node.input(0).dim(axis).constant();
  const std::optional<int64_t> length = node.output().dim(axis).constant();
  if (!size || length.value_or(0) == 0) return std::nullopt;
  const int64_t start = starts->front();
  return Cut{&node, axis, start < 0 ? std::max(start + *size, int64_t{0}) : start, *length};
}

// The Slices of the same tensor and axis, in order, if together they take each element once.
std::vector<Cut> partition_with(const Cut& own) {
  const Value x = own.node->input(0);
  std::vector<Cut> cuts;
  for (const Use& use : x.uses()) {
    if (use.index != 0 || &use.node->graph() != &own.node->graph()) continue;
    const std::optional<Cut> cut = as_cut(*use.node);
    if (cut && cut->axis == own.axis) cuts.push_back(*cut);
  }
  std::ranges::sort(cuts, {}, &Cut::start);
  int64_t next = 0;
  for (const Cut& cut : cuts) {
    if (cut.start != next) return {};
    next += cut.length;
  }
  return x.dim(own.axis) == next ? cuts : std::vector<Cut>();
}

bool slices_into_split(Rewriter& g, Node& node) {
  const Value x = node.input(0);
  if (x.uses().size() < 2 || x.uses().size() > kMostSiblings) return false;
  const std::optional<Cut> own = as_cut(node);
  const std::vector<Cut> cuts = own ? partition_with(*own) : std::vector<Cut>();
  if (cuts.size() < 2) return false;
  Ints lengths;
  Types types;
  for (const Cut& cut : cuts) {
    lengths.push_back(cut.length);
    types.push_back(cut.node->output().type());
  }
  Node& split = g.typed_op("Split", {x, g.integers(lengths)}, {{"axis", own->axis}}, types);
  // Any of the Slices may be the first.
  const bool is_local = x.producer() && &x.producer()->graph() == &node.graph();
  Node* const earliest = is_local ? x.producer()->next() : node.graph().first();
  if (earliest != &split) split.move_before(*earliest);
  for (size_t i = 0; i < cuts.size(); ++i) g.replace(*cuts[i].node, split.output(i));
  return true;
}

// x[a:b][:, c:d] is x[a:b, c:d].
bool merge_slices(Rewriter& g, Node& node) {
  const Node* inner = made_only_for_user(node.input(0), "Slice");
  std::optional<Ranges> ranges = inner ? ranges_of(*inner) : std::nullopt;
  const std::optional<Ranges> more = ranges ? ranges_of(node) : std::nullopt;
  if (!more || std::ranges::find_first_of(ranges->axes, more->axes) != ranges->axes.end()) {
    return false;
  }
  Values inputs{inner->input(0)};
  for (Ints Ranges::* list : {&Ranges::starts, &Ranges::ends, &Ranges::axes, &Ranges::steps}) {
    std::ranges::copy((*more).*list, std::back_inserter((*ranges).*list));
    inputs.push_back(g.integers((*ranges).*list));
  }
  return g.rewire(node, inputs);
}

bool join_whole_split(Rewriter& g, Node& node) {
  // Not made_by, since the Split may be wide.
  const Node* split = node.input(0).producer("Split");
  return split && !is_pinned(*split) && split->outputs() == node.inputs() &&
         split->axis("axis", 0) == node.axis("axis", 0) && g.replace(node, split->input(0));
}

// Leaves out empty parts, and takes in those of an inner Concat that is not wide.
bool flatten_concat(Rewriter& g, Node& node) {
  const int64_t axis = node.axis("axis", 0);
  Values parts;
  for (const Value part : node.inputs()) {
    const Node* inner = made_only_for_user(part, "Concat");
    if (inner && inner->axis("axis", 0) == axis) {
      parts.insert(parts.end(), inner->inputs().begin(), inner->inputs().end());
    } else if (part.dim(axis) != 0) {
      parts.push_back(part);
    }
  }
  if (parts.size() == 1) return g.replace(node, parts.front());
  return !parts.empty() && parts != node.inputs() && g.rewire(node, parts);
}

}  // namespace

void register_slices(Rules& rules) {
  rules.add({"Slice"}, merge_slices);
  rules.add({"Slice"}, slices_into_split);
  rules.add({"Concat"}, join_whole_split);
  rules.add({"Concat"}, flatten_concat);
}

}  // namespace symport::simplify
