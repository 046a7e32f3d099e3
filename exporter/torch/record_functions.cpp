// Calls of the user's own code: Functions, by their bodies or whole, and the bodies of torch.cond
// and torch.while_loop.
#include <ATen/ATen.h>

#include <algorithm>

#include "exporter/torch/generators.h"
#include "exporter/torch/recorder.h"
#include "exporter/torch/schemas.h"
#include "exporter/torch/sparse/entries.h"
#include "exporter/torch/tensor_snapshot.h"
#include "ir/scope_exit.h"

namespace symport {

void Recorder::enter_function(const std::string& key, const AtenTensors& arguments) {
  dry_run_.need_numbers();
  locate();
  const Quiet quiet;
  if (watch_.any_has_changed()) note_hidden_write();
  functions_.push_back(key);
  trace_.has_functions = true;
  for (const at::Tensor& argument : arguments) {
    if (!sparse::is_sparse(argument)) tensors_.value_of(argument);
  }
  check_memory(arguments);
}

void Recorder::leave_function(const AtenTensors& results) {
  locate();
  const Quiet quiet;
  const auto is_untraced = [&](const at::Tensor& result) { return !tensors_.is_explained(result); };
  if (watch_.any_has_changed() || std::ranges::any_of(results, is_untraced)) note_hidden_write();
  functions_.pop_back();
  // Autograd may have made other handles of the results.
  for (const at::Tensor& result : results) {
    if (is_computed(result) && !sparse::is_sparse(result))
      tensors_.name(result, tensors_.value_of(result));
  }
  if (!watches_all()) watch_.clear();
}

void Recorder::note_captured(const Operator& op) {
  const Quiet quiet;
  escape_numbers(Escape::Kind::Captured, op.traced);
  for (const at::Tensor& tensor : tensors_in(op.arguments())) {
    if (is_computed(tensor) && handed_over_->insert(storage_of(tensor)).second)
      escape(Escape::Kind::Captured, tensors_.value_of(tensor));
  }
}

// Nothing is recorded, but the operators are still seen.
AtenTensors Recorder::run_whole(const AtenTensors& arguments,
                                const std::function<AtenTensors()>& run) {
  handed_over_.emplace();
  const ScopeExit leave([this] { handed_over_.reset(); });
  const Paused paused;
  for (const at::Tensor& argument : arguments) handed_over_->insert(storage_of(argument));
  return run();
}

void Recorder::record_whole(const std::string& name, const AtenTensors& arguments,
                            Attributes attributes, std::shared_ptr<const HostKernel> kernel,
                            const std::function<AtenTensors()>& run) {
  dry_run_.need_numbers();
  locate();
  std::optional<Quiet> quiet(std::in_place);
  check_memory(arguments);
  const aten::Writer out = writer(name);
  Values inputs;
  std::vector<size_t> before;
  for (const at::Tensor& argument : arguments) {
    inputs.push_back(import_value(out, argument, [this](auto& x) { return tensors_.value_of(x); }));
    before.push_back(fingerprint(argument));
  }
  Node& node = out.node(aten::kFunction, inputs, std::move(attributes));
  node.kernel = std::move(kernel);
  trace_.has_functions = true;
  const GeneratorWatch generators(arguments);
  const TensorSnapshot::Loan loan(arguments, true);
  quiet.reset();
  const AtenTensors results = run_whole(arguments, run);
  quiet.emplace();
  if (generators.has_drawn()) node.attributes.set({aten::kRandom, true});

  Ints writes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (fingerprint(arguments[i]) == before[i]) continue;
    if (tensors_.is_constant(arguments[i])) {
      fail("{}: {} writes to '{}', which belongs to the model. Pass it a clone.",
           to_string(*site_.location), name, node.input(i).name());
    }
    writes.push_back(static_cast<int64_t>(i));
    if (watches_all()) watch_.accept(arguments[i]);
  }
  Ints aliases;
  for (const at::Tensor& result : results) {
    const auto is_result = [&](int64_t i) { return arguments[i].is_set_to(result); };
    const auto same = std::ranges::find_if(writes, is_result);
    aliases.push_back(same == writes.end() ? -1 : *same);
    bind_result(result, node.add_output());
  }
  if (writes.empty()) return;
  node.attributes.set({aten::kWrites, writes});
  node.attributes.set({aten::kAliases, aliases});
}

Graph& Recorder::record_body(const Body& body, const AtenTensors& inputs, bool is_loop) {
  dry_run_.need_numbers();
  locate();
  Graph& inner = trace_.model->new_subgraph();
  Graph* const outer = std::exchange(graph_, &inner);
  const ScopeExit leave([&] { graph_ = outer; });
  AtenTensors copies;
  if (is_loop) inner.add_input(Type::unknown());
  for (const at::Tensor& input : inputs) {
    const Quiet quiet;
    copies.push_back(input.clone());
    bind_result(copies.back(), inner.add_input({}));
  }
  const AtenTensors results = body(copies);
  locate();
  const Quiet quiet;
  for (const at::Tensor& result : results) inner.add_output(tensors_.value_of(result));
  return inner;
}

// The bodies are in the graph already. This run of them only gives the results their values.
void Recorder::bind_results(Node& node, const std::function<AtenTensors()>& results) {
  repeats_bodies_ = true;
  const ScopeExit end([this] { repeats_bodies_ = false; });
  for (const at::Tensor& result : results()) bind_result(result, node.add_output());
}

void Recorder::record_cond(const at::Tensor& condition, const Body& then_body,
                           const Body& else_body, const std::function<AtenTensors()>& results) {
  Graph& yes = record_body(then_body, {}, false);
  Graph& no = record_body(else_body, {}, false);
  locate();
  const Quiet quiet;
  Node& node =
      writer("torch.cond")
          .node(aten::kIf, {tensors_.value_of(condition)}, {{"then", &yes}, {"else", &no}});
  bind_results(node, results);
}

void Recorder::record_while(const AtenTensors& initial, const Body& condition, const Body& body,
                            const std::function<AtenTensors()>& results) {
  const at::Tensor first = condition(initial).at(0);
  const Body step = [&](const AtenTensors& carried) {
    AtenTensors next = body(carried);
    next.insert(next.begin(), condition(next).at(0));
    return next;
  };
  Graph& inner = record_body(step, initial, true);
  locate();
  const Quiet quiet;
  const aten::Writer out = writer("torch.while_loop");
  Node& node =
      out.node(aten::kLoop, {out.integer(INT64_MAX), tensors_.value_of(first)}, {{"body", &inner}});
  for (const at::Tensor& tensor : initial) node.add_input(tensors_.value_of(tensor));
  bind_results(node, results);
}

}  // namespace symport
