#include "passes/onnx/loops/write_back.h"

namespace symport::loops {

Value write_back(Expr buffer, int64_t axis, Expr places, Expr updates, WritePlan::Kind kind) {
  Builder& g = buffer.builder();
  const Dim size = buffer.dim(axis);
  const Dim count = places.dim(0);
  const Expr both = join({buffer, updates}, axis);
  // Each slice that is left out goes to its own place past the buffer, so that it is no duplicate.
  const Expr own = buffer.with(progression(g, size, count));
  const Expr targets = where(places < 0, own, places);
  if (kind == WritePlan::Kind::Adding) {
    const Value indices = targets.along(axis, buffer.rank()).expand(updates.shape());
    const Value sums = g.op("ScatterElements", {both, indices, updates},
                            {{"axis", axis}, {"reduction", std::string("add")}});
    return buffer.with(sums).narrow(axis, 0, size);
  }
  // Only the slices' numbers are scattered. ONNX leaves the order of duplicates open, but the
  // greatest number is that of the last write.
  Attributes attributes;
  if (kind == WritePlan::Kind::Overwriting) attributes.set({"reduction", std::string("max")});
  const Value sources = g.op("ScatterElements", {iota(g, size + count), targets, own}, attributes);
  return both.gather(axis, buffer.with(sources).narrow(0, 0, size));
}

}  // namespace symport::loops
