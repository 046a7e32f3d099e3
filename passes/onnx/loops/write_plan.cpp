#include "passes/onnx/loops/write_plan.h"

#include <algorithm>

#include "ir/ops.h"
#include "passes/onnx/simplify/match.h"

namespace symport::loops {
namespace {

using Kind = WritePlan::Kind;

// In elements. To copy such a buffer takes less time than the nodes that would avoid it.
constexpr int64_t kLargestCopied = 1024;
// The windows are all held until the loop ends, so they should not cover a place too many times.
constexpr int64_t kMostOverlap = 16;

bool may_divide_by_zero(const Dim& dim) {
  for (const Term& term : dim.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom.kind == Atom::Kind::FloorDiv && !provably_different(atom.operands[1], 0))
        return true;
      if (std::ranges::any_of(atom.operands, may_divide_by_zero)) return true;
    }
  }
  return false;
}

// How sizes in a body depend on the step.
class Steps {
 public:
  Steps(Builder& g, const Loop& loop) : g_(g), loop_(loop) {
    if (const std::optional<Shape>& dims = loop.index().as_dims()) index_ = dims->front();
  }

  // Whether it can be computed before the loop, also where no step would have.
  bool is_invariant(const Dim& dim) const {
    return !may_divide_by_zero(dim) && is_available(g_, dim);
  }

  // Whether it can be computed as a step begins.
  bool follows_index(const Dim& dim) const {
    return !may_divide_by_zero(dim) && !dim.any_symbol([&](const Symbol& symbol) {
      return !is_index(symbol) &&
             !is_invariant(Dim(Atom{Atom::Kind::Symbol, std::make_shared<Symbol>(symbol), {}}));
    });
  }

  // How much it grows from each step to the next, if that is always the same.
  std::optional<Dim> stride(const Dim& dim) const {
    if (!index_.symbol() || !follows_index(dim)) return std::nullopt;
    const Dim growth = at(dim, index_ + 1) - dim;
    return is_invariant(growth) ? std::optional(growth) : std::nullopt;
  }

  // An invariant that the expression never exceeds, from the operands of its minima and maxima.
  std::optional<Dim> upper_bound(const Dim& dim) const {
    if (is_invariant(dim)) return dim;
    for (const Term& term : dim.terms()) {
      const Atom& atom = term.factors.front();
      const bool is_extreme = atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max;
      if (term.factors.size() > 1 || !is_extreme || is_invariant(Dim(atom))) continue;
      const bool one_is_enough = (atom.kind == Atom::Kind::Min) == (term.coefficient > 0);
      std::optional<Dim> bound;
      for (const Dim& operand : atom.operands) {
        const auto next = upper_bound(dim + (operand - Dim(atom)) * term.coefficient);
        if (!next && !one_is_enough) return std::nullopt;
        if (!next) continue;
        if (!bound || (one_is_enough && next->is_constant() && !bound->is_constant())) {
          bound = next;
        } else if (!one_is_enough) {
          bound = max(*bound, *next);
        }
      }
      return bound;
    }
    return std::nullopt;
  }

  // Whether no two steps share a place, if each takes at most `width` from `start` on.
  bool are_disjoint(const Dim& start, const Dim& width) const {
    const std::optional<Dim> growth = stride(start);
    if (!growth) return false;
    // A negative start counts from the end, where it could meet another.
    if (provably_less_equal(width, *growth)) return provably_nonnegative(at(start, 0));
    if (!provably_less_equal(width, -*growth)) return false;
    if (width == 1 && provably_less(at(start, 0), 0)) return true;
    return loop_.most_steps() && provably_nonnegative(at(start, *loop_.most_steps() - 1));
  }

  bool tile(const Access& access, const Dim& width, const Dim& size) const {
    const std::optional<Dim> steps = loop_.steps();
    if (!steps || access.start != index_ * width) return false;
    if (access.length == width) return *steps * width == size;
    return access.length == max(min(*access.start + width, size) - *access.start, 0) &&
           provably_less_equal(size, *steps * width);
  }

 private:
  bool is_index(const Symbol& symbol) const {
    return index_.symbol() && symbol.id == index_.symbol()->id;
  }

  Dim at(const Dim& dim, const Dim& step) const {
    return dim.substitute([&](const Symbol& symbol) {
      return is_index(symbol) ? std::optional(step) : std::nullopt;
    });
  }

  Builder& g_;
  Loop loop_;
  Dim index_;
};

std::optional<Dim> widest(const Steps& steps, const Access& write, const Accesses& accesses) {
  std::optional<Dim> bound = steps.upper_bound(write.length);
  // Where the sign of a bound is not known, the length is a symbol of its own.
  for (const Access& slice : accesses.slices) {
    if (bound || !slice.has_places_of(write) || slice.end == kToEnd) continue;
    const Dim distance = *slice.end - *slice.start;
    if (steps.is_invariant(distance) && provably_nonnegative(distance)) bound = distance;
  }
  return bound;
}

