#include "tests/cpp/onnx_reader.h"

#include <onnx/onnx_pb.h>

#include <fstream>

namespace symport {
namespace {

namespace fs = std::filesystem;

template <typename Proto>
Proto parse(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  Proto proto;
  if (!file || !proto.ParseFromIstream(&file)) fail("{} cannot be read", path.string());
  return proto;
}

DType read_dtype(int code) {
  const bool is_held = code >= 0 && code <= static_cast<int>(DType::BFloat16);
  if (!is_held || code == onnx::TensorProto::STRING) {
    unsupported("ONNX's element type {} is not supported", code);
  }
  return static_cast<DType>(code);
}

std::string external_bytes(const onnx::TensorProto& proto, const fs::path& folder) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
  std::string bytes(std::stoull(entries.at("length")), '\0');
  std::ifstream file(folder / entries.at("location"), std::ios::binary);
  if (!file.seekg(std::stoll(entries.at("offset"))).read(bytes.data(), std::ssize(bytes))) {
    fail("the data of '{}' cannot be read", proto.name());
  }
  return bytes;
}

// A typed field widens each element, so its low bytes are the element.
template <typename Numbers>
std::string narrowed(const Numbers& numbers, DType dtype) {
  std::string bytes;
  for (const auto number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), std::min(size_of(dtype), sizeof(number)));
  }
  return bytes;
}

std::string bytes_of(const onnx::TensorProto& proto, DType dtype, const fs::path& folder) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return external_bytes(proto, folder);
  if (proto.has_raw_data()) return proto.raw_data();
  return narrowed(proto.float_data(), dtype) + narrowed(proto.double_data(), dtype) +
         narrowed(proto.int32_data(), dtype) + narrowed(proto.int64_data(), dtype) +
         narrowed(proto.uint64_data(), dtype);
}

Tensor to_tensor(const onnx::TensorProto& proto, const fs::path& folder) {
  const DType dtype = read_dtype(proto.data_type());
  const std::string bytes = bytes_of(proto, dtype, folder);
  return Tensor::from_bytes(dtype, {proto.dims().begin(), proto.dims().end()},
                            std::as_bytes(std::span(bytes)));
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

class Decoder {
 public:
  Decoder(Model& model, fs::path folder) : model_(model), folder_(std::move(folder)) {}

  void read_graph(const onnx::GraphProto& proto, Graph& graph) {
    scopes_.emplace_back();
    for (const onnx::TensorProto& tensor : proto.initializer()) {
      define(tensor.name(), model_.constant(to_tensor(tensor, folder_), tensor.name()));
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (scopes_.back().contains(input.name())) continue;
      define(input.name(), graph.add_input(to_type(input.type()), input.name()));
    }
    for (const onnx::NodeProto& node : proto.node()) read_node(node, graph);
    for (const onnx::ValueInfoProto& info : proto.value_info()) declare(info);
    for (const onnx::ValueInfoProto& output : proto.output()) {
      declare(output);
      graph.add_output(find(output.name()));
    }
    scopes_.pop_back();
  }

 private:
  void define(const std::string& name, Value value) {
    if (!scopes_.back().emplace(name, value).second) fail("'{}' is defined twice", name);
  }

  Value find(const std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    fail("'{}' is used before it is defined", name);
  }

  void declare(const onnx::ValueInfoProto& info) {
    const auto found = scopes_.back().find(info.name());
    if (found != scopes_.back().end() && found->second.producer() && info.has_type()) {
      found->second.set_type(to_type(info.type()));
    }
  }

  Type to_type(const onnx::TypeProto& proto) {
    if (proto.value_case() == onnx::TypeProto::VALUE_NOT_SET) return Type::unknown();
    const bool is_sequence = proto.has_sequence_type();
    const onnx::TypeProto& element = is_sequence ? proto.sequence_type().elem_type() : proto;
    if (!element.has_tensor_type()) unsupported("only tensors and their sequences are supported");
    const onnx::TypeProto::Tensor& tensor = element.tensor_type();
    Type type{read_dtype(tensor.elem_type()), {}, tensor.has_shape(), is_sequence};
    for (const onnx::TensorShapeProto::Dimension& axis : tensor.shape().dim()) {
      if (axis.has_dim_value() && axis.dim_value() >= 0) {
        type.shape.emplace_back(axis.dim_value());
      } else if (!axis.dim_param().empty()) {
        type.shape.push_back(model_.dims.named(axis.dim_param()));
      } else {
        type.shape.push_back(is_sequence ? Dim(Type::kVaries) : model_.dims.fresh());
      }
    }
    return type;
  }

  Attribute::Content to_content(const onnx::AttributeProto& proto) {
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return proto.i();
      case onnx::AttributeProto::FLOAT:
        return double{proto.f()};
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::INTS:
        return Ints(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return Reals(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return Strings(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::TENSOR:
        return to_tensor(proto.t(), folder_);
      case onnx::AttributeProto::GRAPH: {
        Graph& graph = model_.new_subgraph();
        read_graph(proto.g(), graph);
        return &graph;
      }
      default:
        unsupported("attribute '{}' is of a kind that is not supported", proto.name());
    }
  }

  void read_node(const onnx::NodeProto& proto, Graph& graph) {
    Attributes attributes;
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      attributes.set({attribute.name(), to_content(attribute)});
    }
    const std::string op =
        is_standard(proto.domain()) ? proto.op_type() : proto.domain() + "::" + proto.op_type();
    if (op == "Constant" && attributes.has("value") && proto.output_size() == 1) {
      define(proto.output(0), model_.constant(attributes.tensor("value"), proto.output(0)));
      return;
    }
    Values inputs;
    for (const std::string& name : proto.input()) {
      inputs.push_back(name.empty() ? Value() : find(name));
    }
    Node& node = graph.append(op, inputs, std::move(attributes));
    if (!proto.name().empty()) node.metadata["name"] = proto.name();
    for (const auto& entry : proto.metadata_props()) node.metadata[entry.key()] = entry.value();
    for (const std::string& name : proto.output()) {
      const Value output = node.add_output();
      output.set_name(name);
      if (!name.empty()) define(name, output);
    }
  }

  Model& model_;
  fs::path folder_;
  std::vector<std::unordered_map<std::string, Value>> scopes_;
};

}  // namespace

std::unique_ptr<Model> read_model(const fs::path& path) {
  const auto proto = parse<onnx::ModelProto>(path);
  auto model = std::make_unique<Model>();
  for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
    int& version =
        is_standard(opset.domain()) ? model->opset : model->custom_opsets[opset.domain()];
    version = static_cast<int>(opset.version());
  }
  for (const auto& entry : proto.metadata_props()) model->metadata[entry.key()] = entry.value();
  for (const auto& output : proto.graph().output()) model->output_names.push_back(output.name());
  Decoder(*model, path.parent_path()).read_graph(proto.graph(), model->graph());
  return model;
}

Tensor read_tensor(const fs::path& path) {
  return to_tensor(parse<onnx::TensorProto>(path), path.parent_path());
}

}  // namespace symport
