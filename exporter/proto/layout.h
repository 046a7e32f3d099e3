// Protobuf cannot serialise a message without holding all of it, so the fields around the weights
// are encoded here, and each weight goes from its own memory to the file.
#pragma once

#include <set>

#include "exporter/proto/encode.h"

namespace symport {

// Where each byte goes, decided before any weight is loaded.
class Layout {
 public:
  // `location` is the data file, as the graph names it. Without one, every weight is inside.
  Layout(const EncodedModel& encoded, const WriteOptions& options, const std::string& location);

  bool has_data_file() const { return data_size_ > 0; }
  bool fits_protobuf() const;
  void write_graph(const ByteSink& sink) const;
  void write_data(const ByteSink& sink) const;

 private:
  struct Placement {
    const Initializer* initializer;
    std::string header;            // the graph's initializer field, up to the elements
    std::optional<size_t> offset;  // in the data file
  };

  std::string head() const;
  void place(const Initializer& initializer, const std::string& location);
  void write_weight(const Initializer& initializer, const ByteSink& sink) const;

  const EncodedModel* encoded_;
  const WriteOptions* options_;
  std::vector<Placement> placements_;
  size_t graph_size_;
  size_t data_size_ = 0;
};

// The data files that a model's initializers name. None for a file that is missing or no model.
std::set<std::string> data_locations(const std::filesystem::path& path);

}  // namespace symport
