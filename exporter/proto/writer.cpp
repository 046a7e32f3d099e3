// Protobuf cannot serialise a message without holding all of it, so the fields around the weights
// are encoded here, and each weight goes from its own memory to the file.
#include "exporter/proto/writer.h"

#include <array>
#include <optional>

#include "exporter/proto/encode.h"
#include "exporter/proto/staged_file.h"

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

// Where each byte goes, decided before any weight is loaded.
class Layout {
 public:
  // Without a name for the data file, every weight is inside.
  Layout(const EncodedModel& encoded, const WriteOptions& options, const std::string& data_name)
      : encoded_(&encoded), options_(&options), graph_size_(encoded.graph.size()) {
    for (const Initializer& initializer : encoded.initializers) place(initializer, data_name);
  }

  bool has_data_file() const { return data_size_ > 0; }
  bool fits_protobuf() const { return head().size() + graph_size_ <= kLargestMessage; }

  void write_graph(const ByteSink& sink) const {
    const auto put = [&](const std::string& text) { sink(std::as_bytes(std::span(text))); };
    put(head());
    put(encoded_->graph);
    for (const Placement& placement : placements_) {
      put(placement.header);
      if (!placement.offset) write_weight(*placement.initializer, sink);
    }
  }

  void write_data(const ByteSink& sink) const {
    static constexpr std::array<std::byte, kPageSize> kPadding{};
    size_t end = 0;
    for (const Placement& placement : placements_) {
      if (!placement.offset) continue;
      sink(std::span(kPadding).first(*placement.offset - end));
      write_weight(*placement.initializer, sink);
      end = *placement.offset + placement.initializer->tensor.byte_size();
    }
  }

 private:
  struct Placement {
    const Initializer* initializer;
    std::string header;            // the graph's initializer field, up to the elements
    std::optional<size_t> offset;  // in the data file
  };

  std::string head() const { return encoded_->model + field_header(kModelGraph, graph_size_); }

  void place(const Initializer& initializer, const std::string& data_name) {
    const Tensor& tensor = initializer.tensor;
    std::string fields;
    for (const int64_t size : tensor.sizes()) fields += number_field(kTensorDims, size);
    fields += number_field(kTensorDataType, static_cast<uint64_t>(tensor.dtype()));
    fields += text_field(kTensorName, initializer.name);

    std::optional<size_t> offset;
    if (data_name.empty() || stays_inside(tensor)) {
      fields += field_header(kTensorRawData, tensor.byte_size());
    } else {
      offset = (data_size_ + kPageSize - 1) / kPageSize * kPageSize;
      data_size_ = *offset + tensor.byte_size();
      fields += external_entry("location", data_name);
      fields += external_entry("offset", std::to_string(*offset));
      fields += external_entry("length", std::to_string(tensor.byte_size()));
      fields += number_field(kTensorDataLocation, 1);
    }
    const size_t inside = offset ? 0 : tensor.byte_size();
    std::string header = field_header(kGraphInitializer, fields.size() + inside) + fields;
    graph_size_ += header.size() + inside;
    placements_.push_back({&initializer, std::move(header), offset});
  }

  void write_weight(const Initializer& initializer, const ByteSink& sink) const {
    if (options_->checkpoint) options_->checkpoint();
    const Bytes bytes = initializer.tensor.load();
    if (bytes.data.size() != initializer.tensor.byte_size()) {
      fail("'{}' is declared {}, but holds {} bytes", initializer.name,
           to_string(initializer.tensor.type()), bytes.data.size());
    }
    if (!bytes.data.empty()) sink(bytes.data);
  }

  const EncodedModel* encoded_;
  const WriteOptions* options_;
  std::vector<Placement> placements_;
  size_t graph_size_;
  size_t data_size_ = 0;
};

void require_fit(const Layout& layout) {
  if (layout.fits_protobuf()) return;
  fail(
      "the model passes protobuf's limit of 2 GB for one file; export it to a path, with "
      "external_data=True");
}

ByteSink sink_of(StagedFile& file) {
  return [&file](std::span<const std::byte> bytes) { file.write(bytes); };
}

}  // namespace

void write_model(const Model& model, const std::filesystem::path& path,
                 const WriteOptions& options) {
  const EncodedModel encoded = encode(model, options);
  const std::string data_name = path.filename().string() + ".data";
  Layout layout(encoded, options, "");
  if (options.external_data.value_or(!layout.fits_protobuf())) {
    layout = Layout(encoded, options, data_name);
  }
  require_fit(layout);

  StagedFile graph(path);
  layout.write_graph(sink_of(graph));
  graph.close();
  std::optional<StagedFile> data;
  if (layout.has_data_file()) {
    layout.write_data(sink_of(data.emplace(path.parent_path() / data_name)));
    data->close();
  }
  if (options.checkpoint) options.checkpoint();
  if (data) data->commit();
  graph.commit();
}

void write_model(const Model& model, const ByteSink& sink, const WriteOptions& options) {
  const EncodedModel encoded = encode(model, options);
  const Layout layout(encoded, options, "");
  require_fit(layout);
  layout.write_graph(sink);
}

}  // namespace symport
