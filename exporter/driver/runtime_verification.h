// Holds the very file that the user gets to PyTorch, in the runtime, before it replaces the old
// one.
#pragma once

#include "exporter/driver/exporter.h"
#include "exporter/proto/writer.h"

namespace symport {

struct RuntimeVerification {
  // The file that was run, to be committed. Null if there is no destination, or it gets no weights.
  std::unique_ptr<StagedModel> staged;
  // If there are any, the export must be made again with them in ExportOptions::nonempty_axes.
  Strings nonempty_axes = {};
};

// Gives the model steadier forms where the runtime needs them, and the report its verdict. Raises
// Mismatch if no form agrees.
RuntimeVerification verify_in_runtime(Exported& exported, const Runtime& runtime,
                                      const ExportOptions& options,
                                      const std::optional<std::filesystem::path>& destination,
                                      const WriteOptions& writing);

}  // namespace symport
