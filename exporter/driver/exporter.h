#pragma once

#include "exporter/verify/workbench.h"

namespace symport {

struct Exported {
  // Spelled for the target opset, and ready to be written once its outputs are named. It refers to
  // the program's own weights.
  std::unique_ptr<Model> model;
  size_t result_count = 0;
  Report report;
  // The inputs on which the graph was held to eager.
  std::vector<AtenTensors> probes;
  bool is_repeatable = true;
  AtenTensors initial_state;
  DType coarsest_float;
};

// Captures, lowers, optimizes and verifies. Raises ProgramError if the model does on the example,
// and ExportError for anything that would make the file wrong.
Exported export_program(Program& program, const AtenTensors& example,
                        const std::vector<AtenTensors>& verify_inputs, const ExportOptions& options,
                        Extensions extensions = {});

// Names the results, and the state that follows them. A name in `axes` replaces a generated one.
void name_outputs(Exported& exported, Strings names, const std::vector<AxisNames>& axes);

void rename_weights(Exported& exported, const std::map<std::string, std::string>& names);

}  // namespace symport
