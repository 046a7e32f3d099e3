// Recognizes reads and writes as symbolics/aten/tensor/slices.cpp and writes.cpp spell them.
#include "passes/onnx/loops/accesses.h"

#include <algorithm>
#include <unordered_map>

#include "ir/ops.h"
#include "ir/shapes.h"
#include "passes/onnx/rewriter.h"
#include "passes/onnx/simplify/match.h"

namespace symport::loops {
namespace {

using simplify::made_by;

std::optional<Dim> only_element(Value value) {
  if (!value || !value.as_dims() || value.as_dims()->size() != 1) return std::nullopt;
  return value.as_dims()->front();
}

std::optional<Access> as_slice(const Node* node) {
  if (!node || !node->is("Slice")) return std::nullopt;
  const std::optional<Dim> axis = only_element(node->input(3));
  const std::optional<Dim> start = only_element(node->input(1));
  const std::optional<Dim> end = only_element(node->input(2));
  if (!axis || !axis->is_constant() || !start || !end) return std::nullopt;
  if (node->input(4) && only_element(node->input(4)) != 1) return std::nullopt;
  const int64_t place = normalize_axis(axis->constant_term(), node->input(0).rank());
  return Access{.axis = place, .length = node->output().dim(place), .start = start, .end = end};
}

std::optional<Access> as_read(const Node& node) {
  if (!node.is("Gather")) return as_slice(&node);
  const std::optional<Dim> index = only_element(node.input(1));
  if (!index) return std::nullopt;
  return Access{.axis = node.axis("axis", 0),
                .length = 1,
                .start = index,
                .is_index = true,
                .drops_axis = node.input(1).rank() == 0};
}

Access indexed_write(int64_t axis, Value indices, bool drops_axis) {
  Value plain = indices;
  while (!plain.as_dims() && (made_by(plain, "Unsqueeze") || made_by(plain, "Reshape"))) {
    plain = plain.producer()->input(0);
  }
  return {.axis = axis,
          .length = product(indices.shape()),
          .start = only_element(plain),
          .is_index = true,
          .drops_axis = drops_axis,
          .source = 2,
          .indices = plain};
}

std::optional<Access> as_scatter(const Node& node) {
  if (node.attributes.text("reduction", "none") != "none") return std::nullopt;
  Value indices = node.input(1);
  if (node.is("ScatterND")) {
    if (indices.rank() > 2 || indices.dim(-1) != 1) return std::nullopt;
    return indexed_write(0, indices, indices.rank() == 1);
  }
  const int64_t axis = node.axis("axis", 0);
  const Shape& whole = node.input(0).shape();
  const Dim length = node.input(2).dim(axis);
  if (node.input(2).shape() != with_size(whole, axis, length)) return std::nullopt;
  // The indices must vary along that axis only.
  while (made_by(indices, "Identity") || made_by(indices, "Expand")) {
    indices = indices.producer()->input(0);
  }
  const Shape aligned = joined(Shape(whole.size() - indices.rank(), 1), indices.shape());
  if (aligned != with_size(Shape(whole.size(), 1), axis, length)) return std::nullopt;
  return indexed_write(axis, indices, false);
}

class Finder {
 public:
  explicit Finder(Type type) : type_(std::move(type)) {}

  std::optional<Accesses> run(const Loop& loop, size_t carried) {
    found_.versions.insert(loop.current(carried));
    if (!visit_body(loop, {carried}) || found_.writes.empty()) return std::nullopt;
    for (Node* part : parts_) {
      const std::optional<Access> access = as_read(*part);
      if (access && !access->is_index) found_.slices.push_back(*access);
      if (std::ranges::all_of(element_uses(part->output()), [&](const Use& use) {
            const auto write = splices_.find(use.node);
            return write != splices_.end() && use.index != write->second;
          })) {
        continue;
      }
      if (!access) return std::nullopt;
      found_.reads.emplace_back(part, *access);
    }
    return std::move(found_);
  }

 private:
  bool is_version(Value value) const { return value && found_.versions.contains(value); }

  // Those carried values must stay versions, and no other output may be one.
  bool visit_body(const Loop& loop, const std::vector<size_t>& carried) {
    if (!visit(loop.body()) || is_version(loop.proceed())) return false;
    for (size_t k = 0; k < loop.node().outputs().size(); ++k) {
      if (is_version(loop.next(k)) != (std::ranges::count(carried, k) > 0)) return false;
    }
    return true;
  }

  bool visit(const Graph& graph) {
    return std::ranges::all_of(graph.nodes(), [&](Node* node) { return visit(*node); });
  }

