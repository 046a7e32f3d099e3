#include "ir/shapes.h"

#include <algorithm>
#include <numeric>

namespace symport {

Ints axes_between(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Ints axes_except(int64_t axis, int64_t rank) {
  Ints axes = axes_between(0, rank);
  std::erase(axes, axis);
  return axes;
}

Ints axes_first(Ints axes, int64_t rank) {
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) axes.push_back(axis);
  }
  return axes;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse.at(permutation[i]) = i;
  return inverse;
}

Shape sizes_between(Value x, int64_t first, int64_t end) {
  Shape sizes;
  for (const int64_t axis : axes_between(first, end)) sizes.push_back(x.dim(axis));
  return sizes;
}

Shape last_sizes(Value x, int64_t count) { return sizes_between(x, x.rank() - count, x.rank()); }

Shape with_last_sizes(Value x, const Shape& sizes) {
  return joined(sizes_between(x, 0, x.rank() - std::ssize(sizes)), sizes);
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape splice(Shape shape, int64_t first, int64_t end, const Shape& sizes) {
  if (first < 0 || first > end || end > std::ssize(shape)) {
    fail("the shape {} has no axes from {} up to {}", to_string(shape), first, end);
  }
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), sizes.begin(), sizes.end());
  return shape;
}

Shape with_size(Shape shape, int64_t axis, const Dim& size) {
  shape[normalize_axis(axis, std::ssize(shape))] = size;
  return shape;
}

bool is_often_zero(const Dim& size) {
  if (provably_less(0, size)) return false;
  return size == 0 || size.any_symbol([](const Symbol& symbol) { return !symbol.from_input; });
}

}  // namespace symport
