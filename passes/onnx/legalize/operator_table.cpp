#include "passes/onnx/legalize/operator_table.h"

#include <algorithm>
#include <ranges>

#include "passes/onnx/passes.h"

namespace symport::legal {
namespace {

// From this opset on, the operators take these element types, both in ONNX's schema and in ONNX
// Runtime. tests/python/test_element_types.py reads these rows.
struct Row {
  int since;
  std::string_view types;
  std::string_view ops;
};

// float32 f, float64 d, float16 h, bfloat16 B, bool b, int8 to int64 c s i l, unsigned C S I L.
// Indexed by DType.
constexpr std::string_view kLetters = "-fCcSsil-bhdIL--B";

// LSTM and GRU list float64 and refuse it as they run. GridSample rounds it to float32.
constexpr Row kRows[] = {
    {11, "b", "And Not Or Xor"},
    {11, "fd", "IsInf"},
    {11, "fh",
     "Acos Acosh Asin Asinh Atan Atanh AveragePool Clip Conv ConvTranspose Cos Cosh Det Elu Erf "
     "GRU GlobalAveragePool GlobalMaxPool HardSigmoid Hardmax InstanceNormalization LRN LSTM "
     "LeakyRelu LpPool MaxRoiPool MaxUnpool Mean PRelu RNN Selu Sinh Softplus Softsign Tan "
     "ThresholdedRelu"},
    {11, "CIL", "BitShift"},
    {11, "fdh",
     "BatchNormalization Ceil Exp Floor Gemm IsNaN Log LogSoftmax LpNormalization Max MaxPool Min "
     "Pow Reciprocal Relu RoiAlign Round Sigmoid Sin Softmax SpaceToDepth Sqrt Sum Tanh"},
    {11, "fdhC", "DepthToSpace"},
    {11, "fdil", "CumSum"},
    {11, "fdhcl", "Unique"},
    {11, "fdhil",
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare"},
    {11, "fdsil", "Range"},
    {11, "fhciC", "Resize"},
    {11, "fdhilC", "Where"},
    {11, "fhbilC", "NonZero"},
    {11, "fdhcilC", "ArgMax ArgMin"},
    {11, "fdhcsil", "Neg"},
    {11, "fdhilIL", "Add Div MatMul Mul Sub"},
    {11, "fdhcsilC", "TopK"},
    {11, "fdhcilCIL", "Pad"},
    {11, "fdhcsilCSIL", "Abs Greater Less Mod Shrink Sign"},
    {11, "fdhbcsilCSIL",
     "Compress Concat Equal Expand Flatten Gather GatherElements GatherND Reshape ReverseSequence "
     "ScatterElements ScatterND Shape Size Slice Split Squeeze Tile Transpose Unsqueeze"},
    {12, "f", "Celu"},
    {12, "fdh", "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"},
    {12, "fdhcC", "MaxPool"},
    {12, "fdhil", "Einsum Pow"},
    {12, "fdhcilC", "ReduceMax ReduceMin"},
    {12, "fdhcilCIL", "Clip Max Min"},
    {12, "fdhcsilCSIL", "GreaterOrEqual LessOrEqual"},
    {13, "fdhbcilCIL", "Pad"},
    {13, "fdhBcsilCSIL", "Sign"},
    {13, "fdhBbcsilCSIL",
     "Concat Flatten Gather GatherElements GatherND Reshape ScatterElements ScatterND Shape Slice "
     "Split Squeeze Transpose Unsqueeze"},
    {14, "fh", "HardSwish"},
    {14, "fdhbl", "Trilu"},
    {14, "fdhci", "Relu"},
    {14, "fdhil", "CumSum"},
    {14, "fdhcsilCSIL", "Add Div Mul Sub"},
    {16, "fh", "GridSample"},
    {17, "fdh", "DFT LayerNormalization STFT"},
    {18, "fh", "Col2Im Mish"},
    {18, "csilCSIL", "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor"},
    {19, "fdh", "DeformConv"},
    {20, "fh", "Gelu"},
    {20, "fdh", "AffineGrid"},
    {20, "fdhB", "IsInf IsNaN"},
    {20, "fdhbcilC", "ReduceMax ReduceMin"},
    {21, "fh", "GroupNormalization"},
    {23, "fh", "Attention RotaryEmbedding"},
    {23, "fdh", "RMSNormalization"},
};

const std::vector<Row>* rows_of(std::string_view op) {
  static const auto index = [] {
    std::unordered_map<std::string_view, std::vector<Row>> rows;
    for (const Row& row : kRows) {
      for (const auto name : std::views::split(row.ops, ' ')) {
        rows[std::string_view(name.begin(), name.end())].push_back(row);
      }
    }
    return rows;
  }();
  const auto found = index.find(op);
  return found == index.end() ? nullptr : &found->second;
}

bool is_set(const Node& node, std::string_view name) {
  return node.attributes.integer(name, 0) != 0;
}

bool is_dilated(const Node& node) {
  return std::ranges::any_of(node.attributes.integers("dilations", {}),
                             [](int64_t step) { return step != 1; });
}

int reduction_opset(const Node& node) {
  const std::optional<Ints> axes = node.input(1) ? constant_integers(node.input(1)) : Ints();
  if (axes && !(axes->empty() && is_set(node, "noop_with_empty_axes"))) return kOldestOpset;
  return node.is("ReduceSum") ? 13 : 18;
}

int split_opset(const Node& node) {
  if (node.input(1)) return node.input(1).constant() ? kOldestOpset : 13;
  if (!node.input(0).type().has_shape) return 18;
  const Dim& size = node.input(0).dim(node.axis("axis", 0));
  return mod(size, std::ssize(node.outputs())) == 0 ? kOldestOpset : 18;
}

int resize_opset(const Node& node) {
  const Attributes& a = node.attributes;
  if (a.text("coordinate_transformation_mode", "") == "half_pixel_symmetric") return 19;
  const bool keeps_ratio = a.text("keep_aspect_ratio_policy", "stretch") != "stretch";
  return a.has("axes") || is_set(node, "antialias") || keeps_ratio ? 18 : kOldestOpset;
}

int quantization_opset(const Node& node) {
  const bool quantizes = node.is("QuantizeLinear");
  const DType steps = (quantizes ? node.output() : node.input(0)).dtype();
  const DType reals = (quantizes ? node.input(0) : node.output()).dtype();
  if (reals != node.input(1).dtype() || is_set(node, "precision")) return 23;
  if (size_of(steps) == 2 || is_set(node, "block_size")) return 21;
  if (steps == DType::Int8 && quantizes && !node.input(2)) return 21;
  if (reals != DType::Float32) return 19;
  return has_rank(node.input(1), 0) ? kOldestOpset : 13;
}

// What the node's attributes and inputs need.
int feature_opset(const Node& node) {
  const Attributes& a = node.attributes;
  const std::string& op = node.op();
  const auto needs = [](bool used, int opset) { return used ? opset : kOldestOpset; };
  const auto is_computed = [&](size_t i) { return node.input(i) && !node.input(i).constant(); };
  const auto gives_sequence = [&] {
    return std::ranges::any_of(node.outputs(), [](Value v) { return v.type().is_sequence; });
  };
  if (op == "Reshape") return needs(is_set(node, "allowzero"), 14);
  if (op == "Squeeze" || op == "Unsqueeze") return needs(is_computed(1), 13);
  if (op.starts_with("Reduce")) return reduction_opset(node);
  if (op == "Split") return split_opset(node);
  if (op == "Resize") return resize_opset(node);
  if (op == "QuantizeLinear" || op == "DequantizeLinear") return quantization_opset(node);
  if (op == "Softmax" || op == "LogSoftmax" || op == "Hardmax") {
    const int64_t axis = a.integer("axis", -1);
    return needs(axis != -1 && !has_rank(node.input(0), axis + 1), 13);
  }
  if (op == "ScatterElements" || op == "ScatterND") {
    const std::string reduction = a.text("reduction", "none");
    return reduction == "max" || reduction == "min" ? 18 : needs(reduction != "none", 16);
  }
  if (op == "Pad") return a.text("mode", "") == "wrap" ? 19 : needs(bool{node.input(3)}, 18);
  if (op == "Pow") return needs(node.input(0).dtype() != node.input(1).dtype(), 12);
  if (op == "ArgMax" || op == "ArgMin") return needs(is_set(node, "select_last_index"), 12);
  if (op == "GatherND") return needs(is_set(node, "batch_dims"), 12);
  if (op == "AveragePool") return needs(is_dilated(node), 19);
  if (op == "LpPool") return needs(is_dilated(node) || is_set(node, "ceil_mode"), 18);
  if (op == "GridSample") return needs(!has_rank(node.input(0), 4), 20);
  if (op == "DFT") return needs(is_computed(2), 20);
  if (op == "RoiAlign") {
    return needs(a.text("coordinate_transformation_mode", "half_pixel") == "half_pixel", 16);
  }
  if (op == "BatchNormalization") {
    const auto differs = [&](Value v) { return v.dtype() != node.input(0).dtype(); };
    return std::ranges::any_of(node.inputs(), differs) ? 15
                                                       : needs(is_set(node, "training_mode"), 14);
  }
  if (op == "LSTM" || op == "GRU" || op == "RNN") return needs(is_set(node, "layout"), 14);
  if (op == "If" || op == "Loop") {
    const auto is_bfloat16 = [](Value v) { return v.dtype() == DType::BFloat16; };
    return std::ranges::any_of(node.outputs(), is_bfloat16) ? 16 : needs(gives_sequence(), 13);
  }
  if (op == "Identity") return needs(gives_sequence(), 14);
  if (op == "ConstantOfShape") return needs(node.output().dtype() == DType::BFloat16, 20);
  if (op == "Cast") {
    return needs(node.input(0).dtype() == DType::BFloat16 || a.dtype("to") == DType::BFloat16, 13);
  }
  return kOldestOpset;
}

}  // namespace

int first_opset(const std::string& op) {
  if (const std::vector<Row>* rows = rows_of(op)) return rows->front().since;
  if (op == "Bernoulli" || op == "CastLike") return 15;
  if (op == "Dropout") return 12;
  return op.ends_with("Window") ? 17 : kOldestOpset;
}

int first_opset(const Node& node) { return std::max(first_opset(node.op()), feature_opset(node)); }

DType operand_type(const Node& node) {
  const Value operand = node.input(node.is("Where") ? 1 : 0);
  return operand ? operand.dtype() : DType::Undefined;
}

bool has_kernel(const Node& node, DType dtype, int opset) {
  // The scatters are registered for every type, and refuse these when they have to reduce.
  if (node.op().starts_with("Scatter") && node.attributes.text("reduction", "none") != "none" &&
      (dtype == DType::Bool || dtype == DType::Float16 || dtype == DType::BFloat16)) {
    return false;
  }
  return has_kernel(node.op(), dtype, opset);
}

bool has_kernel(const std::string& op, DType dtype, int opset) {
  const std::vector<Row>* rows = rows_of(op);
  if (!rows || dtype == DType::Undefined) return true;
  std::string_view types = rows->front().types;
  for (const Row& row : *rows) {
    if (row.since <= opset) types = row.types;
  }
  return types.find(kLetters[static_cast<size_t>(dtype)]) != std::string_view::npos;
}

bool has_rank(Value value, int64_t rank) { return value.type().has_shape && value.rank() == rank; }

std::optional<Ints> constant_integers(Value value) {
  if (!value || !value.constant()) return std::nullopt;
  return value.constant()->integers();
}

}  // namespace symport::legal
