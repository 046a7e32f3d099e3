#pragma once

#include "exporter/options.h"
#include "kernels/tensors.h"

namespace symport {

// How much rounding to allow.
enum class Strictness : uint8_t {
  Outputs,   // tight: what fails it is not refused, but examined operator by operator
  File,      // what a file may be off by, with no further look
  Operator,  // one operator, given eager's own inputs
  Gross,     // beyond what rounding does to an ordinary network
};

struct Comparison {
  bool agrees = true;
  // The largest difference, over the largest magnitude. Infinite if types or shapes differ.
  double error = 0;
  std::string detail = {};  // of the first disagreement
  bool raised = false;      // the graph gave no answer at all
  // Some element was a number, and would not have passed with any value.
  bool is_telling = false;

  // Takes in that of one more output.
  void add(size_t output, const Comparison& one);
};

class Comparer {
 public:
  // The user's tolerance holds at every strictness. `coarsest` is the least precise floating type
  // that the computation passes through.
  Comparer(std::optional<Tolerance> users, DType coarsest) : users_(users), coarsest_(coarsest) {}

  // `floor` is the least magnitude to take for the result's, such as that of what cancelled in it.
  // `slack` is allowed for each element of a float besides the tolerance.
  Comparison compare(const at::Tensor& got, const at::Tensor& wanted, Strictness strictness,
                     double floor = 0, const at::Tensor& slack = {}) const;
  Comparison compare(const AtenTensors& got, const AtenTensors& wanted,
                     Strictness strictness) const;
  Tolerance tolerance(DType dtype, Strictness strictness) const;

 private:
  std::optional<Tolerance> users_;
  DType coarsest_;
};

// The largest finite magnitude in a floating tensor; 0 for any other.
double magnitude(const at::Tensor& tensor);

// As the file holds it: on the host, and a complex tensor as real pairs.
at::Tensor as_stored(const at::Tensor& tensor);
AtenTensors as_stored(AtenTensors tensors);

}  // namespace symport
