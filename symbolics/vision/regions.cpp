// Pooling over regions of interest. torchvision's operators have a second result for their
// gradients, which symport's own lack.

#include "ir/formulas.h"
#include "symbolics/vision/families.h"

namespace symport::vision {
namespace {

struct Regions {
  Regions(Builder& builder, const Call& arguments)
      : g(builder),
        call(arguments),
        input(argument(g, call, "input").widened()),
        rois(argument(g, call, "rois").widened()),
        scale(call.real("spatial_scale")),
        bins{call.integer("pooled_height"), call.integer("pooled_width")} {}

  Expr images() const { return rois.select(1, 0).to(DType::Int64); }
  Expr start(int64_t axis) const { return rois.select(1, 2 - axis) * scale; }
  Expr end(int64_t axis) const { return rois.select(1, 4 - axis) * scale; }
  Dim channels_per_bin() const { return floor_div(input.dim(1), bins[0] * bins[1]); }
  Shape pooled_shape(const Dim& channels) const {
    return {rois.dim(0), channels, bins[0], bins[1]};
  }

  Expr align(bool is_aligned) const {
    // The attribute has only 32 bits.
    const bool scales_first = input.dtype() == DType::Float64;
    const Expr corners = rois.narrow(1, 1, 4);
    return input.with(
        g.op("RoiAlign", {input, scales_first ? corners * scale : corners, images()},
             {{"coordinate_transformation_mode", is_aligned ? "half_pixel" : "output_half_pixel"},
              {"output_height", bins[0]},
              {"output_width", bins[1]},
              {"sampling_ratio", std::max<int64_t>(call.integer("sampling_ratio"), 0)},
              {"spatial_scale", scales_first ? 1.0 : scale}}));
  }

  // Which pixels of one axis belong to each bin, as [regions, bins, pixels]. RoiPool counts the
  // region's last pixel, and its position-sensitive kin counts neither that nor the image's last.
  Expr members(int64_t axis, bool counts_last) const {
    const Expr first = round_away(start(axis)).trailing(2);
    const Expr length = round_away(end(axis)).trailing(2) - first + (counts_last ? 1 : 0);
    const Expr step = maximum(length, 1) / bins[axis];
    const Expr bin = counting(g, bins[axis], input.dtype()).trailing(1);
    const Dim& size = input.dim(2 + axis);
    const Expr pixel = counting(g, size, input.dtype());
    const Expr stop = ceil((bin + 1) * step) + first;
    return pixel >= floor(bin * step) + first &&
           pixel < (counts_last ? stop : minimum(stop, size - 1));
  }

  // Stacks `pool(image, rows, columns)` over the regions. One at a time, since each reads a whole
  // image.
  template <typename Pool>
  Expr each(const Expr& rows, const Expr& columns, const Dim& channels, Pool pool) const {
    const Expr sources = images();
    const auto one = [&](Value i) {
      return pool(input.gather(0, sources.gather(0, i)), rows.gather(0, i), columns.gather(0, i));
    };
    return input.with(stack_loop(g, pooled_shape(channels), one));
  }

  Operand results(const Expr& pooled, const std::function<Expr()>& second = {}) const {
    const Value output = pooled.to(call.tensor("input").dtype());
    return call.output_count() == 1 ? Operand(output) : Values{output, second()};
  }

  Operand position_sensitive_results(const Expr& pooled) const {
    return results(pooled, [&] {
      const Shape maps{channels_per_bin(), bins[0], bins[1]};
      return counting(g, product(maps), DType::Int32).reshape(maps).expand(pooled_shape(maps[0]));
    });
  }

  Builder& g;
  const Call& call;
  Expr input;
  Expr rois;
  double scale;
  Ints bins;
};

Operand roi_align(Builder& g, const Call& call) {
  const Regions regions(g, call);
  return regions.results(regions.align(call.flag("aligned")));
}

// Pools every map in every bin, and keeps each bin's own.
Operand ps_roi_align(Builder& g, const Call& call) {
  const Regions r(g, call);
  const int64_t count = r.bins[0] * r.bins[1];
  const Expr all = r.align(true).reshape({r.rois.dim(0), r.channels_per_bin(), count * count});
  Expr own = all.gather(2, counting(g, count) * (count + 1)).split(2, to_shape(r.bins));
  if (call.integer("sampling_ratio") <= 0) {
    // torchvision takes the mean of no samples to be NaN.
    const auto is_unsampled = [&](int64_t axis) {
      const Expr length = (r.end(axis) - 0.5) - (r.start(axis) - 0.5);
      return ceil(length / r.bins[axis]) == 0;
    };
    own = where((is_unsampled(0) || is_unsampled(1)).trailing(3), kNaN, own);
  }
  return r.position_sensitive_results(own);
}

Operand ps_roi_pool(Builder& g, const Call& call) {
  const Regions r(g, call);
  const auto weights = [&](int64_t axis) {
    const Expr members = r.members(axis, false).to(r.input.dtype());
    return members / maximum(members.sum({2}, true), 1);
  };
  const auto pool = [&](const Expr& image, const Expr& rows, const Expr& columns) {
    const Expr maps = image.split(0, {r.channels_per_bin(), r.bins[0], r.bins[1]});
    return matmul(rows.unsqueeze({1, 2}), matmul(maps, columns.trailing(1))).squeeze({3, 4});
  };
  return r.position_sensitive_results(r.each(weights(0), weights(1), r.channels_per_bin(), pool));
}

// For each channel and bin, the place in the image of its first greatest element, or -1.
Expr places_of_maxima(const Expr& image, const Expr& rows, const Expr& columns) {
  const Expr by_row = where(columns.trailing(1), image.transposed().unsqueeze({1}), -kInfinity);
  const Expr by_bin = where(rows, by_row.amax({2}, true), -kInfinity);
  const Expr row = by_bin.argmax(3);
  const Expr place = row * image.dim(2) + by_row.argmax(2).take_along(2, row);
  return where(by_bin.amax({3}) > -kInfinity, place, -1).transposed();
}

Operand roi_pool(Builder& g, const Call& call) {
  const Regions r(g, call);
  const auto each = [&](auto pool) {
    return r.each(r.members(0, true), r.members(1, true), r.input.dim(1), pool);
  };
  const auto places = [&] { return each(places_of_maxima).to(DType::Int32); };
  if (r.input.dtype() == DType::Float32) {
    const Attributes attributes{{"pooled_shape", r.bins}, {"spatial_scale", r.scale}};
    return r.results(r.input.with(g.op("MaxRoiPool", {r.input, r.rois}, attributes)), places);
  }
  const auto maxima = [&](const Expr& image, const Expr& rows, const Expr& columns) {
    const Expr place = places_of_maxima(image, rows, columns).merged(1, 2);
    const Expr found = image.merged(1, 2).take_along(1, maximum(place, 0));
    return where(place < 0, 0, found).split(1, to_shape(r.bins));
  };
  return r.results(each(maxima), places);
}

}  // namespace

void register_regions(Registry& registry) {
  for (const std::string space : {"torchvision::", "symport::"}) {
    registry.add(space + "roi_align", roi_align);
    registry.add(space + "roi_pool", roi_pool);
    registry.add(space + "ps_roi_align", ps_roi_align);
    registry.add(space + "ps_roi_pool", ps_roi_pool);
  }
}

}  // namespace symport::vision
