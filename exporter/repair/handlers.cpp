#include "exporter/repair/handlers.h"

namespace symport {
namespace {

// Where the values that these reject come, the file gives NaN or infinity.
bool rejects_some_values(const Node& node) {
  static const std::set<std::string> names{"aten::cholesky",         "aten::linalg_cholesky",
                                           "aten::cholesky_inverse", "aten::inverse",
                                           "aten::linalg_inv",       "aten::linalg_solve",
                                           "aten::linalg_lu_factor", "aten::linalg_tensorinv"};
  return names.contains(node.op());
}

}  // namespace

void warn_of_handlers(Workbench& bench, const Trace& trace) {
  for (const Origin& call : trace.rejected_calls) {
    add_line(bench.report.warnings,
             fmt::format("{} at {} raises on the example, and the model catches that. The file "
                         "always goes on as the handler does, also where nothing would raise. Test "
                         "for the case with `if`, and both sides are exported.",
                         call.op, to_string(call.location)));
  }
  walk(trace.model->graph(), [&](const Node& node) {
    if (!rejects_some_values(node) || !bench.program.catches_errors_at(node.origin->location))
      return;
    add_line(
        bench.report.warnings,
        fmt::format("The file lacks the handler around {} at {}, and gives NaN or infinity where "
                    "PyTorch would raise there. Branch on the `info` of its `_ex` form, and both "
                    "sides are exported.",
                    node.op(), to_string(node.origin->location)));
  });
}

}  // namespace symport
