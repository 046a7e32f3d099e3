#pragma once

#include <string>
#include <vector>

#include <stdexcept>
#include "exporter/trace/plan.h"
#include "kernels/aten_forward.h"

namespace c10 {
struct IValue;
}

namespace symport {

class Recorder;
struct NamedTensor;

// The instruction that the user's program is at. Its locations live as long as the Program.
struct Site {
  const Location* location = nullptr;    // the nearest line outside PyTorch
  const Location* users_line = nullptr;  // the nearest outside any installed library
  const Location* function = nullptr;    // the first line of the innermost function
  const Location* handler = nullptr;     // a line in a `try` that would go on after an error here
  uint64_t instruction = 0;              // with its callers; the same in every run
  bool is_in_autograd = false;           // in a backward pass or a transform of torch.func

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

// Why the loop around an instruction is not right as it was traced.
enum class LoopSign : uint8_t {
  Counted,    // a count of steps or pieces that varies is taken there
  Left,       // a branch there decides how many steps there are
  Untraced,   // the other side of a branch there cannot be traced, as one more step often cannot
  Long,       // the instruction has run many times
  Indexed,    // it is rolled, and a guard there follows a count
  Irregular,  // it is rolled, and a guard there has no good ending, as in a first step that differs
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
  // A hash of the variables that the program may still read, with tensors as blanks.
  virtual uint64_t state() { return 0; }
  // PyTorch hands some traced numbers to Python, and takes them back, only in a wrapper: a float in
  // a node of Python's, and an operand in a tensor. These put the number in and take it out.
  virtual void wrap_number(c10::IValue& /*number*/) {}
  virtual void unwrap_number(c10::IValue& /*argument*/) {}

  // Whether following numbers in this function may do away with a branch in it, as `min` has.
  virtual bool hides_arithmetic(const Location& /*function*/) { return false; }
  // The functions that have run, and that could tell a traced number from a plain one.
  virtual std::vector<Location> functions_to_follow() { return {}; }

  // Whether later traces will treat the loop in another way for it.
  virtual bool learn_of_loop(uint64_t /*instruction*/, LoopSign /*sign*/) { return false; }
  // Whether the loop that a branch at the instruction could leave is rolled.
  virtual bool is_rolled_at(uint64_t /*instruction*/) { return false; }
  // Why the loop around the instruction could not be rolled; empty if that was not tried.
  virtual std::string loop_obstacle(uint64_t /*instruction*/) { return {}; }

  // Raises if the user has asked to stop.
  virtual void checkpoint() = 0;
};

}  // namespace symport
