#pragma once

#include "exporter/options.h"
#include "ir/graph.h"
#include "ir/size_set.h"

namespace symport {

// An axis to which the checks leave one size is unverified, whether or not probes ran.
void report_pinned_axes(const std::vector<Condition>& required, Report& report);

// Adds what the finished graph shows to the report, and the report's conditions to the metadata.
void finish_report(Model& model, Report& report, const ExportOptions& options);

}  // namespace symport
