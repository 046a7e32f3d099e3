#include "exporter/proto/layout.h"

#include <array>
#include <fstream>

namespace symport {
namespace {

constexpr size_t kLargestMessage = INT32_MAX;
constexpr size_t kPageSize = 4096;

// Field numbers in onnx.proto.
enum Field : uint8_t {
  kModelGraph = 7,
  kGraphInitializer = 5,
  kTensorDims = 1,
  kTensorDataType = 2,
  kTensorName = 8,
  kTensorRawData = 9,
  kTensorExternalData = 13,
  kTensorDataLocation = 14,
  kEntryKey = 1,
  kEntryValue = 2,
};

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes.push_back(static_cast<char>(value | 0x80U));
  bytes.push_back(static_cast<char>(value));
  return bytes;
}

std::string number_field(Field field, uint64_t value) { return varint(field * 8) + varint(value); }
std::string field_header(Field field, size_t size) { return varint(field * 8 + 2) + varint(size); }
std::string text_field(Field field, const std::string& text) {
  return field_header(field, text.size()) + text;
}

std::string external_entry(const std::string& key, const std::string& value) {
  return text_field(kTensorExternalData,
                    text_field(kEntryKey, key) + text_field(kEntryValue, value));
}

// Shape inference cannot read external data, so whatever may be a shape or a list of sizes stays.
bool stays_inside(const Tensor& tensor) {
  const bool may_be_sizes = tensor.dtype() == DType::Int64 && tensor.sizes().size() == 1;
  return tensor.byte_size() <= (may_be_sizes ? 64 * 1024 : 1024);
}

// Reads a message field by field, and skips what may be gigabytes of weights.
class Skimmer {
 public:
  explicit Skimmer(const std::filesystem::path& path) : file_(path, std::ios::binary) {}

  // Calls `visit` with the number and the size of each field that has a size.
  void fields(uint64_t size, const std::function<void(uint64_t, uint64_t)>& visit) {
    const uint64_t end = position_ + size;
    while (file_ && position_ < end) {
      const uint64_t tag = number();
      const uint64_t length = number();
      if (tag % 8 == 0) continue;
      if (tag % 8 != 2) return;  // the messages around a location have no third kind of field
      const uint64_t start = position_;
      if (start > end || length > end - start) return;
      visit(tag / 8, length);
      if (position_ > start + length) return;
      skip(start + length - position_);
    }
  }

  std::string text(uint64_t size) {
    std::string bytes(std::min<uint64_t>(size, kPageSize), '\0');
    file_.read(bytes.data(), std::ssize(bytes));
    position_ += bytes.size();
    return bytes;
  }

 private:
  void skip(uint64_t size) {
    position_ += size;
    // Seeking drops the stream's buffer.
    if (size < kPageSize) {
      file_.ignore(static_cast<std::streamsize>(size));
    } else {
      file_.seekg(static_cast<std::streamoff>(position_));
    }
  }

  uint64_t number() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint64_t>(file_.get());
      ++position_;
      value |= (byte & 0x7FU) << shift;
      if ((byte & 0x80U) == 0) break;
    }
    return value;
  }

  std::ifstream file_;
  uint64_t position_ = 0;
};

}  // namespace

Layout::Layout(const EncodedModel& encoded, const WriteOptions& options,
               const std::string& location)
    : encoded_(&encoded), options_(&options), graph_size_(encoded.graph.size()) {
  for (const Initializer& initializer : encoded.initializers) place(initializer, location);
}

bool Layout::fits_protobuf() const { return head().size() + graph_size_ <= kLargestMessage; }

void Layout::write_graph(const ByteSink& sink) const {
  const auto put = [&](const std::string& text) { sink(std::as_bytes(std::span(text))); };
  put(head());
  put(encoded_->graph);
  for (const Placement& placement : placements_) {
    put(placement.header);
    if (!placement.offset) write_weight(*placement.initializer, sink);
  }
}

void Layout::write_data(const ByteSink& sink) const {
  static constexpr std::array<std::byte, kPageSize> kPadding{};
  size_t end = 0;
  for (const Placement& placement : placements_) {
    if (!placement.offset) continue;
    sink(std::span(kPadding).first(*placement.offset - end));
    write_weight(*placement.initializer, sink);
    end = *placement.offset + placement.initializer->tensor.byte_size();
  }
}

void Layout::place(const Initializer& initializer, const std::string& location) {
  const Tensor& tensor = initializer.tensor;
  std::string fields;
  for (const int64_t size : tensor.sizes()) fields += number_field(kTensorDims, size);
  fields += number_field(kTensorDataType, static_cast<uint64_t>(tensor.dtype()));
  fields += text_field(kTensorName, initializer.name);

  std::optional<size_t> offset;
  if (location.empty() || stays_inside(tensor)) {
    fields += field_header(kTensorRawData, tensor.byte_size());
  } else {
    offset = (data_size_ + kPageSize - 1) / kPageSize * kPageSize;
    data_size_ = *offset + tensor.byte_size();
    fields += external_entry("location", location);
    fields += external_entry("offset", std::to_string(*offset));
    fields += external_entry("length", std::to_string(tensor.byte_size()));
    fields += number_field(kTensorDataLocation, 1);
  }
  const size_t inside = offset ? 0 : tensor.byte_size();
  std::string header = field_header(kGraphInitializer, fields.size() + inside) + fields;
  graph_size_ += header.size() + inside;
  placements_.push_back({&initializer, std::move(header), offset});
}

void Layout::write_weight(const Initializer& initializer, const ByteSink& sink) const {
  if (options_->checkpoint) options_->checkpoint();
  const Bytes bytes = initializer.tensor.load();
  if (bytes.data.size() != initializer.tensor.byte_size()) {
    fail("'{}' is declared {}, but holds {} bytes", initializer.name,
         to_string(initializer.tensor.type()), bytes.data.size());
  }
  if (!bytes.data.empty()) sink(bytes.data);
}

std::string Layout::head() const {
  return encoded_->model + field_header(kModelGraph, graph_size_);
}

std::set<std::string> data_locations(const std::filesystem::path& path) {
  static constexpr std::array kWay{kModelGraph, kGraphInitializer, kTensorExternalData};
  Skimmer file(path);
  std::set<std::string> locations;
  const std::function<void(size_t, uint64_t)> descend = [&](size_t depth, uint64_t size) {
    std::map<uint64_t, std::string> entry;
    file.fields(size, [&](uint64_t field, uint64_t length) {
      if (depth == kWay.size()) {
        entry[field] = file.text(length);
      } else if (field == kWay.at(depth)) {
        descend(depth + 1, length);
      }
    });
    if (entry[kEntryKey] == "location") locations.insert(entry[kEntryValue]);
  };
  descend(0, kLargestMessage);
  return locations;
}

}  // namespace symport
