// Turning dimension expressions into the nodes that compute them, and back.
#include <algorithm>

#include "ir/builder.h"

namespace symport {
namespace {

bool is_alive(Value value) { return !value.producer() || !value.producer()->is_erased(); }

// Plain arithmetic on symbols keeps no large tensor alive. For the rest, one Shape is shorter.
bool is_best_read_from_a_tensor(const Dim& dim) {
  return dim.symbol() || std::ranges::any_of(dim.terms(), [](const Term& term) {
           return std::ranges::any_of(term.factors, [](const Atom& a) { return !a.symbol; });
         });
}

}  // namespace

void Builder::note_sizes(Value value) {
  const auto note = [&](const Shape& dims, std::unordered_map<Dim, Axis> Scope::* table) {
    for (int64_t i = 0; i < std::ssize(dims); ++i) {
      if (dims[i].is_constant() || find_source(dims[i], table)) continue;
      (scopes_.back().*table).insert_or_assign(dims[i], Axis{value, i});
    }
  };
  if (!value.type().is_sequence) note(value.type().shape, &Scope::axes);
  if (value.as_dims()) note(*value.as_dims(), &Scope::elements);
}

const Builder::Axis* Builder::find_source(const Dim& dim,
                                          std::unordered_map<Dim, Axis> Scope::* table) const {
  for (const Scope& scope : scopes_) {
    const auto found = (scope.*table).find(dim);
    if (found != (scope.*table).end() && is_alive(found->second.value)) return &found->second;
  }
  return nullptr;
}

// Not op(), which would fold the node straight back into its contents.
Value Builder::size_op(std::string op, const Values& inputs, Attributes attributes,
                       const Shape& contents, bool is_scalar) {
  if (const Node* same = find_equal(op, inputs, attributes, 1)) return same->output();
  Node& node = insert(std::move(op), inputs, std::move(attributes));
  node.add_output({DType::Int64, is_scalar ? Shape{} : Shape{std::ssize(contents)}})
      .set_dims(contents);
  adopt(node);
  return node.output();
}

Value Builder::dim(const Dim& dim) {
  if (dim.is_constant()) return integer(dim.constant_term());
  const Axis* held = find_source(dim, &Scope::elements);
  if (held && held->value.rank() == 0) return held->value;
  return size_op("Squeeze", {compute(dim)}, {}, {dim}, true);
}

Value Builder::dims(const Shape& dims) {
  if (const std::optional<Ints> numbers = constant_sizes(dims)) return integers(*numbers);
  Values pieces;
  for (auto next = dims.begin(); next != dims.end();) {
    const auto stop = std::find_if_not(next, dims.end(), std::mem_fn(&Dim::is_constant));
    pieces.push_back(next == stop ? compute(*next) : this->dims(Shape(next, stop)));
    next = next == stop ? next + 1 : stop;
  }
  return pieces.size() == 1 ? pieces.front() : size_op("Concat", pieces, {{"axis", 0}}, dims);
}

// Gives a tensor of shape [1].
Value Builder::compute(const Dim& dim) {
  if (dim.is_constant()) return integers({dim.constant_term()});
  const Axis* held = find_source(dim, &Scope::elements);
  if (held && held->value.shape() == Shape{1}) return held->value;
  const Axis* source = find_source(dim, &Scope::axes);
  if (source && is_best_read_from_a_tensor(dim)) {
    const Attributes range{{"start", source->axis}, {"end", source->axis + 1}};
    return size_op("Shape", {source->value}, range, {dim});
  }
  if (held && held->value.rank() == 0) {
    return size_op("Unsqueeze", {held->value, integers({0})}, {}, {dim});
  }
  if (held) return size_op("Gather", {held->value, integers({held->axis})}, {}, {dim});
  if (const Atom* atom = dim.atom()) return compute_atom(*atom);

  const auto combine = [&](const char* op, const Dim& a, const Dim& b) {
    return size_op(op, {compute(a), compute(b)}, {}, {dim});
  };
  if (dim.constant_term() != 0) {
    return combine("Add", dim - dim.constant_term(), dim.constant_term());
  }
  const auto negative =
      std::ranges::find_if(dim.terms(), [](auto& x) { return x.coefficient < 0; });
  Term last = negative == dim.terms().end() ? dim.terms().back() : *negative;
  if (const Dim part(0, {last}); dim.terms().size() > 1) {
    return last.coefficient < 0 ? combine("Sub", dim - part, -part)
                                : combine("Add", dim - part, part);
  }
  if (last.coefficient != 1) return combine("Mul", Dim(0, {{1, last.factors}}), last.coefficient);
  const Dim factor(last.factors.back());
  last.factors.pop_back();
  return combine("Mul", Dim(0, {last}), factor);
}

Value Builder::compute_atom(const Atom& atom) {
  if (atom.symbol) fail("the size '{}' is not available at this point", atom.symbol->name);
  const Dim whole(atom);
  const Dim& a = atom.operands.back();
  Dim b = atom.operands.front();
  if (atom.operands.size() > 2) {
    b = Dim(Atom{atom.kind, nullptr, {atom.operands.begin(), atom.operands.end() - 1}});
  }
  const Value left = compute(b);
  const Value right = compute(a);
  switch (atom.kind) {
    case Atom::Kind::Min:
      return size_op("Min", {left, right}, {}, {whole});
    case Atom::Kind::Max:
      return size_op("Max", {left, right}, {}, {whole});
    case Atom::Kind::Broadcast: {
      const Value is_one =
          typed_op("Equal", {left, integers({1})}, {}, {{DType::Bool, {1}}}).output();
      return size_op("Where", {is_one, right, left}, {}, {whole});
    }
    default: {
      // Div truncates, which is the floor only for operands of one sign.
      if (provably_nonnegative(a) && provably_nonnegative(b)) {
        return size_op("Div", {left, right}, {}, {whole});
      }
      const Value rest = size_op("Mod", {left, right}, {}, {b - a * whole});
      return size_op("Div", {size_op("Sub", {left, rest}, {}, {a * whole}), right}, {}, {whole});
    }
  }
}

Shape Builder::read_dims(Value value) {
  if (value.as_dims()) return *value.as_dims();
  const std::optional<int64_t> count = product(value.shape()).constant();
  if (!count) unsupported("a list of sizes whose length is not known");
  if (value.constant()) return to_shape(value.constant()->integers());
  if (value.dtype() != DType::Int64) value = op("Cast", {value}, {{"to", DType::Int64}});
  if (value.rank() > 1) value = op("Reshape", {value, integers({*count})});
  if (!value.as_dims()) {
    Shape symbols;
    for (int64_t i = 0; i < *count; ++i) symbols.push_back(model().dims.fresh_integer());
    // The symbols belong to this scope, so they must not stick to a value from outside it.
    if (scopes_.size() > 1 && (!value.producer() || &value.producer()->graph() != &graph())) {
      value = typed_op("Identity", {value}, {}, {value.type()}).output();
    }
    value.set_dims(std::move(symbols));
    note_sizes(value);
  }
  return *value.as_dims();
}

}  // namespace symport
