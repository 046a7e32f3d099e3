#include "exporter/proto/encode.h"

#include <google/protobuf/util/json_util.h>
#include <onnx/checker.h>
#include <onnx/defs/schema.h>

#include <array>
#include <cstring>
#include <set>

#include "exporter/proto/names.h"
#include "ir/custom_format.h"
#include "passes/onnx/targets/onnxruntime.h"
#include "passes/onnx/targets/target.h"

namespace symport {
namespace {

namespace onnx = ONNX_NAMESPACE;

constexpr char kNameKey[] = "name";
constexpr int kIrWithNodeMetadata = 10;
// Protobuf parses 100 levels of messages, of which each subgraph takes three.
constexpr int kDeepestSubgraph = 30;

int lowest_ir_version(int opset) {
  constexpr std::array kFirstOpsets{12, 15, 19, 21, 23, 24, 25};  // of IR versions 7 to 13
  return 6 + static_cast<int>(std::ranges::upper_bound(kFirstOpsets, opset) - kFirstOpsets.begin());
}

void set_entry(onnx::StringStringEntryProto& entry, const std::string& key,
               const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

void describe(const std::string& name, const Type& type, onnx::ValueInfoProto& info) {
  info.set_name(name);
  if (type.dtype == DType::Undefined) return;
  onnx::TypeProto* proto = info.mutable_type();
  if (type.is_sequence) proto = proto->mutable_sequence_type()->mutable_elem_type();
  onnx::TypeProto::Tensor& tensor = *proto->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type.dtype));
  if (!type.has_shape) return;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Dim& dim : type.shape) {
    onnx::TensorShapeProto::Dimension& axis = *shape.add_dim();
    if (!dim.is_constant()) {
      axis.set_dim_param(to_string(dim));
    } else if (dim.constant_term() != Type::kVaries) {
      axis.set_dim_value(dim.constant_term());
    }
  }
}

void describe(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Add(tensor.sizes().begin(), tensor.sizes().end());
}

struct SetAttribute {
  using Proto = onnx::AttributeProto;
  Proto& proto;

  Proto::AttributeType operator()(int64_t value) const {
    proto.set_i(value);
    return Proto::INT;
  }
  Proto::AttributeType operator()(double value) const {
    proto.set_f(static_cast<float>(value));
    return Proto::FLOAT;
  }
  Proto::AttributeType operator()(const std::string& value) const {
    proto.set_s(value);
    return Proto::STRING;
  }
  Proto::AttributeType operator()(const Ints& values) const {
    proto.mutable_ints()->Add(values.begin(), values.end());
    return Proto::INTS;
  }
  Proto::AttributeType operator()(const Reals& values) const {
    for (const double value : values) proto.add_floats(static_cast<float>(value));
    return Proto::FLOATS;
  }
  Proto::AttributeType operator()(const Strings& values) const {
    for (const std::string& value : values) proto.add_strings(value);
    return Proto::STRINGS;
  }
  Proto::AttributeType operator()(const Tensor& tensor) const {
    describe(tensor, *proto.mutable_t());
    const Bytes bytes = tensor.load();
    proto.mutable_t()->set_raw_data(
        std::string(reinterpret_cast<const char*>(bytes.data.data()), bytes.data.size()));
    return Proto::TENSOR;
  }
  Proto::AttributeType operator()(const Graph* /*filled in by the encoder*/) const {
    return Proto::GRAPH;
  }
};

// Some runtimes go by the presence of an attribute: with `beta`, OpenCV drops a factor of a
// HardSigmoid.
void drop_defaults(onnx::NodeProto& node, int opset) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset);
  if (!schema) return;
  const auto is_default = [&](const onnx::AttributeProto& given) {
    // ONNX's shape inference of STFT has another default than its schema, and OpenCV none for
    // Resize.
    if (given.name() == "onesided" || (node.op_type() == "Resize" && given.name() == "mode"))
      return false;
    const auto known = schema->attributes().find(given.name());
    return known != schema->attributes().end() && !given.has_g() && !given.has_t() &&
           known->second.default_value.SerializeAsString() == given.SerializeAsString();
  };
  auto& all = *node.mutable_attribute();
  all.erase(std::remove_if(all.begin(), all.end(), is_default), all.end());
}

class Encoder {
 public:
  Encoder(const Model& model, const WriteOptions& options)
      : model_(model),
        options_(options),
        declares_all_(is_for(model, Target::Runtime::OnnxRuntime)),
        names_(model.value_count()) {}

