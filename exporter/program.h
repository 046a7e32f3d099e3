#pragma once

#include <string>
#include <vector>

#include "ir/error.h"
#include "kernels/tensors.h"

namespace symport {

class Recorder;

struct NamedTensor {
  std::string name;
  at::Tensor tensor;
};

// The instruction that the user's program is at.
struct Site {
  const Location* location =
      nullptr;                // the nearest line outside PyTorch; lives as long as the Program
  uint64_t instruction = 0;   // the same in every run
  uint64_t frame = 0;         // tells one call of a function from another
  bool is_subscript = false;  // as in `items[i]`

  bool operator==(const Site&) const = default;
};

// The model's own code raised. The front end hands the original to the user where it matters.
class ProgramError : public std::runtime_error {
 public:
  ProgramError(const std::string& summary, std::exception_ptr original, bool is_deliberate = true)
      : std::runtime_error(summary),
        original_(std::move(original)),
        is_deliberate_(is_deliberate) {}

  // The model meant to reject its inputs, and did not just fail on them or on being traced.
  bool is_deliberate() const { return is_deliberate_; }
  [[noreturn]] void rethrow_original() const { std::rethrow_exception(original_); }

 private:
  std::exception_ptr original_;
  bool is_deliberate_;
};

// A model as a function from flat tensors to flat tensors. Each run starts from the same state,
// and leaves the model, its arguments and the random generators as they were.
class Program {
 public:
  virtual ~Program() = default;

  // The seed tells runs apart that are to draw different random numbers.
  virtual AtenTensors run(const AtenTensors& inputs, int seed) = 0;
  // Runs under the recorder, and ends with Recorder::finish while the model is as forward left it.
  virtual void record(Recorder& recorder, const AtenTensors& inputs, int seed) = 0;

  virtual std::vector<NamedTensor> weights() = 0;
  virtual Site site() = 0;
  // Whether the model has asked if it is being traced, and so may have computed something else.
  virtual bool consulted_tracing() = 0;

  // How numbers pass through the program in later traces. Each says whether that changed anything.
  // What these lines make of tensors stays in the trace, as far as the front end can follow it.
  virtual bool follow_numbers(const std::vector<Location>& /*lines*/) { return false; }
  virtual bool stop_following() { return false; }
  // Sizes are plain integers rather than tensors.
  virtual bool use_plain_sizes() { return false; }
  virtual bool use_traced_sizes() { return false; }

  // Raises if the user has asked to stop.
  virtual void checkpoint() = 0;
  // Whether the model would go on after an error on this line.
  virtual bool catches_errors_at(const Location& /*line*/) { return false; }
};

}  // namespace symport
