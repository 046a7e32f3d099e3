// Operators that move elements by a fixed pattern: flips, rolls, shuffles and windows.
#include <array>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/strided.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::tensor_ops {
namespace {

Operand flip_axes(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return flip(g, self, call.axes("dims", self));
}

Operand fliplr(Builder& g, const Call& call) { return flip(g, call.tensor("self"), {1}); }

Operand flipud(Builder& g, const Call& call) { return flip(g, call.tensor("self"), {0}); }

Operand rot90(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Ints axes = call.axes("dims", self);
  const int64_t turns = call.fix(mod(call.size("k"), 4));
  if (turns == 0) return self;
  if (turns == 2) return flip(g, self, axes);
  return swap_axes(g, flip(g, self, {axes.at(turns == 1 ? 1 : 0)}), axes.at(0), axes.at(1));
}

Value rotate(Builder& g, Value x, int64_t axis, const Dim& shift) {
  const Dim size = x.dim(axis);
  // A slice is clamped, so a shift by one is right for every size as it stands.
  const Dim cut = shift == 1 || shift == -1 ? -shift : mod(-shift, max(size, 1));
  if (cut == 0) return x;
  const Values parts{slice(g, x, axis, cut, kToEnd), slice(g, x, axis, 0, cut)};
  return g.with_shape(concat(g, parts, axis), x.shape());
}

Operand roll(Builder& g, const Call& call) {
  Value self = call.tensor("self");
  const Shape shifts = call.sizes("shifts");
  const Ints axes = call.axes("dims", self);
  if (self.rank() == 0) return self;
  if (axes.empty()) return regroup(g, rotate(g, flatten(g, self), 0, shifts.at(0)), self.shape());
  for (size_t i = 0; i < axes.size(); ++i) self = rotate(g, self, axes[i], shifts.at(i));
  return self;
}

// Moves the zero frequency to the centre, or back.
Symbolic shift_spectrum(int64_t direction) {
  return [direction](Builder& g, const Call& call) -> Operand {
    Value self = call.tensor("self");
    for (const int64_t axis : call.has("dim") ? call.axes("dim", self) : all_axes(self.rank())) {
      self = rotate(g, self, axis, floor_div(self.dim(axis), 2) * direction);
    }
    return self;
  };
}

// Applies an operator on [batch, channels, height, width] to any number of batch axes.
Value on_images(Builder& g, Value x, const Shape& image, const std::function<Value(Value)>& apply) {
  const int64_t batch_axes = x.rank() - 3;
  const Shape shape = splice(x.shape(), batch_axes, x.rank(), image);
  const Value images = apply(merge_axes(g, x, 0, batch_axes));
  return batch_axes == 1 && images.rank() == 4 ? g.with_shape(images, shape)
                                               : regroup(g, images, shape);
}

Operand pixel_shuffle(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const int64_t r = call.integer("upscale_factor");
  const Shape image{floor_div(self.dim(-3), r * r), self.dim(-2) * r, self.dim(-1) * r};
  return on_images(g, self, image, [&](Value x) {
    return g.op("DepthToSpace", {x}, {{"blocksize", r}, {"mode", std::string("CRD")}});
  });
}

// SpaceToDepth orders the channels another way.
Operand pixel_unshuffle(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const int64_t r = call.integer("downscale_factor");
  const Shape image{self.dim(-3) * r * r, floor_div(self.dim(-2), r), floor_div(self.dim(-1), r)};
  return on_images(g, self, image, [&](Value x) {
    const Value blocks = reshape(g, x, {x.dim(0), x.dim(1), image[1], r, image[2], r});
    return transpose(g, blocks, {0, 1, 3, 5, 2, 4});
  });
}

Operand channel_shuffle(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Dim groups = call.size("groups");
  const Shape grouped = splice(self.shape(), 1, 2, {groups, floor_div(self.dim(1), groups)});
  return regroup(g, swap_axes(g, regroup(g, self, grouped), 1, 2), self.shape());
}

// The offsets that a view with these sizes and strides reads, in the view's shape.
Value strided_offsets(Builder& g, const Shape& sizes, const Shape& strides, const Dim& start) {
  if (sizes.empty()) return g.dim(start);
  Value offsets = progression(g, start, sizes.front(), strides.at(0));
  for (int64_t axis = 1; axis < std::ssize(sizes); ++axis) {
    const Value steps = progression(g, 0, sizes[axis], strides.at(axis));
    offsets = g.op("Add", {unsqueeze(g, offsets, {axis}), steps});
  }
  return offsets;
}

Value window_offsets(Builder& g, const Call& call, const Dim& length) {
  const Dim size = call.size("size");
  const Dim step = call.size("step");
  return strided_offsets(g, {floor_div(length - size, step) + 1, size}, {step, 1}, 0);
}

Operand unfold(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  if (self.rank() == 0) return expand(g, self, {call.size("size")});
  const int64_t axis = call.axis("dimension", self);
  const Value offsets = window_offsets(g, call, self.dim(axis));
  return move_axis(g, g.op("Gather", {self, offsets}, {{"axis", axis}}), axis + 1, -1);
}

Operand unfold_backward(Builder& g, const Call& call) {
  const Value gradient = call.tensor("grad_in");
  const Shape shape = call.sizes("input_sizes");
  if (shape.empty()) return reduce(g, "ReduceSum", gradient, {0}, false);
  const int64_t axis = call.axis("dim", std::ssize(shape));
  const Value offsets = flatten(g, window_offsets(g, call, shape[axis]));
  const Value windows = merge_axes(g, move_axis(g, gradient, -1, axis + 1), axis, axis + 2);
  return scatter_slices(g, full(g, shape, 0, gradient.dtype()), axis, offsets, windows,
                        {Combine::Sum});
}

// Strides address memory, which is the tensor's own elements in order only if it is contiguous.
Value memory_offsets(Builder& g, const Call& call) {
  constexpr std::array kStrided{"as_strided", "diagonal", "expand",    "expand_as", "movedim",
                                "mT",         "narrow",   "numpy_T",   "permute",   "select",
                                "slice",      "t",        "transpose", "unfold"};
  const bool is_converted = call.node().attributes.has(kAddressesElements);
  for (const char* name : kStrided) {
    if (!is_converted && call.node().input(0).producer(fmt::format("aten::{}", name))) {
      fail("strides into a view made by {}; call contiguous() on it first", name);
    }
  }
  const Dim start = call.has("storage_offset") ? call.size("storage_offset") : 0;
  return strided_offsets(g, call.sizes("size"), call.sizes("stride"), start);
}

Operand as_strided(Builder& g, const Call& call) {
  return g.op("Gather", {flatten(g, call.tensor("self")), memory_offsets(g, call)});
}

Operand as_strided_scatter(Builder& g, const Call& call) {
  return scatter_flat(g, call.tensor("self"), memory_offsets(g, call), call.tensor("src"));
}

}  // namespace

void register_rearrangements(Registry& registry) {
  add_all(registry, {"flip"}, flip_axes);
  add_all(registry, {"fliplr"}, fliplr);
  add_all(registry, {"flipud"}, flipud);
  add_all(registry, {"rot90"}, rot90);
  add_all(registry, {"roll"}, roll);
  add_all(registry, {"fft_fftshift"}, shift_spectrum(1));
  add_all(registry, {"fft_ifftshift"}, shift_spectrum(-1));
  add_all(registry, {"pixel_shuffle"}, pixel_shuffle);
  add_all(registry, {"pixel_unshuffle"}, pixel_unshuffle);
  add_all(registry, {"channel_shuffle", "native_channel_shuffle"}, channel_shuffle);
  add_all(registry, {"unfold", "unfold_copy"}, unfold);
  add_all(registry, {"unfold_backward"}, unfold_backward);
  add_all(registry, {"as_strided", "as_strided_copy"}, as_strided);
  add_all(registry, {"as_strided_scatter"}, as_strided_scatter);
}

}  // namespace symport::tensor_ops
