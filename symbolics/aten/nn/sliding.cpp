#include "symbolics/aten/nn/sliding.h"

namespace symport::nn {
namespace {

// 0, or else an index out of range where PyTorch rejects the window.
Expr zero_if_valid(Builder& g, const Sliding& axis) {
  Dim least = 0;
  for (const Dim& margin : {axis.kernel - 1, axis.stride - 1, axis.dilation - 1, axis.padding,
                            axis.kernel - axis.padding * 2, axis.places() - 1}) {
    least = min(least, margin);
  }
  return Expr(g, g.integers({0})).gather(0, g.dim(-least));
}

}  // namespace

bool Sliding::is_fixed() const {
  return kernel.is_constant() && stride.is_constant() && dilation.is_constant() &&
         padding.is_constant();
}

// With ceil_mode, the last window may overhang, but must start before the padding at the end.
Dim Sliding::places() const {
  const Dim spare = padding - (kernel - 1) * dilation - 1;
  const Dim last_start = size + padding + (ceil_mode ? min(spare + stride, 0) - 1 : spare);
  return floor_div(last_start, max(stride, 1)) + 1;
}

Expr Sliding::positions(Builder& g) const {
  const Expr taps = counting(g, kernel) * dilation - padding;
  const Expr starts = counting(g, places()).trailing(1) * stride;
  return starts + (is_fixed() ? taps : taps + zero_if_valid(g, *this));
}

Slidings read_sliding(const Call& call, int64_t spatial) {
  const auto entry = [&](const char* name, int64_t axis, const Dim& otherwise) {
    const Shape given = call.has(name) ? call.sizes(name) : Shape();
    return given.empty() ? otherwise : given.at(given.size() == 1 ? 0 : axis);
  };
  Slidings axes;
  for (const Dim& size : last_sizes(call.tensor("self"), spatial)) {
    const int64_t i = std::ssize(axes);
    const Dim kernel = entry("kernel_size", i, 1);
    axes.push_back({size, kernel, entry("stride", i, kernel), entry("dilation", i, 1),
                    entry("padding", i, 0), call.flag("ceil_mode")});
  }
  return axes;
}

}  // namespace symport::nn