  void add_root(onnx::GraphProto& proto) {
    const Graph& graph = model_.graph();
    const Strings output_names = name_interface();
    const Values constants = name_constants();
    proto.set_name("main");
    add_graph(graph, output_names, proto);
    if (options_.keep_initializers_as_inputs || !options_.export_params) {
      for (const Value weight : weights_in_order(constants)) {
        describe(names_[weight.id()], weight.type(), *proto.add_input());
      }
    }
    for (const Value constant : constants) {
      if (constant.name().empty() || options_.export_params) {
        initializers.push_back({names_[constant.id()], *constant.constant()});
      }
    }
  }

  std::vector<Initializer> initializers;
  std::set<std::string> domains;
  bool has_wanted_metadata = false;  // on a node, and at the user's request

 private:
  Values weights_in_order(Values constants) const {
    std::unordered_map<std::string, size_t> places;
    for (const std::string& name : options_.weight_order) places.emplace(name, places.size());
    std::erase_if(constants, [](Value value) { return value.name().empty(); });
    std::ranges::stable_sort(constants, {}, [&](Value weight) {
      const auto place = places.find(weight.name());
      return place == places.end() ? places.size() : place->second;
    });
    return constants;
  }

  // The names that the caller chose come first, so that every other name gives way to them.
  Strings name_interface() {
    const Graph& graph = model_.graph();
    Strings outputs = model_.output_names;
    if (outputs.size() > graph.outputs().size()) {
      fail("{} output names are given for {} outputs", outputs.size(), graph.outputs().size());
    }
    outputs.resize(graph.outputs().size());
    const auto reserve = [&](const std::string& name) {
      if (!name.empty() && !value_pool_.reserve(name)) {
        fail("the name '{}' is given to more than one input or output", name);
      }
    };
    for (const Value input : graph.inputs()) reserve(names_[input.id()] = input.name());
    std::ranges::for_each(outputs, reserve);
    for (std::string& name : outputs) {
      if (name.empty()) name = value_pool_.unique("output");
    }
    return outputs;
  }

  // The constants in use, in order of first use.
  Values name_constants() {
    Values constants;
    std::vector<bool> seen(model_.value_count());
    const auto note = [&](const Values& values) {
      for (const Value value : values) {
        if (!value || !value.constant() || seen[value.id()]) continue;
        seen[value.id()] = true;
        constants.push_back(value);
      }
    };
    walk(model_.graph(), [&](const Node& node) {
      note(node.inputs());
      for (const Graph* inner : node.subgraphs()) note(inner->outputs());
    });
    note(model_.graph().outputs());
    for (const Value value : constants) {
      if (!value.name().empty() && value_pool_.reserve(value.name())) {
        names_[value.id()] = value.name();
      }
    }
    for (const Value value : constants) define(value, "constant");
    return constants;
  }

  // Names a value, unless it is named already. Says whether it did.
  bool define(Value value, const std::string& fallback) {
    std::string& name = names_[value.id()];
    if (!name.empty()) return false;
    name = value_pool_.unique(value.name().empty() ? fallback : value.name());
    return true;
  }

  const std::string& name_of(Value value, std::string_view user) const {
    if (!value || names_[value.id()].empty()) fail("{} uses a value that is not defined", user);
    return names_[value.id()];
  }

  void add_graph(const Graph& graph, const Strings& output_names, onnx::GraphProto& proto) {
    for (const Value input : graph.inputs()) {
      define(input, &graph == &model_.graph() ? "input" : proto.name() + "_input");
      describe(names_[input.id()], input.type(), *proto.add_input());
    }
    add_nodes(graph, output_names, proto);
    for (size_t i = 0; i < output_names.size(); ++i) {
      describe(output_names[i], graph.outputs()[i].type(), *proto.add_output());
    }
  }

