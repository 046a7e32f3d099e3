#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "ir/graph.h"

namespace symport {

struct WriteOptions {
  // Weights go to "<file name>.data" beside the file. Unset: only if the file would pass 2 GB.
  std::optional<bool> external_data;
  bool keep_initializers_as_inputs = false;
  bool export_params = true;  // false: named weights become inputs, without their values
  // Weights that are inputs come in this order, and those that it lacks after them.
  Strings weight_order = {};
  bool source_locations = false;
  // Called between weights. It may raise, which abandons the write.
  std::function<void()> checkpoint = {};
};

// Checks the model with libonnx, streams it and its weights to disk, and only then replaces the old
// files. An operating system's error is a std::filesystem::filesystem_error.
void write_model(const Model& model, const std::filesystem::path& path,
                 const WriteOptions& options);

// The same into a stream, with the weights inside.
using ByteSink = std::function<void(std::span<const std::byte>)>;
void write_model(const Model& model, const ByteSink& sink, const WriteOptions& options);

}  // namespace symport
