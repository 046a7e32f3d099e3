// How older opsets write what the canonical one says. `legalize` has removed all that they cannot.
#include <map>
#include <unordered_set>

#include "ir/builder.h"
#include "passes/onnx/legalize/operator_table.h"
#include "passes/onnx/passes.h"
#include "passes/onnx/steady/forms.h"
#include "passes/onnx/targets/detours.h"
#include "passes/onnx/targets/onnxruntime.h"
#include "passes/onnx/targets/tied_heads.h"

namespace symport {
namespace {

// An attribute that came with this opset. A legal node needs none of these before then.
struct Novelty {
  std::string_view op;
  std::string_view attribute;
  int since;
};

constexpr Novelty kNovelties[] = {
    {"ArgMax", "select_last_index", 12},
    {"ArgMin", "select_last_index", 12},
    {"AveragePool", "dilations", 19},
    {"BatchNormalization", "training_mode", 14},
    {"Cast", "saturate", 19},
    {"DequantizeLinear", "axis", 13},
    {"DequantizeLinear", "block_size", 21},
    {"DequantizeLinear", "output_dtype", 23},
    {"GRU", "layout", 14},
    {"GatherND", "batch_dims", 12},
    {"LSTM", "layout", 14},
    {"LpPool", "ceil_mode", 18},
    {"LpPool", "dilations", 18},
    {"QuantizeLinear", "axis", 13},
    {"QuantizeLinear", "block_size", 21},
    {"QuantizeLinear", "output_dtype", 21},
    {"QuantizeLinear", "precision", 23},
    {"QuantizeLinear", "saturate", 19},
    {"RNN", "layout", 14},
    {"Reshape", "allowzero", 14},
    {"Resize", "antialias", 18},
    {"Resize", "keep_aspect_ratio_policy", 18},
    {"RoiAlign", "coordinate_transformation_mode", 16},
    {"ScatterElements", "reduction", 16},
    {"ScatterND", "reduction", 16},
    {"Split", "num_outputs", 18},
};

class Speller {
 public:
  Speller(Model& model, int opset) : model_(model), opset_(opset) {}

  void spell(Node& node) {
    for (const Novelty& novelty : kNovelties) {
      if (opset_ < novelty.since && node.is(novelty.op)) node.attributes.erase(novelty.attribute);
    }
    if (node.op().starts_with("Reduce") && opset_ < (node.is("ReduceSum") ? 13 : 18)) {
      move_to_attribute(node, "axes");
      node.attributes.erase("noop_with_empty_axes");
    }
    if (opset_ >= 18 && node.op().starts_with("Reduce")) imply_all_axes(node);
    if (node.is("Squeeze")) gather_from_whole_shape(node);
    if (opset_ < 13) spell_before_13(node);
    if (node.is("Shape") && !node.attributes.empty()) slice_whole_shape(node);
    if (opset_ < 20) spell_before_20(node);
    // ONNX's shape inference needs these to be stated.
    if (node.is("STFT")) node.attributes.set({"onesided", node.attributes.integer("onesided", 1)});
    if (opset_ >= 18 && node.is("Split") && !node.input(1)) {
      node.attributes.set({"num_outputs", node.outputs().size()});
    }
    if (node.is_standard()) drop_trailing_absent_inputs(node);
    for (Graph* body : node.subgraphs()) copy_outputs(*body);
    if (node.is("Identity")) require_identity(node.input(0));
  }

  // Each output needs a node of its own in its graph. Where it has none, the writer adds an
  // Identity, which has not always taken every type.
  void copy_outputs(Graph& graph) {
    Values outputs = graph.outputs();
    std::unordered_set<Value> seen;
    for (Value& output : outputs) {
      if (!output) continue;
      const bool is_own = output.producer() && &output.producer()->graph() == &graph;
      if (is_own && seen.insert(output).second) continue;
      if (output.type().is_sequence && opset_ < 14) {
        const Value item = model_.constant(Tensor::from_integers(output.dtype(), {1}, {0}));
        const Value longer = graph.append("SequenceInsert", {output, item}).add_output();
        output = graph.append("SequenceErase", {longer}).add_output(output.type());
      } else {
        require_identity(output);
      }
    }
    graph.set_outputs(outputs);
  }

 private:
  void require_identity(Value x) const {
    if (opset_ >= 13 || x.dtype() != DType::BFloat16) return;
    unsupported(
        "the model cannot be written at opset {}: it passes on {}, and bfloat16 needs opset 13 or "
        "later",
        opset_, x.name().empty() ? "a tensor" : "'" + x.name() + "'");
  }

  // ONNX Runtime crashes on a reduction whose last input has no name.
  static void drop_trailing_absent_inputs(Node& node) {
    Values inputs = node.inputs();
    if (inputs.empty() || inputs.back()) return;
    while (!inputs.empty() && !inputs.back()) inputs.pop_back();
    node.set_inputs(inputs);
  }

