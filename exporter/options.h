#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/attributes.h"
#include "ir/error.h"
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

// What the caller declares of a dynamic axis. Nothing is verified outside it, and the file raises
// there if it would take another way through the model.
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

struct Precision {
  enum class Quantization : uint8_t { None, Int8, Int8Static, Int4 };

  DType floats = DType::Float32;
  Quantization quantization = Quantization::None;
  // The budget. Each has a default for each precision.
  std::optional<double> max_kl = {};
  std::optional<double> min_cosine = {};
};

// A call of a Python function, in the terms of a node of its own.
struct NamedCall {
  std::string op;  // "domain::name"
  Strings inputs;
  Attributes attributes;
};

struct ExportOptions {
  std::vector<InputSpec> inputs;
  AxisRules axis_rules = {};
  int opset = kDefaultOpset;
  // The runtime that the file is for, such as "tensorrt:8.6". Empty for none in particular.
  std::string target = {};
  // See Model::caches.
  Strings caches = {};
  // Compare the graph with the model. Guards are settled either way.
  bool verify = true;
  // The file raises where the model's own `assert` or `raise` would.
  bool check_assertions = true;
  // Lines whose guards the caller takes to hold. A file matches the end of a path.
  std::vector<Location> vouched = {};
  // Axes that the caller makes static if the model takes no other size of them.
  Strings optional_axes = {};
  bool optimize = true;
  bool fold_weights = true;
  bool allow_custom_nodes = true;
  // A custom node has its operator's own domain and name.
  bool names_custom_nodes = false;
  // From the attributes of an ai.symport::Function node.
  std::function<NamedCall(const std::string& function, const std::string& arguments)> name_call =
      {};
  // State that forward carries between calls becomes inputs and outputs, instead of an error.
  bool state_as_io = false;
  // A runtime will run the file, so the reference kernels may leave the large probes to it.
  bool defers_to_runtime = false;
  // Axes at whose size 0 the runtime goes wrong, so that the file must raise there.
  Strings nonempty_axes = {};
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

  // Something that the trace assumed, and what became of it.
  struct Guard {
    enum class Ending : uint8_t { Proved, Checked, Fitted, Vouched, Unchecked };

    std::string condition;  // such as "time > 4"; it has no path
    Location place;
    Ending ending;
    std::string how;

    bool operator==(const Guard&) const = default;
  };

  // What an output loses in a lower precision. Each measure is a mean over the samples.
  struct Loss {
    std::string output;
    std::optional<double> kl;         // in nats, for logits
    std::optional<double> agreement;  // of the best class, or of integers
    std::optional<double> cosine;
  };

  std::vector<Run> verified;
  // A runtime ran the file and agreed with the model. `runtime` says so, or why not.
  bool is_verified = false;
  std::string runtime;
  std::string tolerance;
  std::vector<Guard> guards;
  Strings unverified_axes;
  Strings repairs;
  Strings preconditions;  // eager raises outside them too
  Strings checks;         // the file raises outside them, where eager does something else
  Strings custom_nodes;
  Strings notes;
  Strings warnings;
  std::string precision;  // what was lowered and what that cost; empty if nothing was
  std::vector<Loss> losses;
  Strings kept_wider;
  std::map<std::string, int> fused;  // the target's own operators, with their counts
};

// Appends the line unless it is there.
template <typename Line>
void add_line(std::vector<Line>& lines, std::type_identity_t<Line> line) {
  if (!std::ranges::count(lines, line)) lines.push_back(std::move(line));
}

// What is stored in a file has the source file's name and not its path.
inline std::string without_folder(const Location& place) {
  return to_string(Location{place.file.substr(place.file.rfind('/') + 1), place.line});
}

}  // namespace symport
