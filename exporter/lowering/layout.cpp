#include "exporter/lowering/layout.h"

#include <algorithm>

#include "ir/ops.h"
#include "symbolics/aten/tensor/sequences.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

bool is_same(const Operand& a, const Operand& b) {
  if (a.kind() != b.kind() || a.value() != b.value()) return false;
  if (a.is(Kind::List)) return std::ranges::equal(a.items(), b.items(), is_same);
  if (a.is(Kind::Int)) return a.dim() == b.dim();
  if (a.is(Kind::Text)) return a.text() == b.text();
  return a.value() || a.constant() == b.constant();
}

bool is_unset(const Operand& operand) { return is_same(operand, unset()); }

bool is_list(const Operand& x) { return x.is(Kind::List) || x.is(Kind::Sequence); }

bool are_alike_lists(const Operand& a, const Operand& b) {
  return a.is(Kind::List) && b.is(Kind::List) && a.items().size() == b.items().size();
}

DType element_type(const Operand& list) {
  if (list.is(Kind::Sequence)) return list.value().dtype();
  if (list.items().empty()) return DType::Undefined;
  if (!list.items().front().is(Kind::Tensor)) {
    unsupported("the length of a list changes at run time, and it holds {}; only tensors can",
                describe(list.items().front().kind()));
  }
  return list.items().front().value().dtype();
}

}  // namespace

Operand unset() { return Operand::text("<unset>"); }

Layout Layout::fixed_at(const Operand& operand) {
  Layout layout(operand.kind());
  layout.fixed_ = operand;
  return layout;
}

Layout Layout::sequence_of(const Operand& a, const Operand& b) {
  return Layout(Kind::Sequence, {std::max(element_type(a), element_type(b)), {}});
}

Layout Layout::shared_by(const Operand& a, const Operand& b) {
  if (is_same(a, b)) return fixed_at(a);
  if (is_unset(a) || is_unset(b)) return carrying(is_unset(a) ? b : a);
  if (are_alike_lists(a, b)) {
    Layout layout(Kind::List);
    for (size_t i = 0; i < a.items().size(); ++i) {
      layout.items_.push_back(shared_by(a.items()[i], b.items()[i]));
    }
    return layout;
  }
  if (is_list(a) && is_list(b)) return sequence_of(a, b);
  if ((a.is(Kind::Tensor) && b.is_number()) || (b.is(Kind::Tensor) && a.is_number())) {
    return Layout(Kind::Tensor);
  }
  if (a.kind() != b.kind() || a.is(Kind::Text)) {
    unsupported("a value is {} on one path and {} on another", describe(a.kind()),
                describe(b.kind()));
  }
  return Layout(a.kind());
}

Layout Layout::carrying(const Operand& operand) {
  if (operand.is_none() || operand.is(Kind::Text)) return fixed_at(operand);
  Layout layout(operand.kind(), operand.value() ? operand.value().type() : Type{});
  if (operand.is(Kind::List)) {
    for (const Operand& item : operand.items()) layout.items_.push_back(carrying(item));
  }
  return layout;
}

bool Layout::widen(const Operand& before, const Operand& after) {
  if (is_unset(after) || is_same(before, after) || kind_ == Kind::Sequence) return false;
  if (are_alike_lists(before, after)) {
    bool has_changed = false;
    for (size_t i = 0; i < items_.size(); ++i) {
      has_changed = items_[i].widen(before.items()[i], after.items()[i]) || has_changed;
    }
    return has_changed;
  }
  const Layout shared = shared_by(before, after);
  if (!fixed_ && shared.kind_ == kind_) return false;
  *this = shared;
  return true;
}

// Nothing reads it, but a shape like the other path's keeps the result's sizes known.
Value Layout::filler(Builder& g) const {
  if (kind_ == Kind::Sequence) return to_sequence(g, Operand::list({}), like_.dtype);
  if (kind_ == Kind::Int) return g.integer(0);
  if (kind_ == Kind::Bool) return g.integer(0, DType::Bool);
  if (kind_ == Kind::Float) return g.scalar(0, DType::Float64);
  Shape shape = like_.shape;
  for (Dim& size : shape) {
    if (size.any_symbol([](const Symbol& symbol) { return !symbol.from_input; })) size = 0;
  }
  return full(g, shape, 0, like_.dtype);
}

Values Layout::flatten(Builder& g, const Operand& operand, DType default_float) const {
  if (fixed_) return {};
  if (kind_ == Kind::List) {
    Values flat;
    for (size_t i = 0; i < items_.size(); ++i) {
      const Operand& item = is_unset(operand) ? operand : operand.items().at(i);
      std::ranges::copy(items_[i].flatten(g, item, default_float), std::back_inserter(flat));
    }
    return flat;
  }
  if (is_unset(operand)) return {filler(g)};
  if (kind_ == Kind::Sequence) return {to_sequence(g, operand, like_.dtype)};
  if (!operand.is_number()) return {operand.value()};
  const DType real = kind_ == Kind::Tensor ? default_float : DType::Float64;
  return {to_tensor(g, operand, result_type({operand}, real))};
}

Operand Layout::rebuild(Builder& g, const Values& flat) const {
  auto next = flat.begin();
  return take(g, next);
}

Operand Layout::take(Builder& g, Values::const_iterator& next) const {
  if (fixed_) return *fixed_;
  if (kind_ == Kind::List) {
    Operands items;
    for (const Layout& item : items_) items.push_back(item.take(g, next));
    return items;
  }
  const Value value = *next++;
  if (kind_ == Kind::Int) return g.read_dims(value).front();
  if (kind_ == Kind::Bool || kind_ == Kind::Float) return Operand::number(value);
  return kind_ == Kind::Complex ? Operand::complex(value) : Operand(value);
}

}  // namespace symport
