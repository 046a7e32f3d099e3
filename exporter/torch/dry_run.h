// Most of a trace's time goes into large products and convolutions, whose numbers it seldom needs.
// A dry run gives zeros for those. It is void as soon as the zeros could show: in Python, in a
// size, or in the model's state.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <unordered_set>

#include "exporter/trace/trace.h"

namespace symport {

class DryRun {
 public:
  DryRun(Trace& trace, bool is_allowed) : trace_(trace), is_allowed_(is_allowed) {}

  // In place of `run`, which replaces the operator's arguments on the stack by its results.
  void run(const Node& node, const c10::OperatorHandle& op, std::vector<c10::IValue>& stack,
           const std::function<void()>& run);
  // Looks at the nodes that are new. Raises, and sets Trace::needs_numbers, if the run is void.
  void review();
  // For what reads numbers where no node shows it.
  void need_numbers();

 private:
  bool may_skip(const Node& node, c10::ArrayRef<c10::IValue> arguments, size_t data) const;
  bool hides_numbers(const Node& node) const;

  Trace& trace_;
  bool is_allowed_;
  bool has_skipped_ = false;
  const Node* reviewed_ = nullptr;
  std::unordered_set<Value> from_inputs_;
  std::unordered_set<std::string> pointwise_;
};

}  // namespace symport
