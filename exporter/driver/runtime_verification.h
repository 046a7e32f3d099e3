// Holds the very file that the user gets to PyTorch, in the runtime, before it replaces the old
// one.
#pragma once

#include "exporter/driver/exporter.h"
#include "exporter/proto/writer.h"

namespace symport {

struct RuntimeVerification {
  // The file that was run, to be committed. Null if there is no destination, or it gets no weights.
  std::unique_ptr<StagedModel> staged;
  // If the runtime has shown a need for them, the options with which to export again.
  std::optional<ExportOptions> retry = {};
};

// Gives the model steadier forms where the runtime needs them, and the report its verdict. Raises
// Mismatch if no form agrees.
RuntimeVerification verify_in_runtime(Exported& exported, const Runtime& runtime,
                                      const ExportOptions& options,
                                      const std::optional<std::filesystem::path>& destination,
                                      const WriteOptions& writing);

}  // namespace symport
