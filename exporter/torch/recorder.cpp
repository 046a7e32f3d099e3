// The recorder's life. Each record_*.cpp has what it does with one kind of event.
#include "exporter/torch/recorder.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include "exporter/torch/schemas.h"
#include "exporter/torch/sparse/entries.h"
#include "exporter/trace/ancestors.h"

namespace symport {
namespace {

// The one key above autograd's that PyTorch leaves without a fallback.
constexpr c10::DispatchKey kKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

thread_local Recorder* active = nullptr;

}  // namespace

Recorder::Quiet::Quiet() : excluded_(kKey) {}

bool Recorder::is_recording() { return TensorObserver::current() != nullptr; }

bool Recorder::set_recording(bool is_on) {
  return TensorObserver::exchange(is_on ? active : nullptr) != nullptr;
}

void Recorder::Operator::run_unwatched() const {
  const Unwatched plain(tensors_in(arguments()));
  run();
}

Recorder::Recorder(Program& program, const Steering& steering, Trace& trace)
    : program_(program),
      steering_(steering),
      trace_(trace),
      graph_(&trace.model->graph()),
      tensors_(trace),
      dry_run_(trace, steering.shortcuts),
      intercepting_(kKey) {
  if (active || c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer))
    fail("an export cannot start while another trace is running");
  // Never freed: at exit the dispatcher may be gone first.
  [[maybe_unused]] static const torch::Library* const fallback = [] {
    auto* library = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    library->fallback(torch::CppFunction::makeFromBoxedFunction<&Recorder::intercept>());
    return library;
  }();
  {
    const Quiet quiet;
    for (const NamedTensor& weight : program.weights()) tensors_.add_weight(weight);
  }
  active = this;
  set_recording(true);
}

Recorder::~Recorder() {
  set_recording(false);
  active = nullptr;
  close_unfinished_loops();
  trace_.lost_arguments = stand_ins_.lost();
}

void Recorder::intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const c10::DispatchKeySet below(c10::DispatchKeySet::FULL_AFTER, kKey);
  Operator call{op, keys & below, *stack};
  if (!active) return call.run();
  if (!is_recording()) {
    active->take_numbers(call);
    if (active->handed_over_) active->note_captured(call);
    return active->is_skipping_ ? active->run_skipped(call) : call.run_unwatched();
  }
  try {
    active->dispatch(call);
  } catch (const Unsupported& error) {
    const std::string text = fmt::format("{} at {} cannot be exported: {}", op.schema().name(),
                                         to_string(*active->site_.location), error.what());
    active->own_error_ = std::make_exception_ptr(Unsupported(text));
    throw;
  } catch (const ExportError&) {
    active->own_error_ = std::current_exception();
    throw;
  }
}

void Recorder::rethrow_own_error() const {
  if (own_error_) std::rethrow_exception(own_error_);
  if (has_other_thread_) {
    fail(
        "forward hands a size or a traced number to another thread, where a trace cannot follow "
        "it. Do that work in the thread that calls forward.");
  }
}

bool Recorder::notes_numbers() {
  if (active != this) has_other_thread_ = true;
  return active == this && !repeats_bodies_ && !is_skipping_;
}

bool Recorder::is_computed(const at::Tensor& tensor) {
  const Paused paused;
  return tensors_.is_explained(tensor) && !tensors_.is_constant(tensor);
}

bool Recorder::follows_data(const c10::IValue& value) {
  const Quiet quiet;
  if (value.isTensor() && !tensors_.is_explained(value.toTensor())) return false;
  if (value.isTensor() && sparse::is_sparse(value.toTensor()))
    return sparse_follows_data(value.toTensor());
  locate();
  return follows_inputs(import_argument(writer(aten::kEscape), value), false);
}

bool Recorder::is_in_try() { return program_.site().handler != nullptr; }

void Recorder::set_data(const at::Tensor& tensor, const at::Tensor& source) {
  const Quiet quiet;
  tensors_.set_data(tensor, source);
}

void Recorder::locate() {
  const Paused paused;
  site_ = program_.site();
}

