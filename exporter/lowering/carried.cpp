#include "exporter/lowering/carried.h"

#include <algorithm>

#include "ir/layout.h"
#include "ir/ops.h"
#include "ir/shapes.h"
#include "passes/aten/rolled_loops.h"
#include "symbolics/aten/tensor/sequences.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

// Whether all that happens to the list, up to the end of its graph, is that items are added.
bool is_only_extended(Value list, const Graph& body, size_t place) {
  return std::ranges::all_of(list.uses(), [&](const Use& use) {
    const Node& user = *use.node;
    if (user.is("aten::append") || user.is("aten::add"))
      return use.index == 0 && is_only_extended(user.output(), body, place);
    if (aten::is_rolled(user)) {
      const Graph& inner = user.attributes.graph("body");
      return is_only_extended(inner.inputs()[use.index - 1], inner, use.index - 1) &&
             is_only_extended(user.output(use.index - 2), body, place);
    }
    if (!user.is(kReturn)) return false;
    if (&user.graph() == &body) return use.index == place;
    const Node* branch = find_node(body, [&](const Node& node) {
      return node.is(aten::kIf) && std::ranges::count(node.subgraphs(), &user.graph());
    });
    return branch && is_only_extended(branch->output(use.index), body, place);
  });
}

// Whether the list is the body's input at that place, with items added.
bool extends(Value list, Value input) {
  const Node* node = list.producer();
  if (!node) return list == input;
  if (node->is("aten::append") || node->is("aten::add")) return extends(node->input(0), input);
  if (aten::is_rolled(*node)) {
    const Graph& inner = node->attributes.graph("body");
    const size_t place = list.output_index() + 1;
    return extends(node->input(place + 1), input) &&
           extends(inner.outputs()[place], inner.inputs()[place]);
  }
  return node->is(aten::kIf) && std::ranges::all_of(node->subgraphs(), [&](const Graph* side) {
           return extends(side->outputs()[list.output_index()], input);
         });
}

// The type of a sequence that may hold the list's items. It has no shape if there are none.
Type items_type(const Operand& list) {
  if (list.is(Kind::Sequence)) return list.value().type();
  Type type{DType::Undefined, {}, false, true};
  for (const Operand& item : list.items()) {
    if (!item.is(Kind::Tensor)) unsupported("a loop fills a list with {}", describe(item.kind()));
    if (!type.has_shape) type = {item.value().dtype(), item.value().shape(), true, true};
    for (size_t i = 0; i < std::min(type.shape.size(), item.value().shape().size()); ++i) {
      if (type.shape[i] != item.value().shape()[i]) type.shape[i] = Type::kVaries;
    }
  }
  return type;
}

}  // namespace

Dim Progression::at(const Dim& index, DimTable& dims) const {
  if (growth_) return initial_ + index * *growth_;
  return is_size_ || is_nonnegative_ ? dims.fresh() : dims.fresh_integer();
}

bool Progression::correct(const Dim& next, const Step& step) {
  // One size may follow another that was itself corrected.
  constexpr int kMostCorrections = 3;
  if (!growth_)
    return !is_size_ && !provably_nonnegative(next) && std::exchange(is_nonnegative_, false);
  // An integer is carried because some step changes it, if not this one.
  const bool may_grow_so = is_size_ || *growth_ != 0;
  if (may_grow_so && next == initial_ + (step.index + 1) * *growth_) return false;
  const Dim growth = step.at(next, 0) - initial_;
  const bool is_likely = growth != *growth_ && !step.owns(growth) &&
                         (!is_size_ || provably_nonnegative(growth)) &&
                         ++corrections_ <= kMostCorrections;
  growth_ = is_likely ? std::optional(growth) : std::nullopt;
  return true;
}

Carried::Carried(Operand initial, const Graph& body, size_t place, std::string name,
                 const std::set<std::string>& irregular)
    : initial_(std::move(initial)), traced_(body.inputs()[place]), name_(std::move(name)) {
  if (initial_.is(Kind::List) || initial_.is(Kind::Sequence)) {
    const bool only_grows =
        is_only_extended(traced_, body, place) && extends(body.outputs()[place], traced_);
    form_ = only_grows ? Form::Appended : Form::Sequence;
    sequence_ = items_type(initial_);
    // The trace gives an empty list the type of an item.
    if (const Type& item = traced_.type();
        !sequence_.has_shape && !only_grows && item.is_known_tensor())
      sequence_ = {item.dtype, Shape(item.shape.size(), Type::kVaries), true, true};
    return;
  }
  form_ = initial_.is(Kind::Int) ? Form::Integer : Form::Tensor;
  if (form_ == Form::Integer) sizes_.emplace_back(initial_.dim(), false);
  for (const Dim& size : initial_.value() ? initial_.value().shape() : Shape())
    sizes_.emplace_back(size, true);
  for (size_t i = 0; i < sizes_.size(); ++i) {
    if (irregular.contains(name_of(i))) sizes_[i].give_up();
  }
}

std::string Carried::name_of(size_t size) const { return fmt::format("{} {}", name_, size); }

void Carried::add_irregular(std::set<std::string>& names) const {
  for (size_t i = 0; i < sizes_.size(); ++i) {
    if (!sizes_[i].is_regular()) names.insert(name_of(i));
  }
}

