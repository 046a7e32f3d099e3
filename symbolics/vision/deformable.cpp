// Convolution and attention that sample their input at learned places.
#include "symbolics/vision/families.h"

namespace symport::vision {
namespace {

struct Window {
  Ints strides;
  Ints padding;
  Ints dilations;
};

Value deform_conv(Builder& g, const Call& call, const Window& window, Value mask) {
  const Value input = call.tensor("input");
  const Value weight = call.tensor("weight");
  const Value offset = call.tensor("offset");
  const Ints kernel{call.fix(weight.dim(2)), call.fix(weight.dim(3))};
  const Ints& pad = window.padding;
  return g.op("DeformConv", {input, weight, offset, call.optional_tensor("bias"), mask},
              {{"kernel_shape", kernel},
               {"strides", window.strides},
               {"pads", Ints{pad[0], pad[1], pad[0], pad[1]}},
               {"dilations", window.dilations},
               {"group", call.fix(floor_div(input.dim(1), weight.dim(1)))},
               {"offset_group", call.fix(floor_div(offset.dim(1), 2 * kernel[0] * kernel[1]))}});
}

Operand torchvision_deform_conv2d(Builder& g, const Call& call) {
  const auto pair = [&](const std::string& name) {
    return Ints{call.integer(name + "_h"), call.integer(name + "_w")};
  };
  return deform_conv(g, call, {pair("stride"), pair("pad"), pair("dilation")},
                     call.flag("use_mask") ? call.tensor("mask") : Value());
}

Operand deform_conv2d(Builder& g, const Call& call) {
  const auto pair = [&](std::string_view name) {
    const Ints given = call.integers(name);
    return Ints{given.at(0), given.back()};
  };
  return deform_conv(g, call, {pair("stride"), pair("padding"), pair("dilation")},
                     call.optional_tensor("mask"));
}

Operand ms_deform_attn(Builder& g, const Call& call) {
  const Expr value = argument(g, call, "value");
  const auto by_head = [&](std::string_view name) {
    return argument(g, call, name).to(value.widened().dtype()).move_axis(2, 1).merged(0, 1);
  };
  const Expr keys = by_head("value").transposed();
  const Expr grid = by_head("sampling_locations") * 2 - 1;
  const Expr weights = by_head("attention_weights");
  const int64_t levels = call.fix(weights.dim(2));
  const auto integers = [&](std::string_view name, int64_t count) {
    return g.read_dims(reshape(g, call.tensor(name, DType::Int64), {count}));
  };
  const Shape sizes = integers("spatial_shapes", 2 * levels);
  const Shape starts = integers("level_start_index", levels);

  Exprs samples;
  for (int64_t level = 0; level < levels; ++level) {
    const Shape size{sizes[2 * level], sizes[2 * level + 1]};
    const Expr images = keys.narrow(2, starts[level], product(size)).split(2, size);
    samples.push_back(apply("GridSample", images, grid.select(2, level)));
  }
  const Expr total = (join(samples, 3) * weights.merged(2, 3).unsqueeze({1})).sum({3});
  const Shape by_channel{value.dim(0), value.dim(2) * value.dim(3), weights.dim(1)};
  return total.reshape(by_channel).transposed().to(value.dtype());
}

}  // namespace

void register_deformable(Registry& registry) {
  registry.add("torchvision::deform_conv2d", torchvision_deform_conv2d);
  registry.add("symport::deform_conv2d", deform_conv2d);
  registry.add("symport::ms_deform_attn", ms_deform_attn);
}

}  // namespace symport::vision
