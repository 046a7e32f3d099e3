#pragma once

#include <functional>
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

// What the caller declares of a dynamic axis. Nothing is verified outside it.
struct AxisRule {
  int64_t least = 0;
  int64_t most = INT64_MAX;
  // The size is scale * root + offset. The root need not be an axis of any input.
  std::string root = {};
  int64_t scale = 1;
  int64_t offset = 0;
};
using AxisRules = std::map<std::string, AxisRule>;

// A float agrees if |got - wanted| <= relative * |wanted| + absolute * (the largest |wanted|).
struct Tolerance {
  double relative;
  double absolute;
};

struct ExportOptions {
  std::vector<InputSpec> inputs;
  AxisRules axis_rules = {};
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
  // Told of each step as it begins, such as "tracing on batch=3".
  std::function<void(const std::string&)> progress = {};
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
