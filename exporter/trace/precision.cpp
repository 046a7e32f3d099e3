#include "exporter/trace/precision.h"

#include <algorithm>
#include <array>

namespace symport {

DType coarser(DType found, DType other) {
  constexpr std::array kOrder{DType::Float64, DType::Float32, DType::Float16, DType::BFloat16};
  const auto place = [&](DType dtype) { return std::ranges::find(kOrder, dtype); };
  return is_floating(other) && place(other) > place(found) ? other : found;
}

DType coarsest_float(const Model& model) {
  DType coarsest = DType::Float64;
  walk(model.graph(), [&](const Node& node) {
    for (const Values* values : {&node.inputs(), &node.outputs()}) {
      for (const Value value : *values) {
        if (value) coarsest = coarser(coarsest, value.dtype());
      }
    }
  });
  return coarsest;
}

}  // namespace symport
