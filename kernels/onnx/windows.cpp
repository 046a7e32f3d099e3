// Convolutions and pools: the operators that slide a window over the spatial axes.
#include <ATen/ATen.h>

#include <algorithm>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

struct Window {
  Window(const Arguments& in, at::IntArrayRef kernel_sizes)
      : kernel(kernel_sizes.vec()),
        strides(in.attributes.integers("strides", Ints(kernel.size(), 1))),
        dilations(in.attributes.integers("dilations", Ints(kernel.size(), 1))),
        before(in.attributes.integers("pads", Ints(2 * kernel.size(), 0))),
        automatic(in.attributes.text("auto_pad", "NOTSET")) {
    if (strides.size() != kernel.size() || dilations.size() != kernel.size() ||
        before.size() != 2 * kernel.size()) {
      fail("its attributes do not fit {} spatial axes", rank());
    }
    if (std::ranges::count(strides, 0) > 0) fail("a stride is zero");
    after.assign(before.begin() + rank(), before.end());
    before.resize(rank());
  }

  int64_t rank() const { return std::ssize(kernel); }
  int64_t extent(int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  bool pads_to_same() const { return automatic.starts_with("SAME"); }

  void share_padding(int64_t axis, int64_t total) {
    const int64_t half = total >> 1;
    before[axis] = automatic == "SAME_UPPER" ? half : total - half;
    after[axis] = total - before[axis];
  }

  // Settles the padding, and gives the number of places that the window takes on each axis.
  Ints slide_over(at::IntArrayRef sizes, bool round_up = false) {
    if (std::ssize(sizes) != rank()) fail("the input does not have {} spatial axes", rank());
    Ints places;
    for (int64_t axis = 0; axis < rank(); ++axis) {
      const int64_t size = sizes[axis];
      const int64_t stride = strides[axis];
      if (pads_to_same()) {
        const int64_t needed = ((size + stride - 1) / stride - 1) * stride + extent(axis);
        share_padding(axis, std::max<int64_t>(needed - size, 0));
      }
      const int64_t room =
          size + before[axis] + after[axis] - extent(axis) + (round_up ? stride - 1 : 0);
      if (room < 0) fail("the window is larger than the padded input");
      const bool starts_in_padding = round_up && room / stride * stride >= size + before[axis];
      places.push_back(room / stride + (starts_in_padding ? 0 : 1));
    }
    return places;
  }

  // The elements that one position within the window meets along an axis.
  at::Tensor tap(In x, int64_t axis, int64_t position, int64_t places) const {
    const int64_t start = position * dilations[axis];
    return x.slice(2 + axis, start, start + (places - 1) * strides[axis] + 1, strides[axis]);
  }

  Ints kernel, strides, dilations, before, after;
  std::string automatic;
};

at::IntArrayRef spatial(In x) { return x.sizes().slice(2); }

// Negative amounts crop.
at::Tensor padded(In x, const Ints& before, const Ints& after, const at::Scalar& fill = 0) {
  Ints amounts;
  for (size_t axis = before.size(); axis-- > 0;) {
    amounts.insert(amounts.end(), {before[axis], after[axis]});
  }
  if (std::ranges::count(amounts, 0) == std::ssize(amounts)) return x;
  return at::constant_pad_nd(x, amounts, fill);
}

Results convolve(const Arguments& in) {
  Window w(in, spatial(in[1]));
  w.slide_over(spatial(in[0]));
  const Ints zeros(w.rank(), 0);
  const bool is_even = w.before == w.after;
  return at::convolution(is_even ? in[0] : padded(in[0], w.before, w.after), in[1], in.optional(2),
                         w.strides, is_even ? w.before : zeros, w.dilations, false, zeros,
                         in.attributes.integer("group", 1));
}

Results convolve_transposed(const Arguments& in) {
  Window w(in, spatial(in[1]));
  const Ints zeros(w.rank(), 0);
  const Ints extra = in.attributes.integers("output_padding", zeros);
  const Ints wanted = in.attributes.integers("output_shape", {});
  Ints front, back;
  for (int64_t axis = 0; axis < w.rank(); ++axis) {
    const int64_t size = in[0].size(2 + axis);
    const int64_t whole = (size - 1) * w.strides[axis] + w.extent(axis) + extra.at(axis);
    if (!wanted.empty()) {
      w.share_padding(axis, whole - wanted.at(wanted.size() - w.rank() + axis));
    } else if (w.pads_to_same()) {
      w.share_padding(axis, whole - size * w.strides[axis]);
    }
    front.push_back(-w.before[axis]);
    back.push_back(extra[axis] - w.after[axis]);
  }
  const at::Tensor y = padded(at::convolution(in[0], in[1], {}, w.strides, zeros, w.dilations, true,
                                              zeros, in.attributes.integer("group", 1)),
                              front, back);
  return in.has(2) ? y + along_axis(in[2], 1, y.dim()) : y;
}

struct Pool : Window {
  explicit Pool(const Arguments& in)
      : Window(in, in.attributes.integers("kernel_shape")),
        places(slide_over(spatial(in[0]), in.flag("ceil_mode"))) {
    for (int64_t axis = 0; axis < rank(); ++axis) {
      const int64_t covered = (places[axis] - 1) * strides[axis] + extent(axis);
      reach.push_back(covered - before[axis] - in[0].size(2 + axis));
    }
  }

