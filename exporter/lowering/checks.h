// What makes a file raise. ONNX has no assertion, and leaves it to the runtime what an index out of
// range does. So a check is such an index, for the runtimes that reject it and name the node, and
// it is also a count of faults that poisons every output, for those that go on.
#pragma once

#include "exporter/options.h"
#include "ir/builder.h"

namespace symport {

// In the metadata of a check's node, in memory only: what it requires.
inline constexpr const char* kCheckKey = "symport.check";

// Beside kEnforce on an ATen-level node: the words for each of those checks.
inline constexpr const char* kEnforcedTexts = "enforced_texts";

// Counts of faults, which can be added: the check's, and that of no check.
Value faults_of(Builder& g, Value holds, const std::string& requirement);
Value no_faults(Builder& g);

// Read from the tensor, whatever its type says.
Value is_not_empty(Builder& g, Value x, int64_t axis);

// Each axis has the size of the first one with its label.
struct SharedLabel {
  size_t first_input;
  int64_t first_axis;
  size_t input;
  int64_t axis;
  std::string text;
  std::string label = {};
};
std::vector<SharedLabel> shared_labels(const std::vector<InputSpec>& inputs);

// Checks the labels, and makes every output depend on all checks. With `has_checks`, the last
// output is their sum, and goes. This comes after optimization, which would undo it.
void tie_checks(Model& model, bool has_checks, std::vector<SharedLabel> labels);

}  // namespace symport
