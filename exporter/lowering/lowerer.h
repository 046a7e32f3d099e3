#pragma once

#include "exporter/lowering/failures.h"
#include "exporter/lowering/lower.h"

namespace symport {

// The state of one lowering. Operators are in lower.cpp, the graph's own structure in
// primitives.cpp, control_flow.cpp and rolled_loop.cpp, checks in assumptions.cpp, and the
// fallbacks in decomposed.cpp and custom_calls.cpp.
class Lowerer {
 public:
  Lowerer(const Model& aten, const ExportOptions& options, const Registry& registry,
          const LoweringHooks& hooks);

  Lowered run() &&;

 private:
  // A body that has been lowered but is not yet part of a node.
  struct Draft {
    Graph* graph;
    Operands results;
    Values checks;
    Value stays = {};  // see stays_
  };
  class RolledLoop;

  void lower_inputs();
  // The nodes that follow `after`, if that is given.
  Operands lower_graph(const Graph& graph, const Node* after = nullptr);
  void lower_node(Node& node);
  Operands lower_operator(Node& node, const Operands& arguments);
  Operand lower_call(const Call& call);
  Operand translate(const Call& call);
  static Operands split_result(const Operand& result, size_t count);
  Operand apply(const Entry& entry, const Call& call);
  void compare_with_trace(const Node& node, const Operands& arguments, const Operands& results);

  std::optional<Operands> lower_primitive(Node& node, const Operands& arguments);
  void lower_escape(const Node& node, const Operand& value);

  void add_check(Value condition, const std::string& text);
  Value sum_of(const Values& checks);
  void keep_assumptions(Node& node);
  void add_assertion(Value condition);
  void assume_no_overflow(const Node& node, const Operands& arguments, const Operand& result);
  std::optional<Operand> translate_with_examples(const Call& call);

  Operands lower_if(const Node& node, const Operand& condition);
  Operands lower_loop(Node& node, const Operands& arguments);
  Operands build_loop(const Graph& body, const Operands& arguments, int64_t first_index);
  std::optional<Operands> unroll_loop(const Graph& body, const Operands& arguments);
  Operands lower_rolled_loop(const Node& node, const Operands& arguments);
  Operand lower_last_value(const Operand& last, const Operand& recomputed);
  Draft draft(const Graph& body, const Node* after = nullptr);
  Operands choose(Value test, const Draft& yes, const Draft& no);
  Operands lower_unless_left(const Graph& graph, const Node& after);
  Value truth_of(const Operand& condition);

  std::optional<Operand> lower_decomposed(const Call& call);
  Operands lower_parts(const Graph& graph, const Operands& arguments);
  Operand lower_as_custom_node(const Call& call, const std::string& reason,
                               const Entry& entry = {});

  const Operand& operand_of(Value aten);
  Operands operands_of(const Values& aten);
  void bind(const Values& aten, const Operands& operands);

  const Model& aten_;
  const ExportOptions& options_;
  const Registry& registry_;
  const LoweringHooks& hooks_;
  Lowered lowered_;
  Builder g_;
  CallContext context_;
  Failures failures_;
  Strings decomposing_;  // the overloads whose parts are being lowered
  Values checks_;        // of the graph being built
  // Set by a node that may end the enclosing Python loop: whether that goes on.
  Value stays_;
  bool has_rolled_ = false;  // so the trace's sizes may be those of another step
  bool follows_trace_;       // the traced types still describe what is being built
};

}  // namespace symport
