// The recorder's life. Each record_*.cpp has what it does with one kind of event.
#include "exporter/capture/recorder.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include "exporter/capture/schemas.h"

namespace symport {
namespace {

// The one key above the tracer's and autograd's that PyTorch leaves without a fallback.
constexpr c10::DispatchKey kKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

thread_local Recorder* active = nullptr;

}  // namespace

Recorder::Quiet::Quiet() : excluded_(kKey) {}

Recorder::Recorder(Program& program, const Steering& steering, Trace& trace)
    : program_(program),
      steering_(steering),
      trace_(trace),
      graph_(&trace.model->graph()),
      tensors_(trace),
      intercepting_(kKey) {
  // Never freed: at exit the dispatcher may be gone first.
  [[maybe_unused]] static const torch::Library* const fallback = [] {
    auto* library = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    library->fallback(torch::CppFunction::makeFromBoxedFunction<&Recorder::intercept>());
    return library;
  }();
  const Quiet quiet;
  for (const NamedTensor& weight : program.weights()) tensors_.add_weight(weight);
  active = this;
}

Recorder::~Recorder() { active = nullptr; }

void Recorder::intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const c10::DispatchKeySet below(c10::DispatchKeySet::FULL_AFTER, kKey);
  const Operator call{op, (keys & below).remove(c10::DispatchKey::Tracer), *stack};
  if (active && active->handed_over_) active->note_captured(call);
  if (!active || !TracerLink::is_tracing()) return call.run();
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
}

void Recorder::add_constant(const at::Tensor& tensor) {
  const Quiet quiet;
  tensors_.add_weight({"", tensor});
}

void Recorder::set_data(const at::Tensor& tensor, const at::Tensor& source) {
  catch_up();
  const Quiet quiet;
  tensors_.set_data(tensor, source);
}

void Recorder::catch_up() {
  const Site now = program_.site();
  if (now != site_) claimed_.clear();
  site_ = now;
  if (!tensors_.link().has_pending()) return;
  const Quiet quiet;
  const Node* const before = graph_->last();
  tensors_.link().import_pending(*graph_, {*site_.location, modules_.back(), {}});
  if (functions_.empty()) return;
  for (const Node* node = graph_->last(); node != before; node = node->previous()) {
    trace_.enclosing[node->origin.get()] = functions_.back();
  }
}

aten::Writer Recorder::writer(const std::string& op) {
  const std::string function = functions_.empty() ? "" : functions_.back();
  std::shared_ptr<const Origin>& origin = origins_[{site_.location, modules_.back(), op, function}];
  if (!origin) {
    origin = std::make_shared<const Origin>(*site_.location, modules_.back(), op);
    if (!function.empty()) trace_.enclosing[origin.get()] = function;
  }
  return {graph_->end(), origin};
}

void Recorder::bind_result(const at::Tensor& tensor, Value value) {
  value.set_type(traced_type(tensor));
  tensors_.bind(tensor, value);
  if (steering_.diagnose) trace_.values[value] = tensor.detach().clone();
  if (watches_all() && !tensors_.is_constant(tensor)) watch_.accept(tensor);
}

void Recorder::note_hidden_access() {
  trace_.hidden.push_back({functions_.empty() ? "" : functions_.back(), *site_.location});
}

void Recorder::check_memory(const AtenTensors& tensors) {
  for (const at::Tensor& tensor : tensors) {
    if (watch_.has_changed(tensor)) {
      note_hidden_access();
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

Strings Recorder::finish(const AtenTensors& results, const std::vector<NamedTensor>& replaced) {
  catch_up();
  const Quiet quiet;
  check_memory(results);
  for (const at::Tensor& result : results) {
    graph_->add_output(tensors_.value_of(result));
    // A result that is part of the model's state must not change back with it.
    trace_.results.push_back(tensors_.is_constant(result) ? result.detach().clone()
                                                          : result.detach());
  }
  std::map<std::string, at::Tensor> replacements;
  for (const NamedTensor& each : replaced) replacements[each.name] = each.tensor;
  const auto add_state = [&](const std::string& name, Value before, const at::Tensor& after) {
    // A name also keeps it from being folded into what reads it.
    if (name.empty()) before.set_name(fmt::format("state_{}", trace_.states.size()));
    trace_.states.push_back(
        {before.name().empty() ? name : before.name(), before, after.detach().clone()});
    graph_->add_output(tensors_.value_of(after));
  };
  Strings written;
  for (const TensorTable::Written& each : tensors_.written_constants()) {
    if (!replacements.contains(each.name)) add_state(each.name, each.value, each.tensor);
    written.push_back(each.name);
  }
  for (const NamedTensor& weight : program_.weights()) {
    const auto found = replacements.find(weight.name);
    if (found == replacements.end()) continue;
    add_state(weight.name, tensors_.first_value_of(weight.tensor), found->second);
  }
  return written;
}

Trace trace(Program& program, const AtenTensors& inputs, const Steering& steering) {
  Trace result;
  result.inputs = inputs;
  // The model may write to its inputs, and one tensor may be given twice.
  AtenTensors copies;
  for (const at::Tensor& input : inputs) copies.push_back(input.detach().clone());
  {
    Recorder recorder(program, steering, result);
    for (const at::Tensor& input : copies) recorder.add_input(input);
    try {
      program.record(recorder, copies, steering.seed);
    } catch (const ProgramError& error) {
      if (steering.forced.empty() && steering.route.empty()) throw;
      result.raised = true;
      result.stumbled = !error.is_deliberate() || !result.rejected_calls.empty();
    }
  }
  return result;
}

}  // namespace symport
