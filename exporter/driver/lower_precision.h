#pragma once

#include "exporter/driver/exporter.h"
#include "exporter/proto/writer.h"

namespace symport {

// Replaces the float32 model by one in that precision, with as few layers kept wider as the budget
// allows on the samples. Raises Mismatch if it cannot be held. Gives the file, if it has a place.
std::unique_ptr<StagedModel> lower_precision(
    Exported& exported, const Precision& precision, std::vector<AtenTensors> samples,
    const Runtime& runtime, const ExportOptions& options,
    const std::optional<std::filesystem::path>& destination, const WriteOptions& writing);

}  // namespace symport