  void add_nodes(const Graph& graph, const Strings& output_names, onnx::GraphProto& proto) {
    const Values& outputs = graph.outputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i]) continue;
      const Node* producer = outputs[i].producer();
      std::string& name = names_[outputs[i].id()];
      if (producer && &producer->graph() == &graph && name.empty()) name = output_names[i];
    }
    for (const Node* node = graph.first(); node; node = node->next()) add_node(*node, proto);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i]) continue;
      const std::string& source = name_of(outputs[i], output_names[i]);
      if (source == output_names[i]) continue;
      onnx::NodeProto& copy = *proto.add_node();
      copy.set_name(node_pool_.unique("Identity"));
      copy.set_op_type("Identity");
      copy.add_input(source);
      copy.add_output(output_names[i]);
    }
  }

  void add_node(const Node& node, onnx::GraphProto& graph) {
    onnx::NodeProto proto;
    set_identity(node, proto);
    for (const Value input : node.inputs()) {
      proto.add_input(input ? name_of(input, proto.name()) : std::string());
    }
    for (const Value output : node.outputs()) {
      if (node.metadata.contains(targets::kOmitsUnusedKey) && output.uses().empty()) {
        proto.add_output();
        continue;
      }
      const std::string fallback = fmt::format("{}_output_{}", proto.name(), output.output_index());
      if (define(output, fallback) && output.dtype() != DType::Undefined) declare(output, graph);
      proto.add_output(names_[output.id()]);
    }
    for (const Attribute& attribute : node.attributes) {
      if (attribute.name != custom_format::kWrittenAs) add_attribute(attribute, proto);
    }
    if (node.is_standard()) drop_defaults(proto, model_.opset);
    if (node.attributes.has(custom_format::kWrittenAs)) {
      const Graph& body = node.attributes.graph(custom_format::kWrittenAs);
      const int first = graph.node_size();
      add_nodes(body, {proto.output().begin(), proto.output().end()}, graph);
      if (!node.metadata.contains(custom_format::kPlaceholderKey)) {
        store_stand_in(proto, first, graph);
      }
      return;
    }
    add_metadata(node, proto);
    if (proto.has_domain()) domains.insert(proto.domain());
    *graph.add_node() = std::move(proto);
  }

  // Only where a runtime cannot work the type out: from the first custom node on, at which many
  // give up, and where sizes are computed. tract takes the name of a size for a demand, so those
  // have none.
  void declare(Value value, onnx::GraphProto& graph) {
    Type type = value.type();
    const Node& node = *value.producer();
    declares_all_ = declares_all_ || !node.is_standard();
    if (!declares_all_) {
      const auto is_computed_size = [](Value x) { return x && !x.constant() && x.as_dims(); };
      if (value.as_dims() || std::ranges::none_of(node.inputs(), is_computed_size)) return;
      for (Dim& size : type.shape) size = size.is_constant() ? size : Type::kVaries;
    }
    describe(names_[value.id()], type, *graph.add_value_info());
  }

  void set_identity(const Node& node, onnx::NodeProto& proto) {
    const size_t split = node.op().rfind("::");
    proto.set_op_type(node.is_standard() ? node.op() : node.op().substr(split + 2));
    if (!node.is_standard()) proto.set_domain(node.op().substr(0, split));
    std::string name = proto.op_type();
    if (node.origin && !node.origin->module.empty()) name = node.origin->module + "/" + name;
    const auto given = node.metadata.find(kNameKey);
    proto.set_name(node_pool_.unique(given == node.metadata.end() ? name : given->second));
  }

  // The items of a list of tensors follow one another, as a node's attributes are sorted.
  static void add_item(const std::string& name, const Tensor& item, onnx::NodeProto& node) {
    if (node.attribute().empty() || node.attribute().rbegin()->name() != name) {
      node.add_attribute()->set_name(name);
    }
    onnx::AttributeProto& list = *node.mutable_attribute()->rbegin();
    SetAttribute{list}(item);
    list.mutable_tensors()->AddAllocated(list.release_t());
    list.set_type(onnx::AttributeProto::TENSORS);
  }

  void add_attribute(const Attribute& attribute, onnx::NodeProto& node) {
    if (const size_t mark = attribute.name.find(custom_format::kItemMark);
        mark != std::string::npos) {
      return add_item(attribute.name.substr(0, mark), std::get<Tensor>(attribute.content), node);
    }
    onnx::AttributeProto& proto = *node.add_attribute();
    proto.set_name(attribute.name);
    proto.set_type(std::visit(SetAttribute{proto}, attribute.content));
    if (Graph* const* graph = std::get_if<Graph*>(&attribute.content)) {
      const std::string name = node.name() + "/" + attribute.name;
      Strings outputs((*graph)->outputs().size());
      for (std::string& output : outputs) output = value_pool_.unique(name + "_output");
      proto.mutable_g()->set_name(name);
      if (++depth_ > kDeepestSubgraph) {
        fail("branches and loops are nested more than {} deep, which no ONNX file can hold",
             kDeepestSubgraph);
      }
      add_graph(**graph, outputs, *proto.mutable_g());
      --depth_;
    }
  }

  void add_metadata(const Node& node, onnx::NodeProto& proto) {
    for (const auto& [key, value] : node.metadata) {
      // Our own marks are for the passes.
      if (key == kNameKey || key.starts_with("symport.")) continue;
      annotate(proto, key.starts_with(kGivenKey) ? key.substr(std::strlen(kGivenKey)) : key, value);
      has_wanted_metadata = true;
    }
    if (!options_.source_locations || !node.origin) return;
    has_wanted_metadata = true;
    const Origin& origin = *node.origin;
    if (!origin.op.empty()) annotate(proto, "symport.operator", origin.op);
    if (!origin.location.file.empty()) {
      annotate(proto, "symport.source", to_string(origin.location));
    }
  }

  static void annotate(onnx::NodeProto& node, const std::string& key, const std::string& value) {
    set_entry(*node.add_metadata_props(), key, value);
  }

  // In the nodes from `first` on, which were written in its place. Only symport reads this, and
  // older runtimes skip a field that they do not know, so it is no reason for a later IR version.
  static void store_stand_in(const onnx::NodeProto& stand_in, int first, onnx::GraphProto& graph) {
    if (graph.node_size() == first) return;
    for (int i = first; i < graph.node_size(); ++i) {
      annotate(*graph.mutable_node(i), custom_format::kGroupKey, stand_in.name());
    }
    std::string json;
    if (!google::protobuf::util::MessageToJsonString(stand_in, &json).ok()) {
      fail("node {} cannot be stored as JSON", stand_in.name());
    }
    annotate(*graph.mutable_node(graph.node_size() - 1), custom_format::kStandInKey, json);
  }

  const Model& model_;
  const WriteOptions& options_;
  bool declares_all_;
  Strings names_;  // by Value::id()
  NamePool value_pool_;
  NamePool node_pool_;
  int depth_ = 0;
};