void Carried::give_up() {
  for (Progression& size : sizes_) size.give_up();
  if (form_ == Form::Integer) sizes_.front().allow_negative();
  if (form_ == Form::Appended) form_ = Form::Sequence;
  scanned_.reset();
  std::ranges::fill(sequence_.shape, Type::kVaries);
}

bool Carried::crosses() const {
  return form_ == Form::Integer ? !sizes_.front().is_regular() : form_ != Form::Appended;
}

Value Carried::flatten(Builder& g, const Operand& next) const {
  if (form_ == Form::Sequence) return to_sequence(g, next, sequence_type().dtype);
  return next.is_number() ? to_tensor(g, next, result_type({initial_}, DType::Float64))
                          : next.value();
}

// A list to which no step adds anything, as yet, has elements of any type.
Type Carried::sequence_type() const {
  return sequence_.has_shape ? sequence_ : Type{DType::Float32, {}, false, true};
}

Type Carried::type_at(const Dim& index, DimTable& dims) const {
  if (form_ == Form::Sequence) return sequence_type();
  if (initial_.is_number()) return {result_type({initial_}, DType::Float64), {}};
  Type type{initial_.value().dtype(), {}};
  for (const Progression& size : sizes_) type.shape.push_back(size.at(index, dims));
  return type;
}

Operand Carried::operand_for(Builder& g, Value value, const Dim& index) const {
  if (form_ == Form::Integer) {
    const Dim number = sizes_.front().at(index, g.model().dims);
    if (value) value.set_dims({number});
    if (value) g.note_sizes(value);
    return number;
  }
  g.note_sizes(value);
  if (initial_.is_number()) return Operand::number(value);
  return initial_.is(Kind::Complex) ? Operand::complex(value) : Operand(value);
}

Operand Carried::enter(Builder& g, const Step& step) {
  DimTable& dims = g.model().dims;
  input_ = crosses() ? g.graph().add_input(type_at(step.index, dims)) : Value();
  if (form_ == Form::Appended) return Operand::list({});
  const Shape& traced = traced_.type().shape;
  for (size_t i = 0; form_ == Form::Tensor && i < std::min(traced.size(), sizes_.size()); ++i) {
    if (!sizes_[i].is_regular())
      dims.set_example(*input_.shape()[i].symbol(), *traced[i].constant());
  }
  return operand_for(g, input_, step.index);
}

bool Carried::correct(Builder& g, const Operand& next, const Step& step) {
  if (form_ == Form::Appended) return correct_appended(g, next, step);
  if (form_ == Form::Sequence) return correct_sequence(next, step);
  if (form_ == Form::Integer) return sizes_.front().correct(next.dim(), step);
  if (initial_.is_number()) return false;
  const Value value = next.value();
  if (!value || value.dtype() != input_.dtype() || value.rank() != input_.rank()) {
    unsupported("a value that it carries is {} before a step, and {} after it",
                to_string(input_.type()), value ? to_string(value.type()) : "no tensor");
  }
  bool has_changed = false;
  for (size_t i = 0; i < sizes_.size(); ++i)
    has_changed = sizes_[i].correct(value.shape()[i], step) || has_changed;
  return has_changed;
}

bool Carried::correct_appended(Builder& g, const Operand& next, const Step& step) {
  scanned_.reset();
  if (next.is(Kind::List) && next.items().empty()) return false;
  scans_one_item_ = next.is(Kind::List) && next.items().size() == 1;
  const Value items = scanned(g, next);
  if (items && std::ranges::none_of(items.shape(), [&](const Dim& x) { return step.owns(x); })) {
    scanned_ = items.type();
    return false;
  }
  form_ = Form::Sequence;
  correct_sequence(next, step);
  return true;
}

bool Carried::correct_sequence(const Operand& next, const Step& step) {
  const Type seen = items_type(next);
  const Type before = sequence_;
  if (!seen.has_shape) return false;
  if (!sequence_.has_shape) sequence_ = seen;
  if (seen.dtype != sequence_.dtype || seen.shape.size() != sequence_.shape.size())
    unsupported("a list that it fills holds tensors of several types or ranks");
  for (size_t i = 0; i < seen.shape.size(); ++i) {
    if (seen.shape[i] != sequence_.shape[i] || step.owns(seen.shape[i]))
      sequence_.shape[i] = Type::kVaries;
  }
  return sequence_ != before;
}

Value Carried::scanned(Builder& g, const Operand& next) const {
  if (!scans_one_item_) return stacked_items(g, next);
  return next.items().front().is(Kind::Tensor) ? next.items().front().value() : Value();
}

Operand Carried::result(Builder& g, Value output, const Dim& trips) const {
  if (form_ != Form::Appended) return operand_for(g, output, trips);
  if (!scanned_) return initial_;
  // A step that leaves has added a filler, and a loop without steps cannot know the items' sizes.
  Shape shape = joined({trips}, scanned_->shape);
  if (output.dim(0) != trips) output = slice(g, output, 0, 0, trips);
  output = g.op("Reshape", {output, g.dims(shape)}, {{"allowzero", 1}});
  return joined_lists(g, initial_,
                      unstacked(g, scans_one_item_ ? output : merge_axes(g, output, 0, 2)));
}

}  // namespace symport
