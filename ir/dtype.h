#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace symport {

// Element types, numbered as in ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  BFloat16 = 16,
};

bool is_floating(DType dtype);
bool is_integer(DType dtype);  // not Bool
bool is_unsigned(DType dtype);
bool is_complex(DType dtype);
size_t size_of(DType dtype);

// PyTorch's spelling, such as "float32".
std::string_view name_of(DType dtype);
DType dtype_named(std::string_view name);

// From the number that PyTorch's ScalarType has in an operator's arguments.
DType dtype_from_scalar_type(int64_t code);
int64_t scalar_type_of(DType dtype);

}  // namespace symport
