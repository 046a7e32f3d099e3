// Between reals and steps: quantized tensors, fake quantization, and PT2E's plain integer tensors.
#include "symbolics/aten/quantized/families.h"
#include "symbolics/aten/quantized/grid.h"

namespace symport::quantized {
namespace {

// All of these operators take the tensor, the scale and the zero point first.
Grid grid_of(Builder& g, const Call& call, DType steps) {
  const int64_t axis = call.has("axis") ? call.axis("axis", call.at(0).value()) : 0;
  return Grid::of(g, call.at(1), call.at(2), steps, axis);
}

bool has_real_zero_point(const Call& call) {
  return call.at(2).is(Operand::Kind::Tensor) && is_floating(call.at(2).value().dtype());
}

Operand quantize(Builder& g, const Call& call) {
  const DType steps = steps_type(call.integer("dtype"));
  const Value reals = call.tensor("self");
  if (!call.has("axis") || !has_real_zero_point(call))
    return grid_of(g, call, steps).round(g, reals);
  const Grid grid = grid_of(g, call, DType::Float32);
  return grid.dequantize(g, grid.quantize(g, reals, 0, UINT8_MAX));
}

Operand quantize_dynamically(Builder& g, const Call& call) {
  return round_dynamically(g, call.tensor("self"), call.flag("reduce_range"),
                           steps_type(call.integer("dtype")));
}

Operand from_steps(Builder& g, const Call& call) {
  const Value steps = call.tensor("self");
  return grid_of(g, call, has_real_zero_point(call) ? DType::Float32 : steps.dtype())
      .dequantize(g, steps);
}

// The narrowest type that holds the call's range of steps.
DType fitting_type(const Call& call) {
  const int64_t first = call.integer("quant_min");
  const int64_t last = call.integer("quant_max");
  if (first >= 0 && last <= UINT8_MAX) return DType::UInt8;
  if (first >= INT8_MIN && last <= INT8_MAX) return DType::Int8;
  if (first >= 0 && last <= UINT16_MAX) return DType::UInt16;
  return first >= INT16_MIN && last <= INT16_MAX ? DType::Int16 : DType::Int32;
}

Value limited_steps(Builder& g, const Call& call, const Grid& grid) {
  return grid.quantize(g, call.to_tensor(call.at(0)), call.integer("quant_min"),
                       call.integer("quant_max"));
}

Value rounded(Builder& g, const Call& call, const Grid& grid) {
  return cast(g, grid.dequantize(g, limited_steps(g, call, grid)), call.at(0).value().dtype());
}

Operand fake_quantize(Builder& g, const Call& call) {
  return rounded(g, call,
                 grid_of(g, call, has_real_zero_point(call) ? DType::Float32 : fitting_type(call)));
}

Operand fake_quantize_learnable(Builder& g, const Call& call) {
  const Value zero_point = g.op("Round", {call.tensor("zero_point", DType::Float32)});
  const auto bound = [&](const char* name) { return call.tensor(name, DType::Float32); };
  const Value limited = g.op("Clip", {zero_point, bound("quant_min"), bound("quant_max")});
  return fake_quantize(g, call.with("zero_point", cast(g, limited, DType::Int32)));
}

const Tensor& known(const Call& call, std::string_view name) {
  const Tensor* tensor = call.tensor(name).constant();
  if (!tensor) unsupported("the argument '{}' is computed at run time", name);
  return *tensor;
}

bool is_on(const Call& call, std::string_view name) {
  return known(call, name).integers().at(0) != 0;
}

// The second result serves only the backward pass.
Symbolic with_mask(Symbolic symbolic) {
  return [symbolic = std::move(symbolic)](Builder& g, const Call& call) {
    const bool is_off = call.has("fake_quant_enabled") && !is_on(call, "fake_quant_enabled");
    return Operand::list({is_off ? call.at(0) : symbolic(g, call), {}});
  };
}

// The result, and then the observer's state, which stays as it is.
Operand observe_and_fake_quantize(Builder& g, const Call& call) {
  if (is_on(call, "observer_on")) {
    fail(
        "its observer is on, so each call changes the model. Turn it off first: "
        "model.apply(torch.ao.quantization.disable_observer)");
  }
  Operands results{call.at(0)};
  if (is_on(call, "fake_quant_on")) {
    const int64_t first = call.integer("quant_min");
    const auto observed = [&](const char* name) { return g.constant(known(call, name)); };
    const Grid chosen = Grid::spanning(g, observed("running_min"), observed("running_max"), first,
                                       call.integer("quant_max") - first, fitting_type(call),
                                       call.flag("symmetric_quant"));
    const int64_t axis = call.flag("per_row_fake_quant") ? call.integer("ch_axis") : 0;
    results.front() =
        rounded(g, call, Grid::of(g, chosen.scale, chosen.zero_point, fitting_type(call), axis));
  }
  if (call.name().starts_with("aten::_fused")) results.emplace_back();
  for (const char* name : {"running_min", "running_max", "scale", "zero_point"}) {
    results.push_back(call[name]);
  }
  return results;
}

Operand quantize_to_integers(Builder& g, const Call& call) {
  return limited_steps(g, call, grid_of(g, call, *call.dtype("dtype")));
}

Operand dequantize_integers(Builder& g, const Call& call) {
  const Value steps = call.tensor("input");
  return cast(g, grid_of(g, call, steps.dtype()).dequantize(g, steps),
              call.dtype("out_dtype").value_or(DType::Float32));
}

}  // namespace

void register_conversions(Registry& registry) {
  registry.add("aten::dequantize", [](Builder&, const Call& call) { return call.at(0); });
  registry.add("aten::int_repr",
               [](Builder&, const Call& call) -> Operand { return steps_of(call.tensor("self")); });
  registry.add("aten::quantize_per_tensor_dynamic", quantize_dynamically);
  registry.add("aten::_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
               with_mask(fake_quantize));
  registry.add("aten::fused_moving_avg_obs_fake_quant_functional", observe_and_fake_quantize);
  registry.add("aten::_fused_moving_avg_obs_fq_helper_functional", observe_and_fake_quantize);
  for (const char* per : {"per_tensor", "per_channel"}) {
    const auto add = [&](fmt::format_string<const char*&> name, const Symbolic& symbolic) {
      registry.add(fmt::format(name, per), symbolic);
    };
    add("aten::quantize_{}", quantize);
    add("aten::_make_{}_quantized_tensor", from_steps);
    add("aten::fake_quantize_{}_affine", fake_quantize);
    add("aten::fake_quantize_{}_affine_cachemask", with_mask(fake_quantize));
    add("aten::_fake_quantize_learnable_{}_affine", fake_quantize_learnable);
    add("quantized_decomposed::quantize_{}", quantize_to_integers);
    add("quantized_decomposed::dequantize_{}", dequantize_integers);
  }
  registry.add("quantized_decomposed::fake_quant_per_channel", fake_quantize);
}

}  // namespace symport::quantized