aten::Writer Recorder::writer(const std::string& op) {
  const std::string function = functions_.empty() ? "" : functions_.back();
  std::shared_ptr<const Origin>& origin =
      origins_[{site_.location, site_.users_line, modules_.back(), op, function}];
  if (!origin) {
    origin = std::make_shared<const Origin>(*site_.location, modules_.back(), op);
    trace_.sites[origin.get()] = site_;
    if (!function.empty()) trace_.enclosing[origin.get()] = function;
  }
  return {graph_->end(), origin};
}

void Recorder::bind_result(const at::Tensor& tensor, Value value) {
  value.set_type(traced_type(tensor));
  tensors_.bind(tensor, value);
  if (steering_.diagnose) trace_.tensors->values[value] = tensor.detach().clone();
  if (watches_all() && !tensors_.is_constant(tensor)) watch_.accept(tensor);
}

void Recorder::note_hidden_write() {
  trace_.hidden.push_back({functions_.empty() ? "" : functions_.back(), site_});
}

void Recorder::check_memory(const AtenTensors& tensors) {
  for (const at::Tensor& tensor : tensors) {
    if (watch_.has_changed(tensor)) {
      note_hidden_write();
      watch_.accept(tensor);
    }
    if (!watches_all()) {
      watch_.forget(tensor);
    } else if (!watch_.is_watched(tensor) && !tensors_.is_constant(tensor)) {
      watch_.accept(tensor);
    }
  }
}

void Recorder::add_input(const at::Tensor& tensor) {
  const Quiet quiet;
  bind_result(tensor, graph_->add_input({}));
}

AtenTensors Recorder::finish(const AtenTensors& results, const std::vector<NamedTensor>& replaced) {
  locate();
  const Quiet quiet;
  check_memory(results);
  for (const at::Tensor& result : results) {
    graph_->add_output(tensors_.value_of(result));
    trace_.results.push_back(traced_type(result));
    // A result that is part of the model's state must not change back with it.
    trace_.tensors->results.push_back(tensors_.is_constant(result) ? result.detach().clone()
                                                                   : result.detach());
  }
  std::map<std::string, at::Tensor> replacements;
  for (const NamedTensor& each : replaced) replacements[each.name] = each.tensor;
  const auto add_state = [&](const std::string& name, Value before, const at::Tensor& after) {
    // A name also keeps it from being folded into what reads it.
    if (name.empty()) before.set_name(fmt::format("state_{}", trace_.states.size()));
    trace_.states.push_back({before.name().empty() ? name : before.name(), before,
                             std::make_shared<at::Tensor>(after.detach().clone())});
    graph_->add_output(tensors_.value_of(after));
  };
  for (const TensorTable::Written& each : tensors_.written_constants()) {
    if (!replacements.contains(each.name)) add_state(each.name, each.value, each.tensor);
  }
  for (const NamedTensor& weight : program_.weights()) {
    const auto found = replacements.find(weight.name);
    if (found == replacements.end()) continue;
    add_state(weight.name, tensors_.first_value_of(weight.tensor), found->second);
  }
  if (trace_.has_rolled_loops) expect_no_leak();
  dry_run_.review();
  if (!trace_.states.empty()) dry_run_.need_numbers();
  return tensors_.unwritten_constants();
}

Trace trace(Program& program, const AtenTensors& inputs, const Steering& steering) {
  Trace result;
  result.tensors = std::make_shared<TraceTensors>(TraceTensors{inputs});
  result.is_unrolled = steering.forced.unrolls;
  // The model may write to its inputs, and one tensor may be given twice.
  AtenTensors copies;
  for (const at::Tensor& input : inputs) copies.push_back(input.detach().clone());
  {
    Recorder recorder(program, steering, result);
    for (const at::Tensor& input : copies) recorder.add_input(input);
    try {
      program.record(recorder, copies, steering.seed);
    } catch (const ProgramError& error) {
      result.error = error;
      if (recorder.has_skipped_steps() && result.loop_stop == LoopStop::None)
        result.fewer_shortcuts = Shortcuts::None;
      result.is_rejected = result.loop_stop != LoopStop::None ||
                           (error.is_deliberate() && !recorder.has_failed_operator());
    }
  }
  return result;
}

}  // namespace symport
