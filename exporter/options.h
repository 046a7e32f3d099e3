#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/attributes.h"
#include "passes/onnx/passes.h"

namespace symport {

// Names of dynamic axes, by axis. Axes that share a name have one size.
using AxisNames = std::map<int64_t, std::string>;

struct InputSpec {
  std::string name;
  AxisNames dynamic_axes = {};
  // False where the input's sizes and values are tied to others', as in a PackedSequence.
  bool may_vary = true;
};

// A float agrees if |got - wanted| <= relative * |wanted| + absolute * (the largest |wanted|).
struct Tolerance {
  double relative;
  double absolute;
};

struct ExportOptions {
  std::vector<InputSpec> inputs;
  int opset = kDefaultOpset;
  bool verify = true;
  bool optimize = true;
  bool fold_weights = true;
  bool allow_custom_nodes = true;
  // State that forward carries between calls becomes inputs and outputs, instead of an error.
  bool state_as_io = false;
  bool keep_probes = false;  // for a caller that verifies further
  DType default_float = DType::Float32;
  std::optional<Tolerance> tolerance = {};
};

// What an export did and did not establish. Each entry is a line for the user.
struct Report {
  struct Run {
    std::string inputs;  // such as "batch=5, time=9"
    double error;        // the largest difference, over the output's largest magnitude
  };

  std::vector<Run> verified;
  Strings unverified_axes;
  Strings repairs;
  Strings preconditions;  // eager raises outside them too
  Strings checks;         // the file raises outside them, where eager does something else
  Strings custom_nodes;
  Strings notes;
  Strings warnings;
};

}  // namespace symport
