#include "exporter/report.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/custom_format.h"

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
    if (node->attributes.has(custom_format::kWrittenAs)) {
      add_line(report.notes,
               fmt::format("the symbolic of {} writes nodes that have no reference kernel, so they "
                           "were not run; {}",
                           call,
                           node->metadata.contains(custom_format::kPlaceholderKey)
                               ? "the call only returns random placeholders, so symport.session "
                                 "cannot run them either"
                               : "what follows them was verified on the call's own results"));
    } else {
      written = {node->op()};
    }
    if (!written.empty())
      add_line(report.custom_nodes, fmt::format("{} for {}", fmt::join(written, ", "), call));
  }
}

// Lines that are stored lose their source path.
std::string for_metadata(const Strings& lines) {
  Strings conditions;
  for (const std::string& line : lines) {
    add_line(conditions, line.ends_with(')') && line.rfind(" (") != std::string::npos
                             ? line.substr(0, line.rfind(" ("))
                             : line);
  }
  return fmt::to_string(fmt::join(conditions, "\n"));
}

}  // namespace

void add_line(Strings& lines, std::string line) {
  if (!std::ranges::count(lines, line)) lines.push_back(std::move(line));
}

void finish_report(Model& model, Report& report) {
  report_custom_nodes(model.graph(), report);
  if (!report.preconditions.empty())
    model.metadata["symport.preconditions"] = for_metadata(report.preconditions);
  if (!report.checks.empty()) model.metadata["symport.checks"] = for_metadata(report.checks);
  if (const auto reduced = model.metadata.find("symport.reduced_precision");
      reduced != model.metadata.end()) {
    report.notes.push_back(fmt::format(
        "{} run in float32, as ONNX Runtime has no float64 kernel for them", reduced->second));
  }
}

}  // namespace symport
