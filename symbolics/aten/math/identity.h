#pragma once

namespace symport::math {

// On `a is b` and `a is not b` in scripted code: whether the two were one object in the example.
// One ONNX value cannot tell, since it also stands for a clone and for a repeated computation.
inline constexpr const char* kWereOneObject = "were_one_object";

}  // namespace symport::math
