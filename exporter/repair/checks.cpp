#include "exporter/repair/checks.h"

#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

void mark_required(Node& escape, const Tensor& expected, const std::string& text) {
  escape.attributes.set({kRequire, text});
  escape.attributes.set({kExpected, expected});
}

Tensor traced_value(const Escape& escape) {
  if (escape.kind == Escape::Kind::Array) return from_aten(escape.array);
  const DType dtype = escape.kind == Escape::Kind::Branch ? DType::Bool
                      : escape.is_real                    ? DType::Float64
                                                          : DType::Int64;
  return Tensor::from_reals(dtype, {}, {escape.number});
}

}  // namespace

void require(const Guard& guard) {
  if (guard.escape) return mark_required(*guard.node, traced_value(*guard.escape), guard.text);
  Ints enforced = guard.node->attributes.integers(kEnforce, {});
  enforced.push_back(guard.assumption);
  guard.node->attributes.set({kEnforce, enforced});
}

void require_nonempty(Node& place, Value input, int64_t axis, const std::string& text) {
  const aten::Writer out(place, std::make_shared<const Origin>());
  const Value size = out.call("aten::size", {{"self", input}, {"dim", out.integer(axis)}}, "int");
  mark_required(out.node(aten::kEscape, {size}), Tensor::from_integers(DType::Bool, {}, {1}), text);
}

}  // namespace symport
