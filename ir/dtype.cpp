#include "ir/dtype.h"

#include <algorithm>
#include <array>

#include "ir/error.h"

namespace symport {
namespace {

enum class Family : uint8_t { Other, Signed, Unsigned, Floating, Complex };

struct Traits {
  DType dtype;
  std::string_view name;
  size_t size;
  Family family;
  int64_t scalar_type;
};

constexpr std::array<Traits, 16> kTraits{{
    {DType::Undefined, "undefined", 0, Family::Other, -1},
    {DType::Float32, "float32", 4, Family::Floating, 6},
    {DType::Int64, "int64", 8, Family::Signed, 4},
    {DType::Bool, "bool", 1, Family::Other, 11},
    {DType::Float64, "float64", 8, Family::Floating, 7},
    {DType::Float16, "float16", 2, Family::Floating, 5},
    {DType::BFloat16, "bfloat16", 2, Family::Floating, 15},
    {DType::Int32, "int32", 4, Family::Signed, 3},
    {DType::Int16, "int16", 2, Family::Signed, 2},
    {DType::Int8, "int8", 1, Family::Signed, 1},
    {DType::UInt8, "uint8", 1, Family::Unsigned, 0},
    {DType::UInt16, "uint16", 2, Family::Unsigned, 27},
    {DType::UInt32, "uint32", 4, Family::Unsigned, 28},
    {DType::UInt64, "uint64", 8, Family::Unsigned, 29},
    {DType::Complex64, "complex64", 8, Family::Complex, 9},
    {DType::Complex128, "complex128", 16, Family::Complex, 10},
}};

const Traits& traits(DType dtype) {
  const auto* found = std::ranges::find(kTraits, dtype, &Traits::dtype);
  if (found == kTraits.end()) unsupported("ONNX element type {}", static_cast<int>(dtype));
  return *found;
}

}  // namespace

bool is_floating(DType dtype) { return traits(dtype).family == Family::Floating; }
bool is_integer(DType dtype) {
  return traits(dtype).family == Family::Signed || is_unsigned(dtype);
}
bool is_unsigned(DType dtype) { return traits(dtype).family == Family::Unsigned; }
bool is_complex(DType dtype) { return traits(dtype).family == Family::Complex; }
size_t size_of(DType dtype) { return traits(dtype).size; }
std::string_view name_of(DType dtype) { return traits(dtype).name; }
int64_t scalar_type_of(DType dtype) { return traits(dtype).scalar_type; }

DType dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kTraits, name, &Traits::name);
  if (found == kTraits.end()) fail("'{}' is not an element type", name);
  return found->dtype;
}

DType dtype_from_scalar_type(int64_t code) {
  const auto* found = std::ranges::find(kTraits, code, &Traits::scalar_type);
  if (found == kTraits.end()) unsupported("PyTorch element type number {}", code);
  return found->dtype;
}

}  // namespace symport
