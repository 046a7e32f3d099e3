// Python's loops, and the lists that they fill.
#include <ATen/ATen.h>

#include <ranges>

#include "exporter/torch/recorder.h"
#include "exporter/torch/schemas.h"
#include "exporter/trace/ancestors.h"
#include "ir/hash.h"
#include "ir/well_formed.h"
#include "passes/aten/rolled_loops.h"
#include "passes/aten/sharing.h"

namespace symport {
namespace {

// A loop of fixed count is rolled from this many steps on.
constexpr size_t kLongLoop = 65;
constexpr size_t kRepeatedTest = 6;

}  // namespace

Value Recorder::value_for(const c10::IValue& value) {
  locate();
  const Quiet quiet;
  check_memory(tensors_in(value));
  return import_argument(writer(aten::kLoop), value);
}

Value Recorder::add_list_operator(const std::string& op, const std::string& overload,
                                  const std::vector<std::pair<std::string, Value>>& operands) {
  dry_run_.need_products();
  locate();
  const aten::Writer out = writer(op);
  if (op == aten::kList) {
    const auto items = operands | std::views::values;
    return out.list({items.begin(), items.end()});
  }
  const Value result = out.call(op, operands, overload);
  Ints shared(operands.size());
  std::iota(shared.begin(), shared.end(), 0);
  result.producer()->attributes.set({aten::kMayShare, shared});
  return result;
}

at::Tensor Recorder::tensor_for(Value value, const at::Tensor& hint) {
  const Quiet quiet;
  const at::Tensor copy = hint.detach().clone();
  bind_result(copy, value);
  return copy;
}

Number Recorder::number_for(Value value, const c10::Scalar& hint) {
  return TracedNumber::of(self_, value, hint);
}

Values Recorder::enter_loop(const std::string& loop, const Strings& names, const Values& initial,
                            const AtenTensors& written, const Answers& staying, bool has_exit) {
  dry_run_.need_products();
  locate();
  const Quiet quiet;
  check_memory(written);
  const aten::Writer out = writer(aten::kLoop);
  Values inputs{out.integer(INT64_MAX), out.boolean(true)};
  inputs.insert(inputs.end(), initial.begin(), initial.end());
  graph_ = &trace_.model->new_subgraph();
  Node& node = out.node(aten::kLoop, inputs,
                        {{"body", graph_}, {aten::kRolled, loop}, {aten::kCarried, names}});
  if (has_exit) node.attributes.set({aten::kMayHaveExits, true});
  loops_.push_back({&node, staying});
  loop_history_ = mix_hash(loop_history_, std::hash<std::string>()(loop));
  trace_.has_rolled_loops = true;
  if (steering_.has_rolled) *steering_.has_rolled = true;
  tensors_.enter_body();
  for (size_t i = 0; i <= initial.size(); ++i) graph_->add_input(Type::unknown());
  for (const at::Tensor& tensor : written)
    writer(aten::kLoop).node(aten::kMayWrite, {tensors_.value_of(tensor)});
  return {graph_->inputs().begin() + 1, graph_->inputs().end()};
}

void Recorder::stay_below(const c10::IValue& index, const c10::IValue& count) {
  const Value holds = add_arithmetic("aten::lt", {index, count});
  writer(aten::kLoop).node(aten::kStayIf, {holds});
}

Values Recorder::leave_loop(const Values& next) {
  Node& node = *loops_.back().node;
  Graph& body = node.attributes.graph("body");
  body.add_output(aten::Writer(body.end(), node.origin).boolean(true));
  for (const Value value : next) {
    body.add_output(value);
    node.add_output();
  }
  graph_ = &node.graph();
  loops_.pop_back();
  loop_history_ = mix_hash(loop_history_, loops_.size());
  tensors_.leave_body();
  return node.outputs();
}

void Recorder::close_unfinished_loops() {
  while (!loops_.empty()) {
    Attributes& attributes = loops_.back().node->attributes;
    attributes.set({aten::kUnfinished, true});
    const Values& inputs = attributes.graph("body").inputs();
    leave_loop({inputs.begin() + 1, inputs.end()});
  }
}

void Recorder::set_skipping(bool is_skipping) {
  is_skipping_ = is_skipping;
  set_recording(!is_skipping);
}

void Recorder::run_skipped(const Operator& op) {
  const Quiet quiet;
  const AtenTensors arguments = tensors_in(op.arguments());
  for (const at::Tensor& tensor : op.schema().is_mutable() ? arguments : AtenTensors())
    watch_.forget(tensor);
  op.run_unwatched();
  for (const at::Tensor& result :
       tensors_in(torch::jit::last(op.stack, op.schema().returns().size()))) {
    const auto is_it = [&](const at::Tensor& argument) { return argument.is_same(result); };
    if (std::ranges::none_of(arguments, is_it)) tensors_.add_stray(result);
  }
}

void Recorder::restore_contents(const at::Tensor& tensor, const at::Tensor& contents) {
  const Quiet quiet;
  watch_.forget(tensor);
  if (!tensor.equal(contents)) tensor.detach().copy_(contents);
}

void Recorder::stop_at_loop(LoopStop stop) {
  if (trace_.loop_stop == LoopStop::None) trace_.loop_stop = stop;
}

void Recorder::notice_long_loop() {
  if (plan().rolling != Rolling::All || !rolls_loops() || site_.is_in_autograd) return;
  const uint64_t call = mix_hash(~site_.instruction, std::hash<std::string>()(modules_.back()));
  if (++visits_[call] == kLongLoop) stop_to_learn(LoopSign::Long);
}

// It spares writing all the steps out, only to find from the other side that they vary.
void Recorder::notice_repeated_test(uint64_t test, Value condition) {
  if (rolls_loops() && visits_[test] == kRepeatedTest && follows_inputs(condition, false))
    stop_to_learn(LoopSign::Left);
}

void Recorder::stop_to_learn(LoopSign sign) {
  if (const Paused paused; !program_.learn_of_loop(site_.instruction, sign)) return;
  stop_at_loop(LoopStop::Lesson);
  throw std::runtime_error("the trace is made again, with a loop rolled");
}

bool Recorder::natural_answer(uint64_t test, bool truth) const {
  const auto apply = [&](const Answers& answers) {
    const auto found = std::ranges::find(answers, test, &Answers::value_type::first);
    if (found != answers.end()) truth = found->second;
  };
  for (const OpenLoop& loop : loops_) apply(loop.staying);
  apply(leaving_);
  return truth;
}

void Recorder::expect_no_leak() const {
  const Node* node = find_ill_formed(*trace_.model);
  if (!node) return;
  fail(
      "{}: a value that is used here comes from a step of a loop, in a way that symport cannot "
      "follow. Keep the loop's results in local variables, lists or attributes.",
      node->origin ? to_string(node->origin->location) : "forward's result");
}

}  // namespace symport
