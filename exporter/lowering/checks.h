// What makes a file raise. ONNX has no assertion, but a runtime rejects an index out of range, and
// names the node.
#pragma once

#include "exporter/options.h"
#include "ir/builder.h"

namespace symport {

// In the metadata of a check's node: what it requires.
inline constexpr const char* kCheckKey = "symport.check";

// Beside kEnforce on an ATen-level node: the words for each of those checks.
inline constexpr const char* kEnforcedTexts = "enforced_texts";

// Zero, which can be computed only if the int64 `fault` is zero. That is never negative.
Value zero_unless(Builder& g, Value fault, const std::string& requirement);

// Each axis has the size of the first one with its label.
struct SharedLabel {
  size_t first_input;
  int64_t first_axis;
  size_t input;
  int64_t axis;
  std::string text;
};
std::vector<SharedLabel> shared_labels(const std::vector<InputSpec>& inputs);

// Checks the labels, and makes the first output depend on all checks. With `has_checks`, the last
// output is their sum, and goes. This comes after optimization, which would undo it.
void tie_checks(Model& model, bool has_checks, const std::vector<SharedLabel>& labels);

}  // namespace symport
