// Overlaps of boxes, and non-maximum suppression.
#include <cmath>
#include <limits>
#include <numbers>

#include "symbolics/aten/math/sorting.h"
#include "symbolics/vision/families.h"

namespace symport::vision {
namespace {

Expr column(const Expr& boxes, int64_t index) { return boxes.narrow(-1, index, 1); }
Expr low_corner(const Expr& boxes) { return boxes.narrow(-1, 0, 2); }
Expr high_corner(const Expr& boxes) { return boxes.narrow(-1, 2, 2); }

Expr upright_overlaps(const Expr& box, const Expr& others) {
  const auto area = [](const Expr& sides) { return sides.select(-1, 0) * sides.select(-1, 1); };
  const Expr sides =
      minimum(high_corner(others), high_corner(box)) - maximum(low_corner(others), low_corner(box));
  const Expr shared = area(maximum(sides, 0));
  return shared / (area(high_corner(box) - low_corner(box)) +
                   area(high_corner(others) - low_corner(others)) - shared);
}

// How far `to` lies along the way from `from` to `from + length`, between 0 and 1.
Expr progress(const Expr& to, const Expr& from, const Expr& length) {
  return minimum(maximum((to - from) / where(length == 0, 1, length), 0), 1);
}

// The integral of clamp(x) d clamp(y) around a quadrilateral: see kernels/vision/boxes.cpp.
Expr area_within(const Expr& x, const Expr& y, const Expr& right, const Expr& top) {
  const Value turn = x.builder().integers({1, 2, 3, 0});
  const auto within = [](const Expr& v, const Expr& limit) {
    return minimum(maximum(v, -limit), limit);
  };
  const Expr dx = x.gather(-1, turn) - x;
  const Expr dy = y.gather(-1, turn) - y;
  const Expr y_from = within(y, top);
  const Expr y_to = y_from.gather(-1, turn);
  const Expr from = x + dx * progress(y_from, y, dy);
  const Expr to = x + dx * progress(y_to, y, dy);
  const Expr first = within(from, right);
  const Expr last = within(to, right);
  const Expr ramp_middle =
      (progress(first, from, to - from) + progress(last, from, to - from)) * 0.5;
  return abs(((last + (first - last) * ramp_middle) * (y_to - y_from)).sum({-1}, true));
}

Expr rotated_overlaps(const Expr& a, const Expr& b) {
  const double radian = std::numbers::pi / 180;
  const Expr frame = column(a, 4) * radian;
  const Expr turn = (column(b, 4) - column(a, 4)) * radian;
  const Expr along = a.vector_like({0.5, -0.5, -0.5, 0.5}) * column(b, 2);
  const Expr across = a.vector_like({0.5, 0.5, -0.5, -0.5}) * column(b, 3);
  const Expr dx = column(b, 0) - column(a, 0);
  const Expr dy = column(b, 1) - column(a, 1);
  const Expr x = dx * cos(frame) - dy * sin(frame) + along * cos(turn) + across * sin(turn);
  const Expr y = dx * sin(frame) + dy * cos(frame) - along * sin(turn) + across * cos(turn);
  const Expr shared = area_within(x, y, column(a, 2) * 0.5, column(a, 3) * 0.5);
  const Expr area_a = column(a, 2) * column(a, 3);
  const Expr area_b = column(b, 2) * column(b, 3);
  const Expr overlap = shared / (area_a + area_b - shared);
  const double noise = 4 * std::numeric_limits<float>::epsilon();
  return where(area_a > 0 && area_b > 0 && overlap > noise, overlap, 0).squeeze({-1});
}

Expr box_iou_rotated(Builder& g, const Call& call) {
  return rotated_overlaps(argument(g, call, "boxes1").widened().unsqueeze({1}),
                          argument(g, call, "boxes2").widened());
}

// PyTorch compares a float32 overlap with a float64 threshold. This float32 decides the same way.
double rounded_down(double threshold) {
  const auto nearest = static_cast<float>(threshold);
  return nearest > threshold ? std::nextafter(nearest, -INFINITY) : nearest;
}

// PyTorch sorts NaN first.
Expr sortable(const Expr& scores) { return where(is_nan(scores), kInfinity, scores); }

// The positions of a vector's elements from the greatest down. Of equals, the earlier comes first.
Expr descending_order(const Expr& x) {
  return math::top_keys(x, 0, x.dim(0), math::Extreme::Greatest).indices;
}

struct Suppression {
  Suppression(Builder& g, const Call& call)
      : boxes(argument_at(g, call, 0).widened()),
        scores(sortable(argument(g, call, "scores").widened())),
        labels(g, call.optional_tensor("labels")),
        threshold(call.real("iou_threshold")) {
    if (boxes.dtype() == DType::Float32) threshold = rounded_down(threshold);
  }