void add_opset(onnx::ModelProto& proto, const std::string& domain, int version) {
  onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

void check(onnx::ModelProto& proto, const std::vector<Initializer>& initializers) {
  onnx::GraphProto& graph = *proto.mutable_graph();
  for (const auto& [name, tensor] : initializers) {
    onnx::TensorProto& stub = *graph.add_initializer();
    stub.set_name(name);
    describe(tensor, stub);
    // The checker does not look for a location that begins with '#'.
    stub.set_data_location(onnx::TensorProto::EXTERNAL);
    set_entry(*stub.add_external_data(), "location", "#unwritten");
  }
  // The checker demands a rank of every output. Runtimes do not, and an invented one would be
  // false.
  std::vector<onnx::TypeProto::Tensor*> unranked;
  for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
    if (!output.type().has_tensor_type() || output.type().tensor_type().has_shape()) continue;
    unranked.emplace_back(output.mutable_type()->mutable_tensor_type())->mutable_shape();
  }
  try {
    onnx::checker::check_model(proto);
  } catch (const onnx::checker::ValidationError& error) {
    fail("the ONNX checker rejects the model: {}", error.what());
  }
  for (onnx::TypeProto::Tensor* type : unranked) type->clear_shape();
  graph.clear_initializer();
}

}  // namespace

EncodedModel encode(const Model& model, const WriteOptions& options) {
  onnx::ModelProto proto;
  Encoder encoder(model, options);
  encoder.add_root(*proto.mutable_graph());

  proto.set_producer_name("symport");
  proto.set_producer_version(SYMPORT_VERSION);
  proto.set_ir_version(std::max(lowest_ir_version(model.opset),
                                encoder.has_wanted_metadata ? kIrWithNodeMetadata : 0));
  add_opset(proto, "", model.opset);
  for (const std::string& domain : encoder.domains) {
    const auto given = model.custom_opsets.find(domain);
    add_opset(proto, domain, given == model.custom_opsets.end() ? 1 : given->second);
  }
  std::map<std::string, std::string> metadata = model.metadata;
  metadata["symport.format"] = "1";
  for (const auto& [key, value] : metadata) set_entry(*proto.add_metadata_props(), key, value);
  check(proto, encoder.initializers);

  EncodedModel encoded;
  if (!proto.graph().SerializeToString(&encoded.graph)) {
    fail("the graph passes protobuf's limit of 2 GB even without its weights");
  }
  proto.clear_graph();
  encoded.model = proto.SerializeAsString();
  encoded.initializers = std::move(encoder.initializers);
  return encoded;
}

}  // namespace symport
