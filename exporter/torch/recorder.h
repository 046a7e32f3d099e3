#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <functional>
#include <map>
#include <tuple>

#include "exporter/torch/dry_run.h"
#include "exporter/torch/memory_watch.h"
#include "exporter/torch/stand_ins.h"
#include "exporter/torch/tensor_table.h"
#include "exporter/torch/watched.h"
#include "kernels/host_kernel.h"

namespace symport {

namespace sparse {
struct Entries;
}

// Records the operators that this thread calls, from the top of PyTorch's dispatcher, where the
// exact overload, the memory that tensors share and each value that escapes can be seen. Sizes are
// traced numbers outside operators, and plain ones inside. The front end reports what only it can
// see: Functions, modules, Python's arithmetic and conversions that bypass the dispatcher.
class Recorder final : TensorObserver, NumberObserver {
 public:
  Recorder(Program& program, const Steering& steering, Trace& trace);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // Whether this thread has a recorder that is not paused. Setting it gives the old answer.
  static bool is_recording();
  static bool set_recording(bool is_on);
  class Paused;

  const TracePlan& plan() const { return steering_.plan; }
  void add_input(const at::Tensor& tensor);
  // `replaced` holds the tensors that forward put in the place of the weights of those names.
  // Returns the tensors whose memory the trace refers to, and has no copy of.
  AtenTensors finish(const AtenTensors& results, const std::vector<NamedTensor>& replaced);
  // Raises what the recorder itself raised, which the model's code may have changed or swallowed.
  void rethrow_own_error() const;
  bool has_failed_operator() const { return has_failed_operator_; }

  void enter_module(std::string path) { modules_.push_back(std::move(path)); }
  void leave_module() { modules_.pop_back(); }
  // Runs scripted code, and records it with its branches and loops.
  c10::IValue record_script(torch::jit::Function& function,
                            const std::vector<c10::IValue>& arguments);

  // Whether this run made the tensor, or took it as an input.
  bool is_computed(const at::Tensor& tensor);
  // Whether a tensor or a number follows the elements of an input, and not only its sizes.
  bool follows_data(const c10::IValue& value);
  // Whether the program would go on after an error at the present instruction.
  bool is_in_try();

  // A traced number that is `op` of the arguments, and `value` in this run.
  Number add_number(const std::string& op, const std::vector<c10::IValue>& arguments,
                    const c10::Scalar& value);
  // A branch on `op` of the arguments, which is `truth` in this run. Gives the answer.
  bool add_branch(const std::string& op, const std::vector<c10::IValue>& arguments, bool truth);
  void add_escape(Escape::Kind kind, const c10::IValue& value);
  // A tensor that is the number to the graph, as a result or an argument of a whole call.
  at::Tensor tensor_for(const Number& number);
  c10::Scalar stand_in_for(TracedNumber& number) override;

  // While `x[index] = value` runs, which reshapes the value as the example's sizes ask.
  void set_assigning(bool assigning) { assigning_ = assigning; }
  // `tensor.data = source`, which no operator shows.
  void set_data(const at::Tensor& tensor, const at::Tensor& source);
  // The caller got the tensor's own memory, as from numpy(), and may write to it.
  void expose_memory(const at::Tensor& tensor);
  // Whether forward has given the generator its state, so that its numbers are always the same.
  bool is_seeded(const at::Generator& generator) const;
  void set_seeded(const at::Generator& generator, bool is_seeded);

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