  bool visit(Node& node) {
    const auto is_ours = [&](Value value) { return is_version(value); };
    if (is_loop(node)) return visit_loop(Loop(node));
    if (is_branch(node)) return !is_version(node.input(0)) && visit_branch(node);
    if (std::ranges::any_of(captured_values(node), is_ours)) return false;
    const auto uses = std::ranges::count_if(node.inputs(), is_ours);
    if (uses == 0) {
      if (node.is("Concat") && made_by(node.output())) note_splice(node);
      return true;
    }
    if (uses > 1 || !is_version(node.input(0)) || !made_by(node.output())) return false;
    if (node.is("Shape") || node.is("Size")) return true;
    if (node.is("Identity")) return found_.versions.insert(node.output()).second;
    if (node.is("Slice") || node.is("Gather")) {
      parts_.push_back(&node);
      return true;
    }
    const bool scatters = node.is("ScatterND") || node.is("ScatterElements");
    const std::optional<Access> write = scatters ? as_scatter(node) : std::nullopt;
    if (write) note_write(node, *write);
    return write.has_value();
  }

  bool visit_branch(const Node& node) {
    const std::vector<Graph*> sides = node.subgraphs();
    if (!visit(*sides[0]) || !visit(*sides[1])) return false;
    for (size_t k = 0; k < node.outputs().size(); ++k) {
      const bool is_ours = is_version(sides[0]->outputs()[k]);
      if (is_ours != is_version(sides[1]->outputs()[k])) return false;
      if (is_ours) found_.versions.insert(node.output(k));
    }
    return true;
  }

  bool visit_loop(const Loop& inner) {
    if (is_version(inner.count()) || is_version(inner.condition())) return false;
    std::vector<size_t> carried;
    for (size_t k = 0; k < inner.carried_count(); ++k) {
      if (!is_version(inner.initial(k))) continue;
      carried.push_back(k);
      found_.versions.insert({inner.current(k), inner.result(k)});
      found_.crosses_inner_loop = true;
    }
    return visit_body(inner, carried);
  }

  // Concat(x[:start], source, x[end:]), less either slice, writes x[start:end] if it has x's size.
  void note_splice(Node& node) {
    const int64_t axis = node.axis("axis", 0);
    const auto slice_of = [&](Value part) {
      const Node* slice = made_by(part, "Slice");
      const auto access = slice && is_version(slice->input(0)) ? as_slice(slice) : std::nullopt;
      return access && access->axis == axis ? access : std::nullopt;
    };
    const Values& parts = node.inputs();
    const std::optional<Access> head = slice_of(parts.front());
    const std::optional<Access> tail = slice_of(parts.back());
    const bool has_head = head && head->start == 0;
    const bool has_tail = tail && tail->end == kToEnd;
    if (parts.size() < 2 || parts.size() != size_t{1} + has_head + has_tail) return;
    if (has_head && has_tail && parts[0].producer()->input(0) != parts[2].producer()->input(0)) {
      return;
    }
    const auto declares_size = [&](const Use& use) {
      return use.node->is("Identity") && use.node->output().type() == type_ &&
             &use.node->graph() == &node.graph();
    };
    if (node.output().type() != type_ && std::ranges::none_of(node.output().uses(), declares_size))
      return;
    const size_t source = has_head ? 1 : 0;
    splices_[&node] = source;
    note_write(node, {.axis = axis,
                      .length = parts[source].dim(axis),
                      .start = has_head ? head->end : 0,
                      .end = has_tail ? tail->start : kToEnd,
                      .source = source});
  }

  void note_write(Node& node, const Access& access) {
    found_.writes.emplace_back(&node, access);
    found_.versions.insert(node.output());
  }

  Type type_;
  Accesses found_;
  std::vector<Node*> parts_;                         // the Slices and Gathers of versions
  std::unordered_map<const Node*, size_t> splices_;  // the source of each Concat that writes
};

}  // namespace

std::optional<Accesses> find_accesses(const Loop& loop, size_t carried) {
  const Type& type = loop.initial(carried).type();
  if (!type.is_known_tensor() || type != loop.current(carried).type()) return std::nullopt;
  return Finder(type).run(loop, carried);
}

std::vector<Use> element_uses(Value value) {
  std::vector<Use> uses;
  for (const Use& use : value.uses()) {
    const Node& user = *use.node;
    if (user.is("Identity") && !is_pinned(user)) {
      std::ranges::copy(element_uses(user.output()), std::back_inserter(uses));
    } else if (is_pinned(user) || (!user.is("Shape") && !user.is("Size"))) {
      uses.push_back(use);
    }
  }
  return uses;
}

Value before_unsqueeze(Value source, int64_t axis) {
  const Node* node = made_by(without_identities(source), "Unsqueeze");
  return node && simplify::literal_integers(node->input(1)) == Ints{axis} ? node->input(0)
                                                                          : Value();
}

Value written_version(const Node& write, const Access& access) {
  if (!write.is("Concat")) return write.input(0);
  return write.input(access.source == 0 ? 1 : 0).producer()->input(0);
}

}  // namespace symport::loops
