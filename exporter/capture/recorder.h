#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <map>
#include <tuple>

#include "exporter/capture/memory_watch.h"
#include "exporter/capture/tensor_table.h"
#include "kernels/host_kernel.h"

namespace symport {

// Records the operators that this thread calls, from the top of PyTorch's dispatcher, where the
// exact overload, the memory that tensors share and each value that escapes can be seen. The front
// end reports what only it can see: Functions, modules and conversions that bypass the dispatcher.
class Recorder {
 public:
  Recorder(Program& program, const Steering& steering, Trace& trace);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  void add_input(const at::Tensor& tensor);
  // `replaced` holds the tensors that forward put in the place of the weights of those names.
  // Returns the names of the weights that it wrote to.
  Strings finish(const AtenTensors& results, const std::vector<NamedTensor>& replaced);

  void enter_module(std::string path) { modules_.push_back(std::move(path)); }
  void leave_module() { modules_.pop_back(); }
  // Runs scripted code, and records it with its branches and loops.
  c10::IValue record_script(torch::jit::Function& function,
                            const std::vector<c10::IValue>& arguments);

  // PyTorch's tracer will not give the size of an unknown tensor that requires a gradient.
  void add_constant(const at::Tensor& tensor);
  // Raises what the recorder itself raised, which the model's code may have changed or swallowed.
  void rethrow_own_error() const;

  // Whether this run made the tensor, or took it as an input.
  bool is_computed(const at::Tensor& tensor) {
    return tensors_.is_explained(tensor) && !tensors_.is_constant(tensor);
  }
  // Whether the tensor stands for a Python number, such as a size.
  bool is_number(const at::Tensor& tensor);
  // The one element of the tensor, read without an escape.
  c10::Scalar number_in(const at::Tensor& tensor);
  // A traced number that is `op` of the arguments, and `value` in this run.
  at::Tensor add_number(const std::string& op, const std::vector<c10::IValue>& arguments,
                        const c10::Scalar& value);
  // Until it is called again: these arguments of `op` are traced numbers, or lists that hold some.
  // Only PyTorch's argument parser sets such numbers aside, and torch.ops does not use it.
  void announce_numbers(std::string op, std::map<std::string, c10::IValue> arguments) {
    announced_ = {std::move(op), std::move(arguments)};
  }
  // While `x[index] = value` runs, which reshapes the value with the example's sizes.
  void set_assigning(bool assigning) { assigning_ = assigning; }
  // `tensor.data = source`, which no operator shows.
  void set_data(const at::Tensor& tensor, const at::Tensor& source);
  // `exposes_memory`: the caller gets the tensor's own memory, as from numpy().
  void escape_array(const at::Tensor& tensor, bool exposes_memory);

  // A Function is either recorded by its body, between these two calls, or whole.
  bool keeps_whole(const std::string& key) const { return steering_.keeps_whole(key); }
  void enter_function(const std::string& key, const AtenTensors& arguments);
  void leave_function(const AtenTensors& results);
  void record_whole(const std::string& name, const AtenTensors& arguments, Attributes attributes,
                    std::shared_ptr<const HostKernel> kernel,
                    const std::function<AtenTensors()>& run);

  // torch.cond and torch.while_loop. Each body is run once, whichever way the condition goes, and
  // the values of the results that the caller computed are then tied to the node's outputs.
  using Body = std::function<AtenTensors(const AtenTensors&)>;
  void record_cond(const at::Tensor& condition, const Body& then_body, const Body& else_body,
                   const std::function<AtenTensors()>& results);
  void record_while(const AtenTensors& initial, const Body& condition, const Body& body,
                    const std::function<AtenTensors()>& results);

 private:
  class Quiet;
  using Stack = std::vector<c10::IValue>;
  struct Operator {
    const c10::OperatorHandle& handle;
    c10::DispatchKeySet keys;  // those below ours
    Stack& stack;

    const c10::FunctionSchema& schema() const { return handle.schema(); }
    void run() const { handle.redispatchBoxed(keys, &stack); }
  };

  static void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack);
  void dispatch(const Operator& op);
  void record(const Operator& op, const AtenTensors& arguments);
  void record_out_variant(const Operator& op, const c10::FunctionSchema& functional);
  void record_rebinding(const Operator& op, const AtenTensors& arguments);
  void record_fresh_constant(const Operator& op);
  void record_escape(const Operator& op, Escape::Kind kind);
  std::optional<double> steered_answer(Escape::Kind kind, size_t ordinal, const Values& inputs);
  void run_on_numbers(const Operator& op, Node& node);

  // Brings the graph up to date with the tracer, and notes where the program is.
  void catch_up();
  aten::Writer writer(const std::string& op);
  Node& add_operator(const c10::FunctionSchema& schema, const Values& inputs);
  Value import_argument(const aten::Writer& out, const std::string& name, const c10::IValue& value);
  bool claim_number(Value stashed);
  void bind_result(const at::Tensor& tensor, Value value);
  void bind_results(Node& node, c10::ArrayRef<c10::IValue> results,
                    c10::ArrayRef<c10::IValue> arguments);
  Graph& record_body(const Body& body, const AtenTensors& inputs, bool is_loop);

  void note_captured(const Operator& op);
  AtenTensors run_whole(const AtenTensors& arguments, const std::function<AtenTensors()>& run);

  bool watches_all() const { return steering_.diagnose || !functions_.empty(); }
  void check_memory(const AtenTensors& tensors);
  void note_hidden_access();

  Program& program_;
  const Steering& steering_;
  Trace& trace_;
  Graph* graph_;
  TensorTable tensors_;
  MemoryWatch watch_;
  c10::impl::IncludeDispatchKeyGuard intercepting_;

  std::exception_ptr own_error_;
  Site site_;
  Strings modules_{""};
  Strings functions_;
  // While a call that is kept whole runs: the memory that its node accounts for.
  std::optional<std::set<const c10::StorageImpl*>> handed_over_;
  bool assigning_ = false;
  size_t next_ordinal_ = 0;
  size_t branch_count_ = 0;
  // What traced numbers are in Python, where a float32 tensor would round them.
  std::unordered_map<Value, c10::Scalar> numbers_;
  std::pair<std::string, std::map<std::string, c10::IValue>> announced_;
  std::vector<Value> claimed_;  // numbers that became arguments at the present instruction
  std::unordered_map<const c10::FunctionSchema*, std::shared_ptr<const Signature>> signatures_;
  std::map<std::tuple<const Location*, std::string, std::string, std::string>,
           std::shared_ptr<const Origin>>
      origins_;
};

// Nothing is recorded while it lives.
class Recorder::Quiet {
 public:
  Quiet();

 private:
  TracerLink::Paused paused_;
  c10::impl::ExcludeDispatchKeyGuard excluded_;
};

}  // namespace symport