  // Keeps the best box that is left, and drops those that it hides, until none is left.
  Value by_loop(Expr (*overlaps)(const Expr&, const Expr&)) const {
    Builder& g = boxes.builder();
    const auto any = [&](Value rest) { return number(g, rest.dim(0), DType::Int64) > 0; };
    const auto step = [&](Value /*index*/, const Values& carried) -> Builder::Iteration {
      const Value best = select(g, carried[0], 0, 0);
      const Value rest = slice(g, carried[0], 0, 1, kToEnd);
      Expr hidden = overlaps(boxes.gather(0, best), boxes.gather(0, rest)) > threshold;
      if (labels.is_present()) hidden = hidden && labels.gather(0, rest) == labels.gather(0, best);
      const Value left = g.op("Compress", {rest, !hidden}, {{"axis", 0}});
      return {{left}, any(left), {best}};
    };
    const Value order = descending_order(scores);
    return g.loop({}, any(order), {order}, step)[1];
  }

  // `by_class` is [classes, boxes]. Gives the positions of the boxes that are kept.
  Expr by_operator(const Expr& candidates, const Expr& by_class, Value lowest_score) const {
    Builder& g = boxes.builder();
    // ONNX would flip a box that is inside out, where PyTorch takes it to overlap nothing.
    const Expr low = low_corner(candidates);
    const Value upright = concat(g, {low, maximum(high_corner(candidates), low)}, 1);
    const Value kept =
        g.op("NonMaxSuppression",
             {unsqueeze(g, upright, {0}), by_class.unsqueeze({0}), g.integers({INT32_MAX}),
              g.constant(Tensor::from_reals(DType::Float32, {1}, {std::min(threshold, 1.0)})),
              lowest_score});
    return boxes.with(select(g, kept, 1, 2));
  }

  // Without a lowest score, OpenCV would drop the boxes that score 0 or less. It raises on a
  // negative one, which it therefore sees only where it is needed.
  Value by_operator_for_all() const {
    const Expr finite = maximum(scores, std::numeric_limits<float>::lowest());
    const Expr lowest = where((-finite).amax({0}, true) < 0, finite.like(0), -kInfinity);
    return by_operator(boxes, finite.unsqueeze({0}), lowest);
  }

  // Each label is a class, in which the boxes of other labels score 0 and its own by their rank.
  Value by_operator_per_label() const {
    Builder& g = boxes.builder();
    const Expr order = descending_order(scores);
    const Expr sorted_labels = labels.to(DType::Int64).gather(0, order);
    const Expr classes = boxes.with(g.op("Unique", {sorted_labels}));
    const Expr ranks = (-counting(g, order.dim(0)) + order.dim(0)).to(DType::Float32);
    const Expr by_class = where(classes.unsqueeze({1}) == sorted_labels, ranks, 0);
    const Expr kept = by_operator(boxes.gather(0, order), by_class,
                                  g.constant(Tensor::from_reals(DType::Float32, {1}, {0.5})));
    return order.gather(0, kept.gather(0, descending_order(-kept)));
  }

  Expr boxes;
  Expr scores;
  Expr labels;  // may be absent
  double threshold;
};

Operand nms(Builder& g, const Call& call) {
  const Suppression s(g, call);
  const bool fits_operator =
      s.boxes.dtype() == DType::Float32 && s.scores.dtype() == DType::Float32 && s.threshold >= 0;
  if (!fits_operator) return s.by_loop(upright_overlaps);
  return s.labels.is_present() ? s.by_operator_per_label() : s.by_operator_for_all();
}

}  // namespace

void register_boxes(Registry& registry) {
  const ResultRule kept = [](const Call&, DimTable& dims) {
    return Types{{DType::Int64, {dims.fresh()}}};
  };
  for (const char* name : {"torchvision::nms", "symport::nms", "symport::batched_nms"}) {
    registry.add(name, Entry{.symbolic = nms, .shapes = kept});
  }
  const Symbolic rotated = [](Builder& g, const Call& call) -> Operand {
    return Suppression(g, call).by_loop(rotated_overlaps);
  };
  registry.add("symport::nms_rotated", Entry{.symbolic = rotated, .shapes = kept});
  registry.add("torchvision::box_iou_rotated", [](Builder& g, const Call& call) -> Operand {
    return box_iou_rotated(g, call).to(DType::Float32);
  });
  registry.add("symport::box_iou_rotated", [](Builder& g, const Call& call) -> Operand {
    return box_iou_rotated(g, call).to(call.tensor("boxes1").dtype());
  });
}

}  // namespace symport::vision