  // ONNX Runtime's symbolic shape inference reads the axes of only a few reductions, and many a
  // check reduces a whole tensor.
  static void imply_all_axes(Node& node) {
    if (node.is("ReduceSum") || node.is("ReduceMean")) return;
    const std::optional<Ints> axes = legal::constant_integers(node.input(1));
    if (!axes || axes->empty() || !legal::has_rank(node.input(0), std::ssize(*axes))) return;
    node.set_inputs({node.input(0)});
    node.attributes.erase("noop_with_empty_axes");
  }

  static void move_to_attribute(Node& node, const std::string& name) {
    const Ints numbers = legal::constant_integers(node.input(1)).value_or(Ints());
    if (!numbers.empty()) node.attributes.set({name, numbers});
    node.set_inputs({node.input(0)});
  }

  void spell_before_13(Node& node) {
    if (node.is("Squeeze") || node.is("Unsqueeze")) move_to_attribute(node, "axes");
    if (node.is("Split")) move_to_attribute(node, "split");
    if (node.is("Softmax") || node.is("LogSoftmax") || node.is("Hardmax")) {
      node.attributes.set({"axis", -1});
    }
    if (node.is("Resize")) {
      Values inputs = node.inputs();
      for (const size_t required : {1, 2}) {
        if (!inputs.at(required)) {
          inputs[required] = model_.constant(Tensor::from_reals(DType::Float32, {0}, {}));
        }
      }
      node.set_inputs(inputs);
    }
  }

  static void spell_before_20(Node& node) {
    if (node.is("GridSample")) {
      const std::string mode = node.attributes.text("mode", "linear");
      node.attributes.set({"mode", mode == "nearest" ? mode : "bi" + mode});
    }
    if (node.is("DFT")) {
      const int64_t axis = legal::constant_integers(node.input(2)).value_or(Ints{-2}).at(0);
      node.attributes.set({"axis", normalize_axis(axis, node.input(0).rank())});
      node.set_inputs({node.input(0), node.input(1)});
    }
  }

  // TensorRT before 10 and ONNX Runtime's symbolic shape inference ignore `start` and `end`.
  void slice_whole_shape(Node& node) {
    const Value x = node.input(0);
    Value& whole = shapes_[{&node.graph(), x.id()}];
    if (!whole) {
      Node& shape = node.graph().insert(node, "Shape", {x});
      shape.origin = node.origin;
      whole = shape.add_output(x.type().has_shape ? Type{DType::Int64, {x.rank()}}
                                                  : Type::unknown(DType::Int64));
    }
    const auto bound = [&](std::string_view name, int64_t fallback) {
      return model_.constant(
          Tensor::from_integers(DType::Int64, {1}, {node.attributes.integer(name, fallback)}));
    };
    node.set_inputs({whole, bound("start", 0), bound("end", INT64_MAX)});
    node.set_op("Slice");
    node.attributes = {};
    if (node.output().type() == Type{DType::Int64, {1}}) single_sizes_.insert(&node);
  }

  void gather_from_whole_shape(Node& node) {
    Node* const slice = node.input(0).producer();
    if (!single_sizes_.contains(slice)) return;
    const Ints start = slice->input(1).constant()->integers();
    node.set_inputs(
        {slice->input(0), model_.constant(Tensor::from_integers(DType::Int64, {}, start))});
    node.set_op("Gather");
    if (slice->output().uses().empty()) slice->erase();
  }

  Model& model_;
  int opset_;
  std::map<std::pair<const Graph*, size_t>, Value> shapes_;
  std::unordered_set<const Node*> single_sizes_;
};

// ONNX Runtime seeds a random node by its place in its own graph, so two at one place in different
// graphs would draw the same numbers. Idle nodes, which it removes, move the second one on.
void separate_random_streams(Graph& graph, std::unordered_set<size_t>& taken_places) {
  size_t place = 0;
  for (Node* node : graph.nodes()) {
    for (; is_random(*node) && !taken_places.insert(place).second; ++place) {
      const Value zero = graph.model().constant(Tensor::from_integers(DType::Int64, {}, {0}));
      graph.insert(*node, "Identity", {zero}).add_output(zero.type());
    }
    ++place;
    for (Graph* body : node->subgraphs()) separate_random_streams(*body, taken_places);
  }
}

}  // namespace

void spell_for_opset(Model& model, int target_opset) {
  if (is_for(model, Target::Runtime::OnnxRuntime)) {
    targets::write_fused_operators(model);
    targets::add_single_token_heads(model);
    legal::make_legal(model, target_opset, legal::Fused::AreComposed);
    legal::fence_wrong_fusions(model);
  }
  Speller speller(model, target_opset);
  walk(model.graph(), [&](Node& node) { speller.spell(node); });
  speller.copy_outputs(model.graph());
  std::unordered_set<size_t> taken_places;
  separate_random_streams(model.graph(), taken_places);
  model.opset = target_opset;
  legal::hold_to_target(model);
}

}  // namespace symport
