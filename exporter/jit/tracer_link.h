#pragma once

#include <memory>

#include "exporter/capture/schemas.h"

namespace torch::jit::tracer {
struct TracingState;
}

namespace symport {

// Turns PyTorch's JIT tracer on, for the two things that only it can do: make is_tracing() true,
// and give Python traced sizes. Operators and scripted code are the Recorder's.
class TracerLink {
 public:
  // `resolve` is asked about tensors that the tracer met and nobody has bound.
  explicit TracerLink(TensorResolver resolve);
  TracerLink(const TracerLink&) = delete;
  TracerLink& operator=(const TracerLink&) = delete;
  ~TracerLink();

  static bool is_tracing();

  class Paused {
   public:
    Paused();
    Paused(const Paused&) = delete;
    Paused& operator=(const Paused&) = delete;
    ~Paused();

   private:
    std::shared_ptr<torch::jit::tracer::TracingState> state_;
  };

  void bind(const at::Tensor& tensor, Value value);
  // Absent if the tensor is not known. Pending nodes must have been imported.
  Value find(const at::Tensor& tensor) const;

  // Appends the nodes that the tracer has recorded since the last time.
  bool has_pending() const;
  void import_pending(Graph& graph, const Origin& origin);

  // Python's argument parser sets traced integers aside by the argument's name. These take them.
  // An element that was not traced is absent.
  Value take_number(const std::string& argument) const;
  Values take_numbers(const std::string& argument) const;
  // What one argument leaves behind would be taken for the next one of that name.
  void drop_leftovers() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace symport
