#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "ir/graph.h"

namespace symport {

struct WriteOptions {
  // Weights go to a file beside the graph's. Unset: only if that would pass 2 GB.
  std::optional<bool> external_data;
  bool keep_initializers_as_inputs = false;
  bool export_params = true;  // false: named weights become inputs, without their values
  // Weights that are inputs come in this order, and those that it lacks after them.
  Strings weight_order = {};
  bool source_locations = false;
  // Called between weights. It may raise, which abandons the write.
  std::function<void()> checkpoint = {};
  // What the weights' file adds to the name of the graph's.
  std::string data_suffix = ".data";
};

// A model that libonnx has checked, and that is on disk beside its destination. Until commit(), the
// old files are as they were, and one that is dropped before leaves nothing behind. An operating
// system's error is a std::filesystem::filesystem_error.
class StagedModel {
 public:
  StagedModel(const Model& model, const std::filesystem::path& destination,
              const WriteOptions& options);
  StagedModel(const StagedModel&) = delete;
  StagedModel& operator=(const StagedModel&) = delete;
  ~StagedModel();

  // Where a runtime can load it until commit(), with its external data. Nothing for a device or a
  // pipe, which gets no byte before commit(), and then the weights inside the graph.
  std::optional<std::filesystem::path> path() const;

  // Whenever this is cut short, the destination is the whole old model or the whole new one.
  void commit();

 private:
  class Files;
  std::unique_ptr<Files> files_;
};

// Stages the model and commits it.
void write_model(const Model& model, const std::filesystem::path& path,
                 const WriteOptions& options);

// The same into a stream, with the weights inside.
using ByteSink = std::function<void(std::span<const std::byte>)>;
void write_model(const Model& model, const ByteSink& sink, const WriteOptions& options);

}  // namespace symport
