#pragma once

#include "exporter/options.h"
#include "ir/graph.h"

namespace symport {

// Appends the line unless it is there.
void add_line(Strings& lines, std::string line);

// Adds what the finished graph shows to the report, and the report's conditions to the metadata.
void finish_report(Model& model, Report& report);

}  // namespace symport
