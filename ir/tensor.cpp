#include "ir/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <type_traits>

#include "ir/error.h"

namespace symport {
namespace {

class OwnedBytes final : public TensorSource {
 public:
  explicit OwnedBytes(std::span<const std::byte> bytes)
      : bytes_(std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end())) {}

  Bytes load() const override { return {*bytes_, bytes_}; }

 private:
  std::shared_ptr<const std::vector<std::byte>> bytes_;
};

// The upper half of a float32.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(double value) {
    const auto whole = std::bit_cast<uint32_t>(static_cast<float>(value));
    const uint32_t to_even = 0x7fffU + ((whole >> 16U) & 1U);
    bits = std::isnan(value) ? 0x7fc0 : static_cast<uint16_t>((whole + to_even) >> 16U);
  }
  operator double() const {  // NOLINT(google-explicit-constructor)
    return std::bit_cast<float>(uint32_t{bits} << 16U);
  }
};

template <typename Action>
void with_element_type(DType dtype, Action action) {
  switch (dtype) {
      // clang-format off
    case DType::Float32: return action(float{});
    case DType::Float64: return action(double{});
    case DType::Float16: return action(_Float16{});
    case DType::BFloat16: return action(BFloat16{});
    case DType::Bool: return action(bool{});
    case DType::Int8: return action(int8_t{});
    case DType::Int16: return action(int16_t{});
    case DType::Int32: return action(int32_t{});
    case DType::Int64: return action(int64_t{});
    case DType::UInt8: return action(uint8_t{});
    case DType::UInt16: return action(uint16_t{});
    case DType::UInt32: return action(uint32_t{});
    case DType::UInt64: return action(uint64_t{});
    // clang-format on
    default:
      unsupported("a constant of type {} has no real elements", name_of(dtype));
  }
}

// As static_cast, but defined for the reals that no integer holds.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (std::abs(real) >= 0x1p63) return static_cast<To>(real > 0 ? INT64_MAX : INT64_MIN);
    return static_cast<To>(static_cast<int64_t>(real));
  } else {
    return static_cast<To>(value);
  }
}

template <typename Number>
Tensor from_numbers(DType dtype, Ints sizes, const std::vector<Number>& values) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  with_element_type(dtype, [&]<typename T>(T element) {
    for (size_t i = 0; i < values.size(); ++i) {
      element = convert<T>(values[i]);
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
  });
  return Tensor::from_bytes(dtype, std::move(sizes), bytes);
}

template <typename Number>
std::vector<Number> to_numbers(const Tensor& tensor) {
  const Bytes bytes = tensor.load();
  std::vector<Number> values(tensor.count());
  with_element_type(tensor.dtype(), [&]<typename T>(T element) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(static_cast<void*>(&element), &bytes.data[i * sizeof(T)], sizeof(T));
      values[i] = convert<Number>(element);
    }
  });
  return values;
}

}  // namespace

Tensor::Tensor(DType dtype, Ints sizes, std::shared_ptr<const TensorSource> source)
    : dtype_(dtype), sizes_(std::move(sizes)), source_(std::move(source)) {}

Tensor Tensor::from_bytes(DType dtype, Ints sizes, std::span<const std::byte> bytes) {
  Tensor tensor(dtype, std::move(sizes), std::make_shared<OwnedBytes>(bytes));
  if (tensor.byte_size() != bytes.size()) {
    fail("a {} constant cannot be made of {} bytes", to_string(tensor.type()), bytes.size());
  }
  return tensor;
}

Tensor Tensor::from_integers(DType dtype, Ints sizes, const Ints& values) {
  return from_numbers(dtype, std::move(sizes), values);
}

Tensor Tensor::from_reals(DType dtype, Ints sizes, const Reals& values) {
  return from_numbers(dtype, std::move(sizes), values);
}

int64_t Tensor::count() const {
  return std::accumulate(sizes_.begin(), sizes_.end(), int64_t{1}, std::multiplies<>());
}

Ints Tensor::integers() const { return to_numbers<int64_t>(*this); }
Reals Tensor::reals() const { return to_numbers<double>(*this); }

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || sizes_ != other.sizes_) return false;
  if (source_ == other.source_ || count() == 0) return true;
  const Bytes mine = load();
  const Bytes theirs = other.load();
  return mine.data.data() == theirs.data.data() ||
         std::memcmp(mine.data.data(), theirs.data.data(), mine.data.size()) == 0;
}

}  // namespace symport
