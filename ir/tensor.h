#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ir/type.h"

namespace symport {

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;

// Contiguous elements in host memory, valid while `owner` lives.
struct Bytes {
  std::span<const std::byte> data;
  std::shared_ptr<const void> owner;
};

// Where a tensor's elements come from: a buffer, the model's own weight, or a recipe that
// computes them on each call.
class TensorSource {
 public:
  virtual ~TensorSource() = default;
  virtual Bytes load() const = 0;
};

// An immutable constant. Copies share their source, so passing one around never copies a weight.
class Tensor {
 public:
  Tensor(DType dtype, Ints sizes, std::shared_ptr<const TensorSource> source);

  static Tensor from_bytes(DType dtype, Ints sizes, std::span<const std::byte> bytes);
  // The numbers are converted to `dtype`.
  static Tensor from_integers(DType dtype, Ints sizes, const Ints& values);
  static Tensor from_reals(DType dtype, Ints sizes, const Reals& values);

  DType dtype() const { return dtype_; }
  const Ints& sizes() const { return sizes_; }
  Type type() const { return {dtype_, to_shape(sizes_)}; }
  int64_t count() const;
  size_t byte_size() const { return count() * size_of(dtype_); }

  const TensorSource& source() const { return *source_; }
  Bytes load() const { return source_->load(); }
  Ints integers() const;
  Reals reals() const;

  // Same type and same bytes.
  bool operator==(const Tensor& other) const;

 private:
  DType dtype_;
  Ints sizes_;
  std::shared_ptr<const TensorSource> source_;
};

}  // namespace symport
