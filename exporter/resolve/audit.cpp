#include "exporter/resolve/audit.h"

#include <algorithm>

#include "exporter/resolve/edits.h"
#include "exporter/resolve/marks.h"
#include "exporter/resolve/prove.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

class Audit {
 public:
  Audit(Workbench& bench, const Lowered& lowered)
      : bench_(bench), lowered_(lowered), follows_(what_values_follow(*lowered.model)) {
    for (const Lowered::Assumed& each : lowered.assumptions) assumptions_.emplace(each.node, &each);
  }

  void visit(const Graph& graph, Knowledge known) {
    for (Node* node = graph.first(); node; node = node->next()) {
      for (auto [next, end] = assumptions_.equal_range(node); next != end; ++next)
        visit_assumption(*next->second, known);
      if (node->is(aten::kEscape) && lowered_.escapes.contains(node)) visit_escape(*node, known);
      const Value test = node->is(aten::kIf) ? lowered_.operand(node->input(0)).value() : Value();
      for (const Graph* body : node->subgraphs()) {
        Knowledge inside = known;
        if (test) add_truth(inside, test, body == &node->attributes.graph("then"));
        visit(*body, std::move(inside));
      }
    }
  }

  bool has_added = false;
  bool checks_data = false;
  bool is_complete = true;

 private:
  static void add_truth(Knowledge& known, Value test, bool holds) {
    known.add(test, holds, condition_of(test, holds, true));
    if (const Node* negation = test.producer("Not")) add_truth(known, negation->input(0), !holds);
  }

  void settle(const Guard& guard, bool is_checked, bool is_ended, Knowledge& known) {
    if (!is_checked && (is_ended || known.decide(guard) == true)) return;
    known.add(guard);
    if (is_checked) return;
    checks_data = checks_data || (guard.escape && follows_[guard.value.id()] == Follows::Data);
    mark(guard, Verdict::Limit);
    report_verdict(bench_.report, guard.text, guard.place(), Verdict::Limit);
    has_added = true;
  }

  void visit_assumption(const Lowered::Assumed& assumed, Knowledge& known) {
    const Value value = assumed.assumption.condition;
    if (follows_[value.id()] == Follows::Nothing) return;
    const Ints enforced = assumed.node->attributes.integers(kEnforce, {});
    settle({nullptr, assumed.node, value, Follows::Sizes, 1, condition_of(value, 1, true),
            assumed.assumption.text, assumed.position},
           std::ranges::count(enforced, assumed.position) > 0, false, known);
  }

  void visit_escape(Node& node, Knowledge& known) {
    const Value value = lowered_.escapes.at(&node);
    if (!value || follows_[value.id()] == Follows::Nothing) return;
    if (node.attributes.has(kGiven))
      return add_truth(known, value, node.attributes.integer(kGiven) != 0);
    if (node.attributes.has(aten::kStays))
      return add_truth(known, value, node.attributes.integer(aten::kStays) != 0);
    const bool is_branch = node.attributes.has(kAnswer);
    if (!is_branch && !node.attributes.has(kNumber)) {
      is_complete = is_complete && node.attributes.has(kEnded);
      return;
    }
    const double expected = is_branch ? static_cast<double>(node.attributes.integer(kAnswer))
                                      : node.attributes.real(kNumber);
    const Escape escape{is_branch ? Escape::Kind::Branch : Escape::Kind::Number, &node, {}};
    const std::string text = fmt::format("the test at {} to go as it did in the traces",
                                         without_folder(node.origin->location));
    settle({&escape, &node, value, Follows::Sizes, expected,
            condition_of(value, expected, is_branch), text},
           node.attributes.has(kRequire), node.attributes.has(kEnded), known);
  }

  Workbench& bench_;
  const Lowered& lowered_;
  const std::vector<Follows> follows_;
  std::multimap<const Node*, const Lowered::Assumed*> assumptions_;
};

}  // namespace

std::optional<bool> audit(Workbench& bench, Trace& trace, const Lowered& lowered,
                          bool may_check_data) {
  Audit audit(bench, lowered);
  audit.visit(trace.model->graph(), Knowledge());
  if (!audit.is_complete || (audit.checks_data && !may_check_data)) return {};
  return audit.has_added;
}

}  // namespace symport
