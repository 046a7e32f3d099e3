// The nodes that read a layer's weight from fewer bits.
#pragma once

#include "exporter/precision/steps.h"
#include "exporter/precision/survey.h"

namespace symport::precision {

enum class Storage : uint8_t {
  BFloat16,
  Channels,  // int8, with a scale for each channel, in standard operators
  Grids,     // the same, and the layer's input is on a grid of 8 bits too
  Blocks8,   // these two use ONNX Runtime's MatMulNBits
  Blocks4,
};

// Whether the layer can be stored so.
bool suits(const Layer& layer, Storage storage, const Sights& sights);

// Rounding is slow, and a search stores each layer many times.
using RoundedWeights = std::map<std::pair<size_t, Storage>, Steps>;

// `storages` has an entry for each layer. Those that compute in float16 go on doing so.
void store(Model& model, const std::vector<Layer>& layers,
           const std::vector<std::optional<Storage>>& storages, const Sights& sights,
           RoundedWeights& rounded);

}  // namespace symport::precision
