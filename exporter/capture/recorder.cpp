// The recorder's life and what the front end tells it. Operators are in record_operators.cpp.
#include "exporter/capture/recorder.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "exporter/capture/schemas.h"

namespace symport {
namespace {

// The one key above the tracer's and autograd's that PyTorch leaves without a fallback.
constexpr c10::DispatchKey kKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

thread_local Recorder* active = nullptr;

// Large arrays are not kept for comparison with the constants that they may turn into.
constexpr int64_t kLargestKeptArray = 1 << 16;

// What forcing an answer on an array means: x becomes factor * (x + 1), and a mask is all one way.
void move_far(const at::Tensor& array, double factor) {
  if (std::ranges::count(array.strides(), 0) > 0) return;
  array.copy_(array.scalar_type() == at::kBool ? at::full_like(array, factor > 0)
                                               : (array + 1) * factor);
}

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

void Recorder::finish(const AtenTensors& results, const std::vector<NamedTensor>& replaced) {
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
  for (const TensorTable::Written& each : tensors_.written_constants()) {
    if (!replacements.contains(each.name)) add_state(each.name, each.value, each.tensor);
  }
  if (replacements.empty()) return;
  for (const NamedTensor& weight : program_.weights()) {
    const auto found = replacements.find(weight.name);
    if (found == replacements.end()) continue;
    add_state(weight.name, tensors_.first_value_of(weight.tensor), found->second);
  }
}

void Recorder::escape_array(const at::Tensor& tensor, bool exposes_memory) {
  catch_up();
  const Quiet quiet;
  check_memory({tensor});
  const Value value = tensors_.value_of(tensor);
  const auto forced = steering_.forced.find(next_ordinal_);
  if (forced != steering_.forced.end() && !tensors_.is_constant(tensor)) {
    move_far(tensor.variable_data(), forced->second);
    if (watch_.is_watched(tensor)) watch_.accept(tensor);
  }
  if (exposes_memory && !tensors_.is_constant(tensor)) {
    if (!functions_.empty()) note_hidden_access();
    watch_.accept(tensor);
  }
  Escape escape{Escape::Kind::Array, &writer(aten::kEscape).node(aten::kEscape, {value}), site_,
                next_ordinal_++};
  if (tensor.numel() <= kLargestKeptArray) escape.array = tensor.detach().clone();
  trace_.escapes.push_back(std::move(escape));
}

void Recorder::enter_function(const std::string& key, const AtenTensors& arguments) {
  catch_up();
  const Quiet quiet;
  if (watch_.any_has_changed()) note_hidden_access();
  functions_.push_back(key);
  trace_.has_functions = true;
  for (const at::Tensor& argument : arguments) tensors_.value_of(argument);
  check_memory(arguments);
}

void Recorder::leave_function(const AtenTensors& results) {
  catch_up();
  const Quiet quiet;
  const auto is_untraced = [&](const at::Tensor& result) { return !tensors_.is_explained(result); };
  if (watch_.any_has_changed() || std::ranges::any_of(results, is_untraced)) note_hidden_access();
  functions_.pop_back();
  if (!watches_all()) watch_.clear();
}

void Recorder::record_whole(const std::string& name, const AtenTensors& arguments,
                            Attributes attributes, std::shared_ptr<const HostKernel> kernel,
                            const std::function<AtenTensors()>& run) {
  catch_up();
  const Quiet quiet;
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
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor generator_before = generator.get_state();
  const AtenTensors results = run();
  if (!generator.get_state().equal(generator_before)) node.attributes.set({aten::kRandom, true});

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
  catch_up();
  Graph& inner = trace_.model->new_subgraph();
  Graph* const outer = std::exchange(graph_, &inner);
  const auto leave = c10::make_scope_exit([&] { graph_ = outer; });
  AtenTensors copies;
  if (is_loop) inner.add_input(Type::unknown());
  for (const at::Tensor& input : inputs) {
    const Quiet quiet;
    copies.push_back(input.clone());
    bind_result(copies.back(), inner.add_input({}));
  }
  const AtenTensors results = body(copies);
  catch_up();
  const Quiet quiet;
  for (const at::Tensor& result : results) inner.add_output(tensors_.value_of(result));
  return inner;
}

void Recorder::record_cond(const at::Tensor& condition, const Body& then_body,
                           const Body& else_body, const std::function<AtenTensors()>& results) {
  Graph& yes = record_body(then_body, {}, false);
  Graph& no = record_body(else_body, {}, false);
  catch_up();
  const Quiet quiet;
  Node& node =
      writer("torch.cond")
          .node(aten::kIf, {tensors_.value_of(condition)}, {{"then", &yes}, {"else", &no}});
  for (const at::Tensor& result : results()) bind_result(result, node.add_output());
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
  catch_up();
  const Quiet quiet;
  const aten::Writer out = writer("torch.while_loop");
  Node& node =
      out.node(aten::kLoop, {out.integer(INT64_MAX), tensors_.value_of(first)}, {{"body", &inner}});
  for (const at::Tensor& tensor : initial) node.add_input(tensors_.value_of(tensor));
  for (const at::Tensor& result : results()) bind_result(result, node.add_output());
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
    } catch (const ProgramError&) {
      if (steering.forced.empty()) throw;
      result.raised = true;
    }
  }
  return result;
}

}  // namespace symport
