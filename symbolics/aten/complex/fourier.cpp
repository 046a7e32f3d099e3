// torch.fft.
#include "symbolics/aten/complex/families.h"
#include "symbolics/aten/complex/parts.h"
#include "symbolics/aten/complex/transforms.h"

namespace symport::complex_ops {
namespace {

// What lies along the last of the transformed axes.
enum class Form : uint8_t { Whole, FromReal, ToReal };

// The axes of one call, and the length of the whole signal along each.
struct Plan {
  Ints axes;
  Shape lengths;

  static Plan of(const Call& call, Value signal, Form form) {
    const int64_t rank = signal.rank() - 1;
    const Shape given = call.has("n") ? call.sizes("n") : call.has("s") ? call.sizes("s") : Shape();
    Plan plan{all_axes(rank), {}};
    if (call.has("dim")) {
      plan.axes = call.integers("dim");
    } else if (call.has("s")) {
      plan.axes.erase(plan.axes.begin(), plan.axes.end() - std::ssize(given));
    }
    for (size_t i = 0; i < plan.axes.size(); ++i) {
      plan.axes[i] = normalize_axis(plan.axes[i], rank);
      Dim length = signal.dim(plan.axes[i]);
      if (form == Form::ToReal && i + 1 == plan.axes.size()) length = 2 * (length - 1);
      plan.lengths.push_back(given.empty() || given.at(i) == -1 ? length : given[i]);
    }
    if (call.has("last_dim_size")) plan.lengths.back() = call.size("last_dim_size");
    return plan;
  }
};

// The power of the number of elements that the plain sum is divided by.
double normalization(const Call& call, Direction direction) {
  if (call.has("normalization")) return static_cast<double>(call.integer("normalization")) / 2;
  const std::string norm = call.has("norm") ? call.text("norm") : "backward";
  if (norm == "ortho") return 0.5;
  return (norm == "forward") == (direction == Direction::Forward) ? 1 : 0;
}

Operand fft(Builder& g, const Call& call, Form form, Direction direction) {
  Value x = signal_of(g, call, "self");
  const auto [axes, lengths] = Plan::of(call, x, form);
  if (axes.empty()) return Parts::of(g, call["self"], x.dtype());
  // The inverse transform of a real signal is the conjugate of its forward one.
  const Direction run = form == Form::FromReal ? Direction::Forward : direction;

  if (form == Form::FromReal) {
    x = transform_real(g, with_length(g, x, axes.back(), lengths.back()), axes.back());
  }
  for (size_t i = 0; i < axes.size() - (form == Form::Whole ? 0 : 1); ++i) {
    x = transform(g, with_length(g, x, axes[i], lengths[i]), axes[i], run);
  }
  if (form == Form::ToReal) x = transform_hermitian(g, x, axes.back(), lengths.back(), run);

  const double applied = run == Direction::Inverse ? 1 : 0;
  x = scale_by(g, x, product(lengths), applied - normalization(call, direction));
  if (form == Form::ToReal) return squeeze(g, x, {x.rank() - 1});
  if (run != direction) x = Expr(g, x) * g.integers({1, -1});
  return Operand::complex(x);
}

void add_transform(Registry& registry, std::string_view name, Form form, Direction direction) {
  for (const char* axes : {"", "2", "n"}) {
    registry.add(fmt::format("aten::fft_{}{}", name, axes),
                 [=](Builder& g, const Call& call) { return fft(g, call, form, direction); });
  }
}

Operand complex_to_complex(Builder& g, const Call& call) {
  return fft(g, call, Form::Whole, call.flag("forward") ? Direction::Forward : Direction::Inverse);
}

Operand real_to_complex(Builder& g, const Call& call) {
  return fft(g, call, call.flag("onesided") ? Form::FromReal : Form::Whole, Direction::Forward);
}

Operand complex_to_real(Builder& g, const Call& call) {
  return fft(g, call, Form::ToReal, Direction::Inverse);
}

Operand frequencies(Builder& g, const Call& call, Value cycles) {
  const DType dtype = dtype_or_float(call);
  const Expr spacing(g, call.tensor("d", DType::Float64));
  const Expr unit = 1.0 / (spacing * call.size("n"));
  return Expr(g, cycles).to(dtype) * unit.to(dtype);
}

Operand fftfreq(Builder& g, const Call& call) {
  const Dim count = call.size("n");
  const Dim negative = floor_div(count, 2);
  const Values cycles{progression(g, 0, count - negative), progression(g, -negative, negative)};
  return frequencies(g, call, concat(g, cycles, 0));
}

Operand rfftfreq(Builder& g, const Call& call) {
  return frequencies(g, call, progression(g, 0, floor_div(call.size("n"), 2) + 1));
}

}  // namespace

void register_fourier(Registry& registry) {
  add_transform(registry, "fft", Form::Whole, Direction::Forward);
  add_transform(registry, "ifft", Form::Whole, Direction::Inverse);
  add_transform(registry, "rfft", Form::FromReal, Direction::Forward);
  add_transform(registry, "ihfft", Form::FromReal, Direction::Inverse);
  add_transform(registry, "hfft", Form::ToReal, Direction::Forward);
  add_transform(registry, "irfft", Form::ToReal, Direction::Inverse);
  registry.add("aten::_fft_c2c", complex_to_complex);
  registry.add("aten::_fft_r2c", real_to_complex);
  registry.add("aten::_fft_c2r", complex_to_real);
  registry.add("aten::fft_fftfreq", fftfreq);
  registry.add("aten::fft_rfftfreq", rfftfreq);
}

}  // namespace symport::complex_ops
