// The short-time Fourier transform and its inverse. Frames are [batch, frame, sample, parts].
#include "symbolics/aten/complex/families.h"
#include "symbolics/aten/complex/parts.h"
#include "symbolics/aten/complex/transforms.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::complex_ops {
namespace {

struct Framing {
  Dim length;
  Dim hop;
  Value window;  // of a whole frame's length

  static Framing of(Builder& g, const Call& call, DType dtype) {
    const Dim length = call.size("n_fft");
    Value window =
        call.has("window")
            ? call.tensor("window", dtype)
            : full(g, {call.has("win_length") ? call.size("win_length") : length}, 1, dtype);
    const Dim spare = length - window.dim(0);
    const Dim left = floor_div(spare, 2);
    window = g.with_shape(pad_axis(g, window, 0, left, spare - left), {length});
    return {length, call.has("hop_length") ? call.size("hop_length") : floor_div(length, 4),
            window};
  }

  // The place in the signal of each sample of each frame.
  Value places(Builder& g, const Dim& frames) const {
    return Expr(g, progression(g, 0, frames, hop)).trailing(1) + counting(g, length);
  }

  Value windowed(Builder& g, Value frames) const {
    return g.op("Mul", {frames, unsqueeze(g, window, {1})});
  }

  Value overlap_add(Builder& g, Value frames) const {
    const Dim total = length + hop * (frames.dim(1) - 1);
    const Value silence = full(g, {frames.dim(0), total, frames.dim(3)}, 0, frames.dtype());
    return tensor_ops::scatter_slices(g, silence, 1, flatten(g, places(g, frames.dim(1))),
                                      merge_axes(g, frames, 1, 3), {tensor_ops::Combine::Sum});
  }
};

Value centered(Builder& g, const Call& call, Value signal, const Dim& margin) {
  std::string mode = call.text("pad_mode");
  if (mode == "replicate") mode = "edge";
  if (mode == "circular") mode = "wrap";
  return pad_axis(g, signal, 1, margin, margin, {}, mode);
}

Operand stft(Builder& g, const Call& call) {
  if (call.flag("align_to_window")) unsupported("'align_to_window'");
  const Value given = signal_of(g, call, "self");
  const Framing framing = Framing::of(g, call, given.dtype());
  Value signal = raise_rank(g, given, 3);
  if (call.flag("center")) signal = centered(g, call, signal, floor_div(framing.length, 2));

  Value spectra;
  const bool is_complex = call["self"].is(Kind::Complex);
  if (is_complex) {  // ONNX Runtime's STFT misplaces the frames of a complex signal
    const Dim count = floor_div(signal.dim(1) - framing.length, framing.hop) + 1;
    const Value frames = g.op("Gather", {signal, framing.places(g, count)}, {{"axis", 1}});
    spectra = transform(g, framing.windowed(g, frames), 2, Direction::Forward);
  } else {
    const DType exact = transform_type(signal.dtype(), framing.length);
    const Values inputs{cast(g, signal, exact), g.dim(framing.hop), cast(g, framing.window, exact),
                        g.dim(framing.length)};
    const bool one_sided = !call.has("onesided") || call.flag("onesided");
    spectra = cast(g, g.op("STFT", inputs, {{"onesided", one_sided}}), signal.dtype());
  }
  spectra = scale_by(g, spectra, framing.length, call.flag("normalized") ? -0.5 : 0);
  spectra = squeeze(g, swap_axes(g, spectra, 1, 2), all_axes(3 - given.rank()));
  const bool as_complex = call.has("return_complex") ? call.flag("return_complex") : is_complex;
  return as_complex ? Operand::complex(spectra) : spectra;
}

Operand istft(Builder& g, const Call& call) {
  const Value given = signal_of(g, call, "self");
  const Framing framing = Framing::of(g, call, given.dtype());
  const Value spectra = swap_axes(g, raise_rank(g, given, 4), 1, 2);
  const bool as_complex = call.flag("return_complex");
  Value frames = as_complex
                     ? transform(g, spectra, 2, Direction::Inverse)
                     : transform_hermitian(g, spectra, 2, framing.length, Direction::Inverse);
  frames = scale_by(g, frames, framing.length, call.flag("normalized") ? 0.5 : 0);

  const Value ones = full(g, {1, frames.dim(1), framing.length, 1}, 1, frames.dtype());
  const Value sum = framing.overlap_add(g, framing.windowed(g, frames));
  const Value envelope = framing.overlap_add(g, framing.windowed(g, framing.windowed(g, ones)));
  const Dim margin = call.flag("center") ? floor_div(framing.length, 2) : 0;
  const Dim length = call.has("length") ? call.size("length") : sum.dim(1) - 2 * margin;
  const auto kept = [&](Value x) { return slice(g, x, 1, margin, margin + length); };
  Value signal = with_length(g, g.op("Div", {kept(sum), kept(envelope)}), 1, length);
  signal = squeeze(g, signal, all_axes(4 - given.rank()));
  return as_complex ? Operand::complex(signal) : squeeze(g, signal, {signal.rank() - 1});
}

}  // namespace

void register_short_time(Registry& registry) {
  registry.add("aten::stft", stft);
  registry.add("aten::istft", istft);
}

}  // namespace symport::complex_ops
