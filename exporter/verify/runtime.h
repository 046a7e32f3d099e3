// The runtime that users run the file in, which a front end provides.
#pragma once

#include <filesystem>

#include "kernels/tensors.h"

namespace symport {

struct RuntimeAnswer {
  enum class Kind : uint8_t {
    Outputs,
    Raised,
    NotLoaded,
    Crashed,
    Hung,
    Unavailable,  // for a reason that is not the file's fault, such as too little memory
  };

  Kind kind;
  AtenTensors outputs = {};
  std::string message = {};
};

struct Runtime {
  std::string name;  // with its version
  // An answer for each set of inputs. `is_stock`: the file needs nothing of symport's.
  std::function<std::vector<RuntimeAnswer>(const std::filesystem::path& file,
                                           const std::vector<AtenTensors>& inputs, bool is_stock,
                                           size_t weight_bytes)>
      run;
  bool has_custom_kernels = false;  // from a library of the user's
};

// Inputs on which the graph was held to PyTorch, and on which the file must be too.
struct Trial {
  std::string description;  // such as "batch=5, time=9"
  AtenTensors inputs;       // with the initial state
  // PyTorch's results. None where ties or random numbers keep those from being the only right ones.
  AtenTensors wanted;
  // The axes that were set to 0 only to see what happens.
  std::vector<std::string> emptied = {};
  bool is_deferred = false;  // the reference kernels have not run it
};

}  // namespace symport
