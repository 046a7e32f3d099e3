// A Python loop as a Loop. See passes/aten/rolled_loops.h.
#include <algorithm>

#include "exporter/lowering/carried.h"
#include "exporter/lowering/holding.h"
#include "exporter/lowering/lowerer.h"
#include "ir/conditions.h"
#include "ir/inside.h"
#include "ir/ops.h"
#include "passes/aten/rolled_loops.h"
#include "symbolics/promotion.h"

namespace symport {

class Lowerer::RolledLoop {
 public:
  RolledLoop(Lowerer& lowerer, const Node& node, const Operands& arguments)
      : lowerer_(lowerer), g_(lowerer.g_), node_(node), body_(node.attributes.graph("body")) {
    const Strings& names = node.attributes.texts(aten::kCarried);
    for (size_t i = 0; i + 2 < arguments.size(); ++i) {
      const std::string name = fmt::format("{} {}", node.attributes.text(aten::kRolled),
                                           i < names.size() ? names[i] : fmt::to_string(i));
      carried_.emplace_back(arguments[i + 2], body_, i + 1, name, lowerer.hooks_.irregular);
    }
    if (node.attributes.has(aten::kUnfinished)) give_up();
  }

  Operands run() && {
    Lowered& lowered = lowerer_.lowered_;
    const std::array sizes{lowered.assumptions.size(), lowered.assertions.size(),
                           lowered.custom_calls.size()};
    const bool followed_trace = lowerer_.follows_trace_;
    Graph* graph = &lower_body();
    while (is_corrected_) {
      graph->clear();
      lowered.assumptions.resize(sizes[0]);
      lowered.assertions.resize(sizes[1]);
      lowered.custom_calls.resize(sizes[2]);
      lowerer_.follows_trace_ = followed_trace;
      graph = &lower_body();
    }
    if (failed_) return Failures::pass_on(g_, node_, *failed_);
    for (const Carried& each : carried_) each.add_irregular(lowered.irregular);
    return add_loop(*graph);
  }

 private:
  void give_up() {
    has_given_up_ = true;
    for (Carried& each : carried_) each.give_up();
  }

  // What the program reads of the step that leaves.
  Values last_values() const {
    return {body_.outputs().begin() + std::ssize(carried_) + 1, body_.outputs().end()};
  }

  Type any_sizes(Value traced) const {
    Type type = aten::as_stored(traced.type());
    for (Dim& size : type.shape) size = g_.model().dims.fresh();
    return type;
  }

  static bool precedes(Value value, const Node& place) {
    const Node* node = value.producer();
    while (node && node != &place) node = node->next();
    return node != nullptr;
  }

  // What is not computed before `place` stays as it is.
  void add_last_values(Values& outputs, const Node& place) const {
    const Values values = last_values();
    for (size_t i = 0; i < values.size(); ++i) {
      const Operand& last = lowerer_.operand_of(values[i]);
      outputs.push_back(!precedes(values[i], place) ? last_inputs_[i]
                        : last.is(Operand::Kind::Complex)
                            ? last.value()
                            : to_tensor(g_, last, last_inputs_[i].dtype()));
    }
  }

  // Its inputs and outputs are the condition, what crosses, the count of finished steps if it may
  // leave, the last values, the count of faults if it has checks, and then the scanned values.
  Graph& lower_body() {
    DimTable& dims = g_.model().dims;
    Graph& graph = g_.model().new_subgraph();
    const Holding own_checks(lowerer_.checks_, {});
    is_corrected_ = has_met_exit_ = false;
    count_.reset();
    failed_.reset();
    step_.first_symbol = dims.next_id();
    step_.index = dims.fresh();
    dims.set_example(*step_.index.symbol(), 0);
    const Inside inside(g_, graph);
    const Value index = graph.add_input({DType::Int64, {}});
    index.set_dims({step_.index});
    g_.note_sizes(index);
    graph.add_input({DType::Bool, {}});
    Operands inputs{step_.index};
    for (Carried& each : carried_) inputs.push_back(each.enter(g_, step_));
    if (may_leave_) graph.add_input({DType::Int64, {}});
    last_inputs_.clear();
    for (const Value value : last_values())
      last_inputs_.push_back(graph.add_input(any_sizes(value)));
    if (has_checks_) lowerer_.checks_.push_back(graph.add_input(lowerer_.sum_of({}).type()));
    lowerer_.bind(body_.inputs(), inputs);
    graph.set_outputs(lower_from(body_.first()));
    return graph;
  }

