#pragma once

#include <filesystem>
#include <memory>

#include "ir/graph.h"

namespace symport {

// The graph as it is in the file, at the file's opset, with the types that the file declares.
// Initializers become named constants, and so does a Constant node that holds a tensor. External
// data is read each time that it is needed, and must lie in or below the file's folder.
// Raises ExportError for a truncated or foreign file, Unsupported for what the IR cannot hold
// (strings, 8-bit floats, optionals, maps, sparse tensors), and filesystem_error.
std::unique_ptr<Model> read_model(const std::filesystem::path& path);

// A file that holds one TensorProto, as ONNX's test data does.
Tensor read_tensor(const std::filesystem::path& path);

}  // namespace symport
