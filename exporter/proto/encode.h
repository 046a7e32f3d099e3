// A model as protobuf bytes, all but its constants. This header is free of protobuf's.
#pragma once

#include <string>
#include <vector>

#include "exporter/proto/writer.h"

namespace symport {

// Before a key of a node's metadata that the user chose, so that it cannot be taken for one of
// ours.
inline constexpr const char* kGivenKey = "given:";

struct Initializer {
  std::string name;
  Tensor tensor;
};

struct EncodedModel {
  std::string model;  // a ModelProto without its graph
  std::string graph;  // a GraphProto without its initializers
  std::vector<Initializer> initializers;
};

// Names everything, and raises unless libonnx's checker accepts the result. Loads no weight.
EncodedModel encode(const Model& model, const WriteOptions& options);

}  // namespace symport