  Values lower_from(Node* node) {
    for (; node; node = node->next()) {
      lowerer_.lower_node(*node);
      const Value stays = std::exchange(lowerer_.stays_, {});
      if (!stays || takes_for_count(stays, *node) ||
          (stays.constant() && stays.constant()->integers()[0]))
        continue;
      has_met_exit_ = true;
      return unless_left(stays, *node);
    }
    return going_on();
  }

  // Not Builder::branch: the rest is lowered even if no step can come to it, as its guards are
  // asked.
  Values unless_left(Value stays, const Node& exit) {
    const Values checks = lowerer_.checks_;
    const auto build = [&](const std::function<Values()>& body) {
      Graph& side = g_.model().new_subgraph();
      const Inside inside(g_, side);
      side.set_outputs(body());
      return &side;
    };
    Graph* const going = build([&] { return lower_from(exit.next()); });
    Graph* const left = build([&] { return leaving(checks, exit); });
    Types types;
    for (size_t i = 0; !is_corrected_ && !failed_ && i < going->outputs().size(); ++i) {
      Type& type = types.emplace_back(going->outputs()[i].type());
      const Shape& other = left->outputs()[i].type().shape;
      for (size_t axis = 0; !type.is_sequence && axis < type.shape.size(); ++axis) {
        if (type.shape[axis] != other[axis]) type.shape[axis] = g_.model().dims.fresh();
      }
    }
    return g_.typed_op("If", {stays}, {{"then_branch", going}, {"else_branch", left}}, types)
        .outputs();
  }

  // `limit - pace * index >= 0` needs no test in the body.
  bool takes_for_count(Value stays, const Node& exit) {
    if (std::ranges::any_of(last_values(), [&](Value x) { return precedes(x, exit); }))
      return false;
    const std::optional<Condition> condition = condition_of(stays, 1, true);
    if (!condition || condition->relation != Condition::Relation::NonNegative) return false;
    const Dim limit = step_.at(condition->dim, 0);
    const Dim pace = limit - step_.at(condition->dim, 1);
    if (step_.owns(limit) || !provably_less(0, pace) ||
        condition->dim != limit - pace * step_.index)
      return false;
    const Dim count = max(floor_div(limit, pace) + 1, 0);
    count_ = count_ ? min(*count_, count) : count;
    return true;
  }

