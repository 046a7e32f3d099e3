#include "passes/aten/inverse_views.h"

#include <algorithm>
#include <initializer_list>

#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> names) {
  return node.op().starts_with("aten::") && std::ranges::count(names, node.op().substr(6)) > 0;
}

size_t base_index(Value view) {
  const Node& node = *view.producer();
  return node.is(aten::kUnpack) ? 0 : node.attributes.integers(aten::kAliases)[view.output_index()];
}

Value permute_back(const aten::Writer& out, const Node& permute, Value contents) {
  const Node* order = permute.input(1).producer(aten::kList);
  if (!order) return {};
  Values inverse(order->inputs().size());
  for (int64_t i = 0; i < std::ssize(inverse); ++i) {
    const std::optional<int64_t> axis = aten::constant_integer(order->input(i));
    if (!axis) return {};
    inverse[normalize_axis(*axis, std::ssize(inverse))] = out.integer(i);
  }
  return out.call("aten::permute", {{"self", contents}, {"dims", out.list(inverse)}});
}

// Absent where the view has no inverse of its own.
Value direct_inverse(const aten::Writer& out, Value view, Value base, Value contents, Node& place) {
  const Node& node = *view.producer();
  if (is_one_of(node, {"alias", "detach", "contiguous", "to", "type_as", "positive", "dropout",
                       "lift_fresh", "resolve_conj", "resolve_neg"})) {
    return contents;
  }
  if (is_one_of(node, {"view", "reshape", "view_as", "reshape_as", "flatten", "unflatten", "ravel",
                       "squeeze", "unsqueeze", "_unsafe_view"})) {
    if (node.signature->overload == "dtype") unsupported("a write through a view of another type");
    return out.call("aten::reshape_as", {{"self", contents}, {"other", base}});
  }
  if (is_one_of(node, {"t", "transpose", "numpy_T", "mT", "swapaxes", "swapdims"})) {
    const Value back = replay_view(view, contents, place);
    back.set_type(base.type());
    return back;
  }
  if (node.is("aten::permute")) return permute_back(out, node, contents);
  if (node.is("aten::view_as_real")) return out.call("aten::view_as_complex", {{"self", contents}});
  if (node.is("aten::view_as_complex")) return out.call("aten::view_as_real", {{"self", contents}});
  if (node.is("aten::select")) {
    return out.call(
        "aten::select_scatter",
        {{"self", base}, {"src", contents}, {"dim", node.input(1)}, {"index", node.input(2)}});
  }
  if (!node.is("aten::slice")) return {};
  return out.call("aten::slice_scatter", {{"self", base},
                                          {"src", contents},
                                          {"dim", node.input(1)},
                                          {"start", node.input(2)},
                                          {"end", node.input(3)},
                                          {"step", node.input(4)}});
}

}  // namespace

Value replay_view(Value view, Value base, Node& place) {
  const Node& node = *view.producer();
  Values inputs = node.inputs();
  inputs[base_index(view)] = base;
  return aten::copy_node(node, place, inputs).output(view.output_index());
}

Value write_through_view(Value view, Value base, Value contents, Node& place) {
  const Node& node = *view.producer();
  const aten::Writer out(place, node.origin);
  if (const Value direct = direct_inverse(out, view, base, contents, place)) return direct;

  // The same view of the base's positions tells where each element goes.
  Value positions = out.call("symport::positions", {{"self", base}});
  if (node.is(aten::kUnpack)) positions = replay_view(node.input(0), positions, place);
  positions = replay_view(view, positions, place);
  for (const Value sibling : positions.producer()->outputs()) sibling.set_type(Type::unknown());
  return out.call("symport::put_at", {{"self", base}, {"positions", positions}, {"src", contents}});
}

bool may_overlap_itself(Value view) {
  return is_one_of(*view.producer(),
                   {"expand", "expand_as", "broadcast_to", "unfold", "as_strided"});
}

}  // namespace symport
