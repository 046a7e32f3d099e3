#include "passes/onnx/targets/tables.h"

namespace symport::targets {
namespace {

using enum Target::Runtime;
using enum When;

constexpr Family kFamilies[] = {
    {OnnxRuntime, "onnxruntime", "ONNX Runtime", {1, 24}, {1, 32}},
    {TensorRt, "tensorrt", "TensorRT", {8, 5}, {10, 1}},
    {OpenVino, "openvino", "OpenVINO", {2026, 5}, {2026, 5}},
    {OpenCv, "opencv", "OpenCV", {4, 14}, {5, 1}},
    {Tract, "tract", "tract", {0, 23}, {0, 23}},
};

constexpr Opset kOpsets[] = {
    {OnnxRuntime, {1, 24}, 25}, {OnnxRuntime, {1, 25}, 26}, {TensorRt, {8, 5}, 17},
    {TensorRt, {9, 3}, 19},     {TensorRt, {10, 0}, 20},    {OpenVino, {2026, 5}, 23},
    {OpenCv, {4, 14}, 20},      {OpenCv, {5, 0}, 23},       {Tract, {0, 23}, 23},
};

constexpr std::string_view kSequences =
    "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
    "SequenceLength SequenceMap SplitToSequence";
constexpr std::string_view kTextsAndOptionals =
    "ImageDecoder Optional OptionalGetElement OptionalHasElement RegexFullMatch StringConcat "
    "StringNormalizer StringSplit TfIdfVectorizer";
constexpr std::string_view kBlockProduct = "com.microsoft::MatMulNBits";
constexpr std::string_view kRecurrent = "GRU LSTM RNN";
constexpr std::string_view kIgnoresLengths = "may ignore sequence_lens";

constexpr Limit kLimits[] = {
    // From onnx-tensorrt's docs/operators.md and its importers, at 8.5, 8.6, 9.3 and 10.1.
    {TensorRt, kNever, kSequences},
    {TensorRt, kNever, kTextsAndOptionals},
    {TensorRt, kNever,
     "AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow "
     "CenterCropPad Col2Im Compress ConvInteger DFT Det DynamicQuantizeLinear HammingWindow "
     "HannWindow MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix Multinomial "
     "NegativeLogLikelihoodLoss QLinearConv QLinearMatMul STFT SoftmaxCrossEntropyLoss Unique"},
    {TensorRt, kNever, kBlockProduct},
    {TensorRt, {10, 0}, "DeformConv Gelu Mish"},
    {TensorRt, {9, 3}, "Hardmax"},
    {TensorRt, {8, 6}, "IsInf LayerNormalization"},
    {TensorRt, {10, 0}, "Shape", Attribute, "start", "ignores start"},
    {TensorRt, {10, 0}, "Shape", Attribute, "end", "ignores end"},
    {TensorRt, {8, 6}, "TopK", Computed, "1", "needs a constant K"},
    {TensorRt, {8, 6}, "TopK", Type, "int32 int64", "ranks only floats"},
    {TensorRt, kNever, "TopK", Attribute, "sorted=0", "needs sorted=1"},
    {TensorRt, kNever, "AveragePool LpPool MaxPool", OtherThan, "dilations=1",
     "takes no dilations"},
    {TensorRt, kNever, "MaxPool", Outputs, "1", "gives no indices"},
    {TensorRt, kNever, "LayerNormalization", Outputs, "1", "gives only the first output"},
    {TensorRt, kNever, "GridSample", RankIsNot, "4", "takes only images of 4 axes"},
    {TensorRt, kNever, "ScatterND", OtherThan, "reduction=none", "takes no reduction"},
    {TensorRt, {10, 0}, "ScatterElements", OtherThan, "reduction=none", "takes no reduction"},
    {TensorRt, kNever, "Resize", Attribute, "antialias=1", "has no antialiasing"},
    {TensorRt, kNever, "Resize", OtherThan,
     "coordinate_transformation_mode=align_corners asymmetric half_pixel pytorch_half_pixel "
     "tf_half_pixel_for_nn",
     "lacks that coordinate_transformation_mode"},
    {TensorRt, kNever,
     "CumSum OneHot ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
     "ReduceProd ReduceSum ReduceSumSquare Squeeze Unsqueeze",
     Computed, "1", "needs the second input to be a constant"},
    {TensorRt, kNever, "Pad Slice", Computed, "3", "needs constant axes"},
    {TensorRt, kNever, "ArgMax ArgMin ReduceMax ReduceMin", Type, "bool", "takes no bool there"},
    {TensorRt, kNever, "CumSum Einsum Gemm MatMul Pow", Type, "int32 int64", "takes only floats"},
    {TensorRt, kNever, "DequantizeLinear QuantizeLinear", Quantized, "",
     "takes only int8 steps, with a zero point of 0"},
    {TensorRt, kNever, "*", Type, "int16 uint16 uint32 uint64", "lacks that element type"},
    {TensorRt, {9, 0}, "*", Type, "bfloat16", "lacks bfloat16"},

    // The others are from the operators that each importer registers, and from running files.
    {OpenVino, kNever, kSequences},
    {OpenVino, kNever, kTextsAndOptionals},
    {OpenVino, kNever, "Bernoulli Det MelWeightMatrix"},
    {OpenVino, kNever, kRecurrent, Given, "4", kIgnoresLengths},

    {OpenCv, kNever, kSequences},
    {OpenCv, kNever, kTextsAndOptionals},
    {OpenCv, kNever,
     "Bernoulli Col2Im DeformConv GlobalLpPool MaxRoiPool MeanVarianceNormalization "
     "MelWeightMatrix Multinomial RandomNormal RandomUniform RandomUniformLike ReverseSequence "
     "STFT"},
    {OpenCv, kNever, kBlockProduct},
    {OpenCv, {5, 0}, "If IsInf IsNaN Loop NonMaxSuppression NonZero Scan Size Trilu Unique"},
    {OpenCv, kNever, "Resize", RankIsNot, "4", "resizes only images of 4 axes"},
    {OpenCv, kNever, kRecurrent, Given, "4", kIgnoresLengths},

    {Tract, kNever, kSequences},
    {Tract, kNever, kTextsAndOptionals},
    {Tract, kNever,
     "AffineGrid Bernoulli CenterCropPad Col2Im DeformConv Det Loop LpPool MaxRoiPool MaxUnpool "
     "NegativeLogLikelihoodLoss ReverseSequence RoiAlign SoftmaxCrossEntropyLoss Unique Upsample"},
    {Tract, kNever, kRecurrent, Given, "4", kIgnoresLengths},
};

}  // namespace

std::span<const Family> families() { return kFamilies; }
std::span<const Opset> opsets() { return kOpsets; }
std::span<const Limit> limits() { return kLimits; }

}  // namespace symport::targets