  Values going_on() {
    const Operands results = lowerer_.operands_of(body_.outputs());
    if (Failures::is_blocked(results)) {
      // A side that only later steps take may not fit the sizes of the first.
      is_corrected_ = is_corrected_ || !has_given_up_;
      give_up();
      failed_ = results;
      return {};
    }
    for (size_t i = 0; i < carried_.size(); ++i)
      is_corrected_ = carried_[i].correct(g_, results[i + 1], step_) || is_corrected_;
    if (!lowerer_.checks_.empty() && !std::exchange(has_checks_, true)) is_corrected_ = true;
    const bool may_leave = has_met_exit_ || node_.attributes.has(aten::kMayHaveExits);
    if (std::exchange(may_leave_, may_leave) != may_leave) is_corrected_ = true;
    if (is_corrected_) return {};
    Values outputs{g_.integer(1, DType::Bool)};
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (carried_[i].crosses()) outputs.push_back(carried_[i].flatten(g_, results[i + 1]));
    }
    if (may_leave_) outputs.push_back(g_.dim(step_.index + 1));
    outputs.insert(outputs.end(), last_inputs_.begin(), last_inputs_.end());
    if (has_checks_) outputs.push_back(lowerer_.sum_of(lowerer_.checks_));
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (carried_[i].scanned_type()) outputs.push_back(carried_[i].scanned(g_, results[i + 1]));
    }
    return outputs;
  }

  Values leaving(const Values& checks, const Node& exit) {
    if (is_corrected_ || failed_) return {};
    Values outputs{g_.integer(0, DType::Bool)};
    for (const Carried& each : carried_) {
      if (each.crosses()) outputs.push_back(each.input());
    }
    outputs.push_back(g_.dim(step_.index));
    add_last_values(outputs, exit);
    if (has_checks_) outputs.push_back(lowerer_.sum_of(checks));
    for (const Carried& each : carried_) {
      if (const auto& type = each.scanned_type())
        outputs.push_back(full(g_, type->shape, 0, type->dtype));
    }
    return outputs;
  }

  Operands add_loop(Graph& graph) {
    DimTable& dims = g_.model().dims;
    const Dim trips = count_ && !may_leave_ ? *count_ : dims.fresh();
    Values inputs{count_ ? g_.dim(*count_) : Value(), g_.integer(1, DType::Bool)};
    Types types;
    for (const Carried& each : carried_) {
      if (!each.crosses()) continue;
      inputs.push_back(each.initial(g_));
      types.push_back(each.type_at(trips, dims));
    }
    const size_t crossing = types.size();
    if (may_leave_) inputs.push_back(g_.integer(0));
    if (may_leave_) types.push_back(inputs.back().type());
    const size_t first_last = types.size();
    for (const Value value : last_values()) {
      const Type& type = types.emplace_back(any_sizes(value));
      inputs.push_back(full(g_, Shape(type.shape.size(), 0), 0, type.dtype));
    }
    if (has_checks_) inputs.push_back(lowerer_.sum_of({}));
    if (has_checks_) types.push_back(inputs.back().type());
    const size_t first_scanned = types.size();
    for (const Carried& each : carried_) {
      if (!each.scanned_type()) continue;
      Type& type = types.emplace_back(*each.scanned_type());
      for (Dim& size : type.shape) size = size.is_constant() ? size : dims.fresh();
      type.shape.insert(type.shape.begin(), may_leave_ ? dims.fresh() : trips);
    }
    const Values outputs = g_.typed_op("Loop", inputs, {{"body", &graph}}, types).outputs();
    if (may_leave_) {
      outputs[crossing].set_dims({trips});
      g_.note_sizes(outputs[crossing]);
    }
    if (has_checks_) lowerer_.checks_.push_back(outputs[first_scanned - 1]);
    lowerer_.lowered_.loop_ends[&node_] = g_.model().value_count();
    Operands results;
    size_t next = 0;
    size_t next_scanned = first_scanned;
    for (const Carried& each : carried_) {
      const Value output = each.crosses()        ? outputs[next++]
                           : each.scanned_type() ? outputs[next_scanned++]
                                                 : Value();
      results.push_back(each.result(g_, output, trips));
    }
    for (size_t i = 0; i < last_inputs_.size(); ++i) {
      const Value output = outputs[first_last + i];
      const bool has_pairs = is_complex(last_values()[i].dtype());
      results.push_back(has_pairs ? Operand::complex(output) : Operand(output));
    }
    return results;
  }

  Lowerer& lowerer_;
  Builder& g_;
  const Node& node_;
  const Graph& body_;
  std::vector<Carried> carried_;
  Values last_inputs_;
  Step step_{};
  std::optional<Dim> count_;
  std::optional<Operands> failed_;  // the body's results, if some have no translation
  bool may_leave_ = false;          // other than at the count
  bool has_met_exit_ = false;
  bool has_checks_ = false;
  bool has_given_up_ = false;
  bool is_corrected_ = false;  // so the body must be lowered again
};

// The sizes that the second has from the same formulas hold for the first too.
Operand Lowerer::lower_last_value(const Operand& last, const Operand& recomputed) {
  const Value twin = recomputed.value();
  if (last.kind() != recomputed.kind() || twin.constant() || twin.as_dims() ||
      twin.dtype() != last.value().dtype())
    return recomputed;
  Shape shape = last.value().shape();
  const int first_new = shape.empty() ? 0 : shape.front().symbol()->id;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!twin.shape()[axis].any_symbol([&](const Symbol& x) { return x.id >= first_new; }))
      shape[axis] = twin.shape()[axis];
  }
  // Not the Loop's own output, which has these sizes only on this way out.
  const Value typed = g_.typed_op("Reshape", {last.value(), g_.dims(shape)}, {{"allowzero", 1}},
                                  {{twin.dtype(), shape}})
                          .output();
  return last.is(Operand::Kind::Complex) ? Operand::complex(typed) : Operand(typed);
}

Operands Lowerer::lower_rolled_loop(const Node& node, const Operands& arguments) {
  has_rolled_ = true;
  return RolledLoop(*this, node, arguments).run();
}

}  // namespace symport