  // Python's loops and the lists that they fill. The front end finds what a loop carries, and puts
  // tensors and numbers that stand for the body's inputs, or for the results, in its place.
  bool rolls_loops() const { return plan().rolling != Rolling::None && !steering_.forced.unrolls; }
  Value value_for(const c10::IValue& value);
  // `op` may be aten::kList. The result may share its operands' memory.
  Value add_list_operator(const std::string& op, const std::string& overload,
                          const std::vector<std::pair<std::string, Value>>& operands);
  // A copy of the tensor, or a number, that is the value to the graph.
  at::Tensor tensor_for(Value value, const at::Tensor& hint);
  Number number_for(Value value, const c10::Scalar& hint);
  void name_list(const AtenTensors& items, Value list) { tensors_.name_list(items, list); }
  // Gives the body's inputs. Where no answer is forced, a test in `staying` gets the one there.
  using Answers = std::vector<std::pair<uint64_t, bool>>;
  Values enter_loop(const std::string& loop, const Strings& names, const Values& initial,
                    const AtenTensors& written, const Answers& staying, bool has_exit);
  // The loop ends here unless `index < count`.
  void stay_below(const c10::IValue& index, const c10::IValue& count);
  // Gives the results.
  Values leave_loop(const Values& next);
  // The further steps run unrecorded, only to give the rest of the trace its sizes.
  void set_skipping(bool is_skipping);
  // Whether most of those may be left out.
  bool skip_steps() { return dry_run_.skip_steps(); }
  bool has_skipped_steps() const { return dry_run_.has_skipped_steps(); }
  // As `staying`, for the step that leaves a loop.
  void set_leaving(Answers leaving) { leaving_ = std::move(leaving); }
  struct Asked {
    uint64_t test;
    bool answer;
    bool truth;
    bool orders_numbers;  // so that a count may follow from it
  };
  const std::vector<Asked>& branches() const { return branches_; }
  size_t forced_count() const { return steering_.forced.first.size(); }
  void stop_at_loop(LoopStop stop);
  // Undoes a step's writes, of which the graph is to know nothing.
  void restore_contents(const at::Tensor& tensor, const at::Tensor& contents);

 private:
  class Quiet;
  using Stack = std::vector<c10::IValue>;
  struct Operator {
    const c10::OperatorHandle& handle;
    c10::DispatchKeySet keys;  // those below ours
    Stack& stack;
    // The arguments with their traced numbers, once the stack has plain ones in their place.
    Stack traced = {};

    const c10::FunctionSchema& schema() const { return handle.schema(); }
    c10::ArrayRef<c10::IValue> arguments() const {
      return torch::jit::last(stack, schema().arguments().size());
    }
    void run() const { handle.redispatchBoxed(keys, &stack); }
    // With its tensors as ordinary ones.
    void run_unwatched() const;
  };

  // recorder.cpp
  static void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack);
  bool notes_numbers();
  // Notes where the program is.
  void locate();
  aten::Writer writer(const std::string& op);
  void bind_result(const at::Tensor& tensor, Value value);
  bool watches_all() const { return steering_.diagnose || !functions_.empty(); }
  void check_memory(const AtenTensors& tensors);
  void note_hidden_write();

  // record_operators.cpp
  void dispatch(Operator& op);
  void run_in_autograd(const Operator& op, const std::function<void()>& run);
  void record_by_body(Operator& op);
  void record(const Operator& op, const AtenTensors& arguments);
  void record_out_variant(const Operator& op, const c10::FunctionSchema& functional);
  void record_rebinding(const Operator& op, const AtenTensors& arguments);
  void record_fresh_constant(const Operator& op);
  Node& add_operator(const c10::FunctionSchema& schema, const Values& inputs);
  Value import_argument(const aten::Writer& out, const c10::IValue& value);
  void bind_results(Node& node, c10::ArrayRef<c10::IValue> results,
                    c10::ArrayRef<c10::IValue> arguments);

  // record_numbers.cpp
  void take_numbers(Operator& op);
  c10::IValue with_traced_numbers(const c10::IValue& value);
  c10::IValue number_for_program(Value value, const c10::Scalar& hint);
  Value add_arithmetic(const std::string& op, const Stack& arguments);
  void record_reading(const Operator& op);
  c10::SymIntArrayRef traced_sizes(const c10::TensorImpl& tensor) override;
  c10::SymIntArrayRef traced_strides(const c10::TensorImpl& tensor) override;
  c10::SymInt traced_count(const c10::TensorImpl& tensor) override;
  void note_copy(const c10::TensorImpl& tensor, const at::Tensor& copy) override;