// Whether the windows of all steps together take not much more memory than the buffer, as far as
// can be told.
bool is_worth_holding(const Steps& steps, const Window& window, const Dim& size) {
  if (!window.width.is_constant() || provably_less_equal(size, window.width * kMostOverlap)) {
    return false;
  }
  const auto stride = window.access.start ? steps.stride(*window.access.start) : std::nullopt;
  return !stride || !provably_less(max(*stride, -*stride) * kMostOverlap, window.width);
}

// For reads and writes that all have the same places.
std::optional<WritePlan> plan_one_window(const Steps& steps, const Dim& size,
                                         const Accesses& accesses) {
  const Access& write = accesses.writes.front().second;
  const auto holds_throughout = [&](bool (Steps::*test)(const Dim&) const) {
    const auto ends_so = [&](const auto& read) {
      return !read.second.end || (steps.*test)(*read.second.end);
    };
    return (steps.*test)(*write.start) && (steps.*test)(write.length) &&
           std::ranges::all_of(accesses.reads, ends_so);
  };
  if (holds_throughout(&Steps::is_invariant))
    return WritePlan{Kind::Fixed, {{write, write.length}}};
  const std::optional<Dim> width = widest(steps, write, accesses);
  if (!width || !steps.are_disjoint(*write.start, *width)) return std::nullopt;
  const bool is_plain = accesses.reads.empty() && !accesses.crosses_inner_loop;
  if (!is_plain && !holds_throughout(&Steps::follows_index)) return std::nullopt;
  return WritePlan{Kind::Disjoint, {{write, *width}}, steps.tile(write, *width, size)};
}

// It is then left to the writes to raise for an index out of range.
bool writes_wherever_it_reads(const Accesses& accesses) {
  return std::ranges::all_of(accesses.reads, [&](const auto& read) {
    return !read.second.is_index || std::ranges::any_of(accesses.writes, [&](const auto& write) {
      return &write.first->graph() == &read.first->graph();
    });
  });
}

// Whether the source is `read + term`, and nothing else uses the read or the sum.
bool adds_to_its_read(const Node& write, const Access& access, const Accesses& accesses) {
  const auto only_for_user = [](Value value) {
    const Value plain = without_identities(value);
    return element_uses(plain).size() == 1 ? simplify::made_by(plain) : nullptr;
  };
  Node* sum = only_for_user(write.input(access.source));
  const bool is_unsqueezed = sum && before_unsqueeze(write.input(access.source), access.axis);
  if (is_unsqueezed) sum = only_for_user(sum->input(0));
  if (!sum || !sum->is("Add")) return false;
  for (size_t side = 0; side < 2; ++side) {
    const Node* part = only_for_user(sum->input(side));
    for (const auto& [node, read] : accesses.reads) {
      if (node == part && read.has_places_of(access) &&
          read.drops_axis == (access.drops_axis || is_unsqueezed) &&
          node->input(0) == written_version(write, access)) {
        return true;
      }
    }
  }
  return false;
}

std::optional<WritePlan> plan_each_write(const Steps& steps, const Dim& size,
                                         const Accesses& accesses) {
  if (accesses.crosses_inner_loop) return std::nullopt;
  WritePlan plan{accesses.reads.empty() ? Kind::Overwriting : Kind::Adding, {}};
  if (plan.kind == Kind::Adding && accesses.reads.size() != accesses.writes.size()) return {};
  for (const auto& [node, write] : accesses.writes) {
    if (plan.kind == Kind::Adding && !adds_to_its_read(*node, write, accesses)) return std::nullopt;
    const std::optional<Dim> width = widest(steps, write, accesses);
    if (!width || !is_worth_holding(steps, {write, *width}, size)) return std::nullopt;
    plan.windows.push_back({write, *width});
  }
  return plan;
}

}  // namespace

std::optional<WritePlan> plan_writes(Builder& g, const Loop& loop, const Shape& buffer,
                                     const Accesses& accesses) {
  const Access& first = accesses.writes.front().second;
  const auto is_on_axis = [&](const auto& each) { return each.second.axis == first.axis; };
  const auto is_same = [&](const auto& each) { return each.second.has_places_of(first); };
  if (provably_less_equal(product(buffer), kLargestCopied) ||
      !std::ranges::all_of(accesses.writes, is_on_axis)) {
    return std::nullopt;
  }
  const Steps steps(g, loop);
  const Dim& size = buffer[first.axis];
  std::optional<WritePlan> plan;
  if (std::ranges::all_of(accesses.writes, is_same) && std::ranges::all_of(accesses.reads, is_same))
    plan = plan_one_window(steps, size, accesses);
  if (plan && !accesses.reads.empty()) {
    const auto& [node, read] = accesses.reads.front();
    const bool is_certain = plan->kind != Kind::Fixed && &node->graph() == &loop.body();
    plan->uses_every_index = plan->tiles_axis || (read.is_index && is_certain);
    if (!plan->uses_every_index && !writes_wherever_it_reads(accesses)) return std::nullopt;
  }
  if (!plan) plan = plan_each_write(steps, size, accesses);
  if (!plan) return std::nullopt;
  // A model's chunks may be far longer than its input.
  for (Window& window : plan->windows) {
    if (window.width != window.access.length) window.width = min(window.width, size);
  }
  return plan;
}

}  // namespace symport::loops
