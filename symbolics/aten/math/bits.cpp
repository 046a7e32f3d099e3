// Bitwise operators, shifts and divisibility.
#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/iteration.h"

namespace symport::math {
namespace {

Symbolic bitwise(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    const DType dtype = common_type(call, 2);
    return apply(dtype == DType::Bool ? op : "Bitwise" + op, as_expr(g, call.at(0), dtype),
                 as_expr(g, call.at(1), dtype));
  };
}

// In two's complement, which needs no recent opset.
Expr bitwise_not(Expr x) { return x.dtype() == DType::Bool ? !x : -1 - x; }

// BitShift is for unsigned types only, so shifts multiply and divide by a power of two.
// This one is 0 for a count that is out of range, and wraps to negative at 63.
Expr power_of_two(Expr count) {
  constexpr int64_t kBits = 64;
  Ints powers(kBits + 1, 0);
  for (int64_t i = 0; i < kBits; ++i) powers[i] = static_cast<int64_t>(uint64_t{1} << i);
  const Expr wide = count.to(DType::Int64);
  const Expr table = count.with(count.builder().integers(powers));
  return table.gather(0, where(wide < 0 || wide > kBits, kBits, wide));
}

Expr shift_left(Expr x, Expr count) {
  return (x.to(DType::Int64) * power_of_two(count)).to(x.dtype());
}

Expr shift_right(Expr x, Expr count) {
  const Expr wide = x.to(DType::Int64);
  const Expr divisor = power_of_two(count);
  if (divisor.literal() > 0) return floor_divide(wide, divisor).to(x.dtype());
  const Expr in_range = divisor > 0;
  const Expr sign_fill = -(wide < 0).to(DType::Int64);
  return where(in_range, floor_divide(wide, where(in_range, divisor, 1)), sign_fill).to(x.dtype());
}

// Euclid's algorithm.
Expr gcd(Expr a, Expr b) {
  const auto pending = [](const State& pair) { return pair[1] != 0; };
  const auto advance = [](const State& pair) -> State {
    const Expr done = pair[1] == 0;
    return {where(done, pair[0], pair[1]), remainder(pair[0], where(done, 1, pair[1]))};
  };
  return repeat_while({abs(a.widened()), abs(b.widened())}, pending, advance)[0].to(a.dtype());
}

Expr lcm(Expr a, Expr b) {
  const Expr divisor = gcd(a, b).widened();
  return abs(a.widened() / where(divisor == 0, 1, divisor) * b.widened()).to(a.dtype());
}

}  // namespace

void register_bits(Registry& registry) {
  add_all(registry, {"bitwise_and", "__and__"}, bitwise("And"));
  add_all(registry, {"bitwise_or", "__or__"}, bitwise("Or"));
  add_all(registry, {"bitwise_xor", "__xor__"}, bitwise("Xor"));
  add_all(registry, {"bitwise_not"}, in_common_type(bitwise_not));
  add_all(registry, {"bitwise_left_shift", "__lshift__"}, in_common_type(shift_left));
  add_all(registry, {"bitwise_right_shift", "__rshift__"}, in_common_type(shift_right));
  add_all(registry, {"gcd"}, in_common_type(gcd));
  add_all(registry, {"lcm"}, in_common_type(lcm));
}

}  // namespace symport::math