  // record_escapes.cpp
  Escape& escape(Escape::Kind kind, Value value, std::optional<double> number = {});
  bool branch(Value condition, bool truth);
  void escape_numbers(Escape::Kind kind, c10::ArrayRef<c10::IValue> values);
  void escape_sizes(Escape::Kind kind, Value tensor, int64_t first_axis = 0);
  void note_autograd();
  void note_handler(const Operator& op, const AtenTensors& tensors, bool has_raised);
  std::optional<at::Generator> seeded_generator(const Operator& op) const;
  void freeze_draw(const Operator& op, Node& node, const AtenTensors& tensors);
  void note_size(const c10::TensorImpl& tensor, int64_t axis) override;
  void note_pointer(const c10::TensorImpl& tensor) override;
  void note_fixed(const TracedNumber& number) override;
  bool note_test(const TracedNumber& condition) override;

  // record_loops.cpp
  void run_skipped(const Operator& op);
  void notice_long_loop();
  void notice_repeated_test(uint64_t test, Value condition);
  void stop_to_learn(LoopSign sign);
  bool natural_answer(uint64_t test, bool truth) const;
  void close_unfinished_loops();
  void expect_no_leak() const;

  // record_sparse.cpp
  struct SparseTensors;
  SparseTensors& sparse_tensors();
  // False if the call is none of its concern.
  bool record_sparse(Operator& op);
  // Null for a sparse tensor whose entries the trace does not have.
  sparse::Entries* find_entries(const at::Tensor& tensor);
  void bind_entries(const at::Tensor& tensor, sparse::Entries entries);
  bool sparse_follows_data(const at::Tensor& tensor);

  // record_functions.cpp
  Graph& record_body(const Body& body, const AtenTensors& inputs, bool is_loop);
  void bind_results(Node& node, const std::function<AtenTensors()>& results);
  void note_captured(const Operator& op);
  AtenTensors run_whole(const AtenTensors& arguments, const std::function<AtenTensors()>& run);

  Program& program_;
  const Steering& steering_;
  Trace& trace_;
  Graph* graph_;
  TensorTable tensors_;
  std::shared_ptr<SparseTensors> sparse_;
  MemoryWatch watch_;
  StandIns stand_ins_;
  DryRun dry_run_;
  c10::impl::IncludeDispatchKeyGuard intercepting_;
  // Traced numbers hold it weakly.
  std::shared_ptr<NumberObserver> self_{static_cast<NumberObserver*>(this), [](auto*) {}};

  std::exception_ptr own_error_;
  std::atomic<bool> has_other_thread_ = false;
  bool has_failed_operator_ = false;
  Site site_;
  Strings modules_{""};
  Strings functions_;
  // While a call that is kept whole runs: the memory that its node accounts for.
  std::optional<std::set<const c10::StorageImpl*>> handed_over_;
  bool assigning_ = false;
  bool repeats_bodies_ = false;
  bool has_autograd_ = false;
  int inside_autograd_ = 0;
  struct OpenLoop {
    Node* node;
    Answers staying;
  };
  std::vector<OpenLoop> loops_;
  uint64_t loop_history_ = 0;  // as Escape::loops
  bool is_skipping_ = false;
  Answers leaving_;
  std::vector<Asked> branches_;
  std::unordered_map<uint64_t, size_t> visits_;
  // What compiled code has read since the last operator. A kernel may ask in its innermost loop.
  std::set<std::pair<const c10::TensorImpl*, int64_t>> reads_;
  std::vector<at::Generator> seeded_;
  std::unordered_map<const c10::FunctionSchema*, std::shared_ptr<const Signature>> signatures_;
  std::map<std::tuple<const Location*, const Location*, std::string, std::string, std::string>,
           std::shared_ptr<const Origin>>
      origins_;
};

// Nothing is recorded while it lives, and sizes are plain.
class Recorder::Paused {
 public:
  Paused() : was_on_(set_recording(false)) {}
  Paused(const Paused&) = delete;
  Paused& operator=(const Paused&) = delete;
  ~Paused() { set_recording(was_on_); }

 private:
  bool was_on_;
};

// Operators do not even pass the recorder, so they must not get a traced number or resize a
// watched tensor.
class Recorder::Quiet {
 public:
  Quiet();

 private:
  Paused paused_;
  c10::impl::ExcludeDispatchKeyGuard excluded_;
};

}  // namespace symport
