#include "exporter/driver/report.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "exporter/lowering/checks.h"
#include "exporter/resolve/edits.h"
#include "ir/custom_format.h"
#include "ir/facts.h"

namespace symport {
namespace {

void report_custom_nodes(const Graph& graph, Report& report) {
  for (const Node* node : graph.nodes()) {
    if (node->is_standard()) {
      for (const Graph* body : node->subgraphs()) report_custom_nodes(*body, report);
      continue;
    }
    const std::string call =
        node->origin ? fmt::format("{} at {}", node->origin->op, to_string(node->origin->location))
                     : "a call";
    Strings written;
    for (const Graph* body : node->subgraphs()) {
      walk(*body, [&](const Node& inner) {
        if (!inner.is_standard()) add_line(written, inner.op());
      });
    }
    if (!node->attributes.has(custom_format::kWrittenAs)) {
      written = {node->op()};
    } else if (!node->metadata.contains(custom_format::kNamedKey)) {
      add_line(report.notes,
               fmt::format("the symbolic of {} writes nodes that have no reference kernel, so they "
                           "were not run; {}",
                           call,
                           node->metadata.contains(custom_format::kPlaceholderKey)
                               ? "the call only returns random placeholders, so symport.session "
                                 "cannot run them either"
                               : "what follows them was verified on the call's own results"));
    }
    if (!written.empty())
      add_line(report.custom_nodes, fmt::format("{} for {}", fmt::join(written, ", "), call));
  }
}

const char* metadata_key(const Report::Guard& guard) {
  using Ending = Report::Guard::Ending;
  if (guard.how == kPyTorchRaisesToo) return "symport.preconditions";
  if (guard.ending == Ending::Checked) return "symport.checks";
  if (guard.ending == Ending::Fitted) return "symport.fitted";
  return guard.ending == Ending::Vouched ? "symport.vouched" : nullptr;
}

Strings declared_ranges(const AxisRules& rules) {
  Strings lines;
  for (const auto& [axis, rule] : rules) {
    if (!rule.root.empty()) {
      lines.push_back(fmt::format("{} == {} * {} + {}", axis, rule.scale, rule.root, rule.offset));
    } else if (rule.least > 0 || rule.most < INT64_MAX) {
      lines.push_back(*SizeSet::between(rule.least, rule.most).describe(axis));
    }
  }
  return lines;
}

}  // namespace

void report_pinned_axes(const std::vector<Condition>& required, Report& report) {
  Facts facts;
  for (const Condition& condition : required) {
    const std::optional<SizeSet> sizes = facts.sizes_where(condition);
    if (sizes && sizes->members(1) && condition.only_size()->from_input)
      add_line(report.unverified_axes, condition.only_size()->name);
    facts.add(condition);
  }
}

void finish_report(Model& model, Report& report, const ExportOptions& options) {
  report_custom_nodes(model.graph(), report);
  std::map<std::string, Strings> stored{{"symport.declared", declared_ranges(options.axis_rules)}};
  for (const Report::Guard& guard : report.guards) {
    if (const char* key = metadata_key(guard)) add_line(stored[key], guard.condition);
  }
  for (const SharedLabel& label : shared_labels(options.inputs)) {
    stored["symport.declared"].push_back(label.text);
    report.guards.push_back({label.text, {}, Report::Guard::Ending::Checked, "you declared it"});
  }
  for (const auto& [key, lines] : stored) {
    if (!lines.empty()) model.metadata[key] = fmt::to_string(fmt::join(lines, "\n"));
  }
  if (const auto reduced = model.metadata.find("symport.reduced_precision");
      reduced != model.metadata.end()) {
    report.notes.push_back(fmt::format(
        "{} run in float32, as ONNX Runtime has no float64 kernel for them", reduced->second));
  }
}

}  // namespace symport
