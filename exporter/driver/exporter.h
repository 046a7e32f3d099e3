#pragma once

#include "exporter/driver/verification.h"

namespace symport {

struct Exported {
  // Legal for the target opset, but still of the canonical one. It refers to the program's own
  // weights.
  std::unique_ptr<Model> model;
  int opset;
  size_t result_count;
  Report report;
  Verification verification;
  Comparer comparer;
  AtenTensors initial_state = {};
  std::unique_ptr<Model> source = {};  // the model whose precision was lowered
};

// A copy to be written, once the outputs are named.
std::unique_ptr<Model> spelled(const Model& model, int opset);

// The counts of ONNX Runtime's own operators.
std::map<std::string, int> target_operators(const Model& spelled);

// Captures, lowers, optimizes and verifies. Raises ProgramError if the model does on the example,
// and ExportError for anything that would make the file wrong.
Exported export_program(Program& program, const AtenTensors& example,
                        const std::vector<AtenTensors>& verify_inputs, const ExportOptions& options,
                        Extensions extensions = {});

// Names the results, and the state that follows them. A name in `axes` replaces a generated one.
void name_outputs(Exported& exported, Strings names, const std::vector<AxisNames>& axes);

void rename_weights(Exported& exported, const std::map<std::string, std::string>& names);

}  // namespace symport
