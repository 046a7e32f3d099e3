#pragma once

namespace symport::tensor_ops {

// Marks a call of as_strided or its kin whose strides are those into a contiguous copy of its
// tensor.
inline constexpr const char* kAddressesElements = "addresses_elements";

}  // namespace symport::tensor_ops
