#include "exporter/torch/quantized.h"

#include <ATen/ATen.h>
#include <ATen/core/class_type.h>
#include <ATen/core/function.h>

#include <cfloat>

#include "exporter/torch/schemas.h"
#include "symbolics/aten/quantized/grid.h"

namespace symport {
namespace {

using Items = std::vector<c10::IValue>;

c10::IValue ask(const c10::IValue& object, const std::string& method) {
  return object.toObject()->type()->getMethod(method)({object});
}

bool honours_reduce_range() { return at::globalContext().qEngine() != at::QEngine::QNNPACK; }

Items linear_parts(const c10::IValue& object) {
  const c10::IValue state = ask(object, "__getstate__");
  const auto& both = state.toTupleRef().elements();
  return {both[0], both[1], honours_reduce_range()};
}

Items convolution_parts(const c10::IValue& object) {
  Items parts = ask(object, "unpack").toTupleRef().elements().vec();
  parts.emplace_back(honours_reduce_range());
  for (const char* name :
       {"groups", "transpose", "stride", "padding", "dilation", "output_padding"}) {
    parts.push_back(ask(object, name));
  }
  return parts;
}

Items embedding_parts(const c10::IValue& object) {
  const at::Tensor table =
      ask(object, "__getstate__").toTupleRef().elements()[1].toTensorVector().front();
  const at::Tensor scales = table.q_per_channel_scales().to(at::kFloat);
  const at::Tensor zero_points = table.q_per_channel_zero_points().to(at::kFloat);
  if (table.scalar_type() == at::kQUInt8) return {table.int_repr(), scales, zero_points};
  // int_repr leaves two steps in each byte.
  const at::Tensor steps = table.dequantize() / scales.unsqueeze(1) + zero_points.unsqueeze(1);
  // The kernel keeps each row's scale and offset as 16-bit floats.
  const auto halved = [](const at::Tensor& x) { return x.to(at::kHalf).to(at::kFloat); };
  const at::Tensor kept_scales = halved(scales).clamp_min(FLT_MIN);
  return {steps.round().to(at::kByte), kept_scales, halved(zero_points * scales) / kept_scales};
}

}  // namespace

Value import_quantized(const aten::Writer& out, const at::Tensor& tensor) {
  const auto constant = [&](const at::Tensor& plain) {
    return out.model().constant(from_aten(plain));
  };
  if (tensor.scalar_type() > at::kQInt32) return constant(tensor.dequantize());
  const Value steps = constant(tensor.int_repr());
  if (tensor.qscheme() == at::kPerTensorAffine) {
    return out.call("aten::_make_per_tensor_quantized_tensor",
                    {{"self", steps},
                     {"scale", out.real(tensor.q_scale())},
                     {"zero_point", out.integer(tensor.q_zero_point())}});
  }
  return out.call("aten::_make_per_channel_quantized_tensor",
                  {{"self", steps},
                   {"scale", constant(tensor.q_per_channel_scales())},
                   {"zero_point", constant(tensor.q_per_channel_zero_points())},
                   {"axis", out.integer(tensor.q_per_channel_axis())}});
}

Value import_packed(const aten::Writer& out, const c10::IValue& object) {
  const std::string type = object.type()->str();
  const auto is = [&](std::string_view name) {
    return type.starts_with(fmt::format("__torch__.torch.classes.{}", name));
  };
  Items parts;
  if (is("quantized.Linear")) {
    parts = linear_parts(object);
  } else if (is("quantized.Conv")) {
    parts = convolution_parts(object);
  } else if (is("quantized.Embedding")) {
    parts = embedding_parts(object);
  } else if (is("rnn.CellParams")) {
    parts = ask(object, "__getstate__").toTupleRef().elements().vec();
  } else {
    return {};
  }
  return import_value(out, c10::ivalue::Tuple::create(std::move(parts)),
                      [&](const at::Tensor& part) {
                        return part.is_quantized() ? import_quantized(out, part)
                                                   : out.model().constant(from_aten(part));
                      });
}

void mark_quantized(Node& node, c10::ArrayRef<c10::IValue> results) {
  AtenTensors tensors;
  if (!results.empty()) collect_tensors(results.front(), tensors);
  if (tensors.empty() || !tensors.front().is_quantized()) return;
  const at::Tensor& first = tensors.front();
  if (first.qscheme() != at::kPerTensorAffine) return;
  const DType steps = quantized::steps_type(static_cast<int64_t>(first.scalar_type()));
  node.attributes.set(
      {quantized::kQuantized, Reals{first.q_scale(), static_cast<double>(first.q_zero_point()),
                                    static_cast<double>(steps)}});
}

}  // namespace symport
