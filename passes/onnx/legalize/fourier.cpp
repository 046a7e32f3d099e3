// Fourier transforms.
#include <numbers>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// ONNX Runtime has no inverse real transform, so this restores the other half of the spectrum.
Value inverse_real_transform(const Site& s, int64_t axis) {
  const Dim length = s.has(1) ? s.g.read_dims(s[1]).at(0) : 2 * (s[0].dim(axis) - 1);
  const Expr bin = s.counting(length);
  const Expr is_mirrored = bin > floor_div(length, 2);
  const Expr half = s[0].with_length(-1, 2).with_length(axis, floor_div(length, 2) + 1);
  const Expr whole = half.gather(axis, where(is_mirrored, bin.like(length) - bin, bin));
  const Value conjugate = whole.vector_like({1, -1});
  const Expr spectrum = where(is_mirrored.along(axis, whole.rank()), whole * conjugate, whole);
  return slice(s.g, s.again({spectrum, {}, s.g.integer(axis)}, {{"inverse", 1}})[0], -1, 0, 1);
}

Value transform_by_matrix(const Site& s, int64_t axis) {
  const Dim length = s.has(1) ? s.g.read_dims(s[1]).at(0) : s[0].dim(axis);
  const Dim bins = s.flag("onesided") ? floor_div(length, 2) + 1 : length;
  const Expr turns = modulo(s.counting(length).unsqueeze({1}) * s.counting(bins), length);
  const Expr angle = s[0].like(turns) * ((s.flag("inverse") ? 2 : -2) * std::numbers::pi) / length;
  const Expr x = s[0].with_length(axis, length).move_axis(axis, -1);
  const auto part = [&](int64_t which, const char* wave) {
    return matmul(x.slice(-2, which, which + 1), angle.apply(wave));
  };
  Exprs parts{part(0, "Cos"), part(0, "Sin")};
  if (s[0].dim(-1) == 2) parts = {part(0, "Cos") - part(1, "Sin"), part(0, "Sin") + part(1, "Cos")};
  const Expr y = join(parts, -2).move_axis(-1, axis);
  return s.flag("inverse") ? y / length : y;
}

// ONNX Runtime also takes an input of rank 2 for a batch of real signals.
bool is_awkward_transform(const Site& s) {
  return (s.flag("inverse") && s.flag("onesided")) || has_rank(s[0], 2);
}

Values fourier_transform(const Site& s) {
  const std::optional<Ints> given = s.has(2) ? constant_integers(s[2]) : Ints{-2};
  if (!given || !s[0].dim(-1).is_constant()) return {};
  const int64_t axis = normalize_axis(given->at(0), s[0].rank());
  if (s.flag("inverse") && s.flag("onesided")) return {inverse_real_transform(s, axis)};
  if (s.opset < first_opset("DFT")) return {transform_by_matrix(s, axis)};
  return {squeeze(s.g, s.again({s[0].unsqueeze({0}), s[1], s.g.integer(1)})[0], {0})};
}

Values short_time_transform(const Site& s) {
  const Dim length = s.has(3) ? s.g.read_dims(s[3]).at(0) : s[2].dim(0);
  const Dim step = s.g.read_dims(s[1]).at(0);
  const Expr starts = s.counting(floor_div(s[0].dim(1) - length, step) + 1) * step;
  Expr frames = s[0].gather(1, starts.unsqueeze({1}) + s.counting(length));
  if (s.has(2)) frames = frames * s[2].unsqueeze({1});
  return {s.g.op("DFT", {frames}, {{"onesided", s.attributes.integer("onesided", 1)}})};
}

}  // namespace

void add_fourier(Compositions& all) {
  all["DFT"] = {fourier_transform, is_awkward_transform};
  // ONNX Runtime reads past the end of a complex signal.
  all["STFT"] = {short_time_transform, [](const Site& s) { return s[0].dim(-1) != 1; }};
}

}  // namespace symport::legal
