// Reads ONNX's own test data, and the files that the tests write. It trusts both.
#pragma once

#include <filesystem>
#include <memory>

#include "ir/graph.h"

namespace symport {

// The graph as it is in the file, at the file's opset, with the types that the file declares.
// Initializers become named constants, and so does a Constant node that holds a tensor. Raises
// Unsupported for what the IR cannot hold: strings, 8-bit floats, optionals and maps.
std::unique_ptr<Model> read_model(const std::filesystem::path& path);

// A file that holds one TensorProto.
Tensor read_tensor(const std::filesystem::path& path);

}  // namespace symport
