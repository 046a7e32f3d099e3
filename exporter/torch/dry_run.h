// Most of a trace's time goes into large products and convolutions, whose numbers it seldom needs.
// A dry run gives zeros for those. It is void as soon as the zeros could show: in Python, in a
// size, or in the model's state. In the same way, it leaves out most steps of a long loop.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <unordered_set>

#include "exporter/trace/trace.h"

namespace symport {

class DryRun {
 public:
  DryRun(Trace& trace, Shortcuts allowed) : trace_(trace), allowed_(allowed) {}

  // In place of `run`, which replaces the operator's arguments on the stack by its results.
  void run(const Node& node, const c10::OperatorHandle& op, std::vector<c10::IValue>& stack,
           const std::function<void()>& run);
  // Looks at the nodes that are new. Raises, and sets Trace::fewer_shortcuts, if the run is void.
  void review();
  // Whether the program may leave out steps. What follows the loop then has the numbers of an
  // earlier step.
  bool skip_steps() { return has_skipped_steps_ = allowed_ != Shortcuts::None; }
  bool has_skipped_steps() const { return has_skipped_steps_; }
  // For what reads numbers where no node shows it.
  void need_products();
  void need_steps();
  void need_numbers();

 private:
  bool may_skip(const Node& node, c10::ArrayRef<c10::IValue> arguments, size_t data) const;
  bool hides_numbers(const Node& node) const;
  [[noreturn]] void start_again(Shortcuts fewer);

  Trace& trace_;
  Shortcuts allowed_;
  bool has_skipped_products_ = false;
  bool has_skipped_steps_ = false;
  const Node* reviewed_ = nullptr;
  std::unordered_set<Value> from_inputs_;
  std::unordered_set<std::string> pointwise_;
};

}  // namespace symport