  // Sums and maxima over a window can be taken one axis at a time.
  at::Tensor combine(at::Tensor x, at::Tensor (*merge)(In, In)) const {
    for (int64_t axis = 0; axis < rank(); ++axis) {
      at::Tensor merged = tap(x, axis, 0, places[axis]);
      for (int64_t position = 1; position < kernel[axis]; ++position) {
        merged = merge(merged, tap(x, axis, position, places[axis]));
      }
      x = merged;
    }
    return x;
  }

  at::Tensor sum(In padded_input) const {
    return combine(padded_input, [](In a, In b) { return a + b; });
  }

  Ints places;
  Ints reach;  // how far the last window passes the end of the input
};

Results average_pool(const Arguments& in) {
  const Pool pool(in);
  const at::Tensor x = at_least_float(in[0]);
  const at::Tensor ones = at::ones(spatial(x), x.options()).unsqueeze(0).unsqueeze(0);
  // What ceil_mode adds after the padding never counts.
  Ints overhang = pool.reach;
  for (int64_t axis = 0; axis < pool.rank(); ++axis) overhang[axis] -= pool.after[axis];
  const at::Tensor counted =
      padded(padded(ones, pool.before, pool.after, in.flag("count_include_pad") ? 1 : 0),
             Ints(pool.rank(), 0), overhang);
  return (pool.sum(padded(x, pool.before, pool.reach)) / pool.sum(counted)).to(in[0].scalar_type());
}

Results lp_pool(const Arguments& in) {
  const Pool pool(in);
  const auto p = static_cast<double>(in.attributes.integer("p", 2));
  const at::Tensor powers = padded(at_least_float(in[0]).abs().pow(p), pool.before, pool.reach);
  return pool.sum(powers).pow(1 / p).to(in[0].scalar_type());
}

// The index of each element in the flattened tensor.
at::Tensor flat_indices(In x, bool is_column_major) {
  const at::Tensor indices = at::arange(x.numel(), at::kLong);
  if (!is_column_major) return indices.reshape(x.sizes());
  Ints reversed{0, 1};
  for (int64_t axis = x.dim() - 1; axis >= 2; --axis) reversed.push_back(axis);
  return indices.reshape(x.permute(reversed).sizes()).permute(reversed);
}

Results max_pool(const Arguments& in) {
  const Pool pool(in);
  at::Tensor values = padded(in[0], pool.before, pool.reach, lowest(in[0].scalar_type()));
  if (!in.wants(1)) return pool.combine(values, at::maximum);

  at::Tensor indices =
      padded(flat_indices(in[0], in.flag("storage_order")), pool.before, pool.reach, -1);
  // The last axis goes first, so that the first of equal maxima in row-major order is found.
  for (int64_t axis = pool.rank() - 1; axis >= 0; --axis) {
    at::Tensor best = pool.tap(values, axis, 0, pool.places[axis]);
    at::Tensor best_index = pool.tap(indices, axis, 0, pool.places[axis]);
    for (int64_t position = 1; position < pool.kernel[axis]; ++position) {
      const at::Tensor value = pool.tap(values, axis, position, pool.places[axis]);
      const at::Tensor is_better = (value > best) | value.isnan() | (best_index < 0);
      best = at::where(is_better, value, best);
      best_index =
          at::where(is_better, pool.tap(indices, axis, position, pool.places[axis]), best_index);
    }
    values = best;
    indices = best_index;
  }
  return AtenTensors{values, indices};
}

Results max_unpool(const Arguments& in) {
  const Window w(in, in.attributes.integers("kernel_shape"));
  Ints sizes = in[0].sizes().vec();
  for (int64_t axis = 0; axis < w.rank(); ++axis) {
    int64_t& size = sizes.at(2 + axis);
    size = (size - 1) * w.strides[axis] + w.kernel[axis] - w.before[axis] - w.after[axis];
  }
  if (in.has(2)) sizes = in.integers(2);
  const at::Tensor zeros = at::zeros({c10::multiply_integers(sizes)}, in[0].options());
  return zeros.scatter(0, checked_indices(in[1].flatten(), zeros.numel()), in[0].flatten())
      .reshape(sizes);
}

Results global_pool(const Arguments& in) {
  const at::Tensor x = in[0].flatten(2);
  Ints sizes{x.size(0), x.size(1)};
  sizes.resize(in[0].dim(), 1);
  return (in.node.is("GlobalMaxPool") ? x.amax(2) : x.mean(2)).reshape(sizes);
}

Results columns_to_image(const Arguments& in) {
  Window w(in, in.integers(2));
  const Ints image = in.integers(1);
  const Ints places = w.slide_over(image);
  const int64_t block = c10::multiply_integers(w.kernel);
  Ints sizes{in[0].size(0), in[0].size(1) / block};
  const at::Tensor columns = in[0].unflatten(2, places).unflatten(1, {sizes[1], block});
  Ints front, back;
  for (int64_t axis = 0; axis < w.rank(); ++axis) {
    sizes.push_back(image[axis] + w.before[axis] + w.after[axis]);
    front.push_back(-w.before[axis]);
    back.push_back(-w.after[axis]);
  }
  const at::Tensor sum = at::zeros(sizes, in[0].options());
  for (int64_t element = 0; element < block; ++element) {
    at::Tensor target = sum;
    for (int64_t axis = w.rank() - 1, rest = element; axis >= 0; rest /= w.kernel[axis--]) {
      target = w.tap(target, axis, rest % w.kernel[axis], places[axis]);
    }
    target.add_(columns.select(2, element));
  }
  return padded(sum, front, back);
}

// Samples x[n, c, h, w] at y[n, points] and x[n, points]. It is zero outside.
at::Tensor sample_bilinear(In image, In y, In x) {
  const at::Tensor pixels = image.flatten(2);
  at::Tensor sum = at::zeros({image.size(0), image.size(1), y.size(1)}, image.options());
  for (const at::Tensor& row : {y.floor(), y.floor() + 1}) {
    for (const at::Tensor& column : {x.floor(), x.floor() + 1}) {
      const at::Tensor is_inside =
          (row >= 0) & (row < image.size(2)) & (column >= 0) & (column < image.size(3));
      const at::Tensor index =
          (row.to(at::kLong) * image.size(3) + column.to(at::kLong)) * is_inside;
      const at::Tensor weight = (1 - (y - row).abs()) * (1 - (x - column).abs()) * is_inside;
      sum.addcmul_(pixels.gather(2, index.unsqueeze(1).expand_as(sum)), weight.unsqueeze(1));
    }
  }
  return sum;
}

Results convolve_deformed(const Arguments& in) {
  Window w(in, spatial(in[1]));
  if (w.rank() != 2) fail("the reference kernel takes two spatial axes");
  const Ints places = w.slide_over(spatial(in[0]));
  const at::Tensor x = at_least_float(in[0]);
  const int64_t batch = x.size(0);
  const int64_t offset_groups = in.attributes.integer("offset_group", 1);
  const at::Tensor offsets = at_least_float(in[2]).reshape(
      {batch * offset_groups, w.kernel[0], w.kernel[1], 2, places[0], places[1]});
  const auto coordinates = [&](int64_t axis) {
    const at::Tensor within = at::arange(w.kernel[axis], x.options()) * w.dilations[axis];
    const at::Tensor start =
        at::arange(places[axis], x.options()) * w.strides[axis] - w.before[axis];
    return (along_axis(within, 1 + axis, 5) + along_axis(start, 3 + axis, 5) +
            offsets.select(3, axis))
        .flatten(1);
  };
  at::Tensor samples =
      sample_bilinear(x.unflatten(1, {offset_groups, x.size(1) / offset_groups}).flatten(0, 1),
                      coordinates(0), coordinates(1));
  if (in.has(4)) samples = samples * in[4].reshape({samples.size(0), 1, samples.size(2)});
  const at::Tensor columns =
      samples.reshape({batch, x.size(1) * w.kernel[0] * w.kernel[1], places[0], places[1]});
  const at::Tensor weight = at_least_float(in[1]).flatten(1).unsqueeze(2).unsqueeze(3);
  return at::convolution(columns, weight, at_least_float(in.optional(3)), {1, 1}, {0, 0}, {1, 1},
                         false, {0, 0}, in.attributes.integer("group", 1))
      .to(in[0].scalar_type());
}

}  // namespace

void add_windows(Kernels& kernels) {
  kernels["AveragePool"] = {average_pool};
  kernels["Col2Im"] = {columns_to_image};
  kernels["Conv"] = {convolve, SameType::All};
  kernels["ConvTranspose"] = {convolve_transposed, SameType::All};
  kernels["DeformConv"] = {convolve_deformed, SameType::All};
  kernels["GlobalAveragePool"] = kernels["GlobalMaxPool"] = {global_pool};
  kernels["LpPool"] = {lp_pool};
  kernels["MaxPool"] = {max_pool};
  kernels["MaxUnpool"] = {max_unpool};
}

}  // namespace symport::reference
