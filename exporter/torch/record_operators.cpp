// What the recorder does with each call that reaches the dispatcher.
#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "exporter/lowering/lower.h"
#include "exporter/torch/generators.h"
#include "exporter/torch/heap.h"
#include "exporter/torch/inner_calls.h"
#include "exporter/torch/quantized.h"
#include "exporter/torch/recorder.h"
#include "exporter/torch/strides.h"
#include "exporter/torch/unfused.h"
#include "ir/custom_format.h"
#include "ir/scope_exit.h"
#include "symbolics/aten/tensor/strided.h"

namespace symport {
namespace {

using Names = std::unordered_set<std::string>;

bool gives_number_or_truth(const std::string& op) {
  static const Names names{"aten::item",       "aten::_local_scalar_dense",
                           "aten::is_nonzero", "aten::equal",
                           "aten::allclose",   "aten::is_same_size"};
  return names.contains(op);
}

bool is_uninitialised(const std::string& op) {
  return op.starts_with("aten::empty") || op.starts_with("aten::new_empty");
}

// What a kernel is typically handed to fill.
bool is_blank(const std::string& op) {
  return is_uninitialised(op) || op.starts_with("aten::zeros") || op == "aten::new_zeros";
}

bool takes_strides(const std::string& op) {
  static const Names names{"aten::as_strided", "aten::as_strided_", "aten::as_strided_copy",
                           "aten::as_strided_scatter"};
  return names.contains(op);
}

bool mentions_tensor(const c10::Type& type) {
  return type.kind() == c10::TypeKind::TensorType ||
         std::ranges::any_of(type.containedTypes(),
                             [](auto& inner) { return mentions_tensor(*inner); });
}

bool has_effect_on_tensors(const c10::FunctionSchema& schema) {
  if (schema.name() == "aten::record_stream") return false;  // it only keeps memory from reuse
  return schema.is_mutable() ||
         std::ranges::any_of(schema.returns(), [](auto& r) { return mentions_tensor(*r.type()); });
}

void note_devices(Node& node, c10::ArrayRef<c10::IValue> arguments) {
  Strings names;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!std::ranges::all_of(tensors_in(arguments[i]), &at::Tensor::is_cpu))
      names.push_back(node.signature->arguments.at(i));
  }
  if (!names.empty())
    node.attributes.set({custom_format::kOnDevice, fmt::to_string(fmt::join(names, " "))});
}

// Autograd keeps tensors from within a composite, so the inner calls are the ones to record.
bool keeps_parts_for_backward(const c10::OperatorHandle& op, const AtenTensors& arguments) {
  const auto is_view = [](const c10::Argument& result) { return result.alias_info() != nullptr; };
  return at::GradMode::is_enabled() && std::ranges::any_of(arguments, &at::Tensor::requires_grad) &&
         op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
         std::ranges::none_of(op.schema().returns(), is_view);
}

// The argument whose memory the result shares, or -1.
int64_t aliased_argument(const c10::IValue& result, c10::ArrayRef<c10::IValue> arguments) {
  const AtenTensors pieces = tensors_in(result);
  const c10::StorageImpl* storage = pieces.empty() ? nullptr : storage_of(pieces.front());
  for (int64_t i = 0; storage && i < std::ssize(arguments); ++i) {
    if (arguments[i].isTensor() && storage_of(arguments[i].toTensor()) == storage) return i;
  }
  return -1;
}

bool follows_strides(Value number) {
  const Node* node = number.producer();
  return node && !number.type().has_shape &&
         (node->attributes.has(kStride) || std::ranges::any_of(node->inputs(), follows_strides));
}

// For an operator whose translation needs a constant where the trace has a computed float.
void note_examples(Node& node, c10::ArrayRef<c10::IValue> traced) {
  Reals examples;
  for (const c10::IValue& argument : traced)
    examples.push_back(argument.isSymFloat() && TracedNumber::in(argument)
                           ? TracedNumber::in(argument)->hint().toDouble()
                           : NAN);
  if (std::ranges::any_of(traced, &c10::IValue::isSymFloat))
    node.attributes.set({kExamples, examples});
}

// A graph has no memory, so as_strided and its kin get strides into their tensor's own elements.
// Returns whether that put constants in the place of any.
bool address_elements(Node& node, const c10::FunctionSchema& schema,
                      c10::ArrayRef<c10::IValue> arguments) {
  const size_t size = *schema.argumentIndexWithName("size");
  const size_t stride = size + 1;
  const size_t offset = size + 2;
  const at::Tensor& self = arguments.front().toTensor();
  const Strided tensor{self.sizes().vec(), self.strides().vec(), self.storage_offset()};
  const Strided given{arguments[size].toIntVector(), arguments[stride].toIntVector(),
                      arguments[offset].toOptional<int64_t>().value_or(tensor.offset)};
  // The call is then about to raise.
  if (!given.is_within(static_cast<int64_t>(self.storage().nbytes() / self.itemsize())))
    return false;
  const std::optional<Strided> wanted = as_if_contiguous(given, tensor);
  if (!wanted) {
    unsupported(
        "it is given a view, and reads past it or across its axes; call it on the tensor that owns "
        "the memory");
  }
  node.attributes.set({tensor_ops::kAddressesElements, true});
  const aten::Writer out(node, node.origin);
  bool is_changed = false;
  Values strides = node.input(stride).producer()->inputs();
  for (size_t i = 0; i < strides.size(); ++i) {
    if (wanted->strides[i] == given.strides[i] || follows_strides(strides[i])) continue;
    strides[i] = out.integer(wanted->strides[i]);
    is_changed = true;
  }
  if (is_changed) node.set_input(stride, out.list(strides));
  if (arguments[offset].isNone() || wanted->offset == given.offset) return is_changed;
  node.set_input(offset, out.integer(wanted->offset));
  return is_changed || wanted->offset != 0;
}

}  // namespace

// PyTorch's own code is about to take the operator apart, with plain sizes.
void Recorder::run_in_autograd(const Operator& op, const std::function<void()>& run) {
  locate();
  note_autograd();
  ++inside_autograd_;
  const ScopeExit leave([this] { --inside_autograd_; });
  const Unwatched plain(op.schema().is_mutable() ? tensors_in(op.arguments()) : AtenTensors());
  run();
}

void Recorder::record_by_body(Operator& op) {
  const c10::FunctionSchema& schema = op.schema();
  enter_function(schema.name(), tensors_in(op.arguments()));
  const auto first = op.stack.end() - std::ssize(op.traced);
  for (size_t i = 0; i < op.traced.size(); ++i) {
    if (schema.arguments()[i].real_type()->kind() == c10::TypeKind::SymIntType) {
      first[static_cast<ptrdiff_t>(i)] = op.traced[i];
    } else {
      escape_numbers(Escape::Kind::Number, op.traced[i]);
    }
  }
  AtenTensors results;
  const ScopeExit leave([&] { leave_function(results); });
  op.run();
  results = tensors_in(torch::jit::last(op.stack, schema.returns().size()));
}

void Recorder::dispatch(Operator& op) {
  const c10::FunctionSchema& schema = op.schema();
  // Autocast calls the operator again on other tensors, and that call is the one to record.
  if (op.keys.has_any(c10::autocast_dispatch_keyset) &&
      op.handle.hasKernelForAnyDispatchKey(op.keys & c10::autocast_dispatch_keyset) &&
      !op.keys.has(c10::DispatchKey::FuncTorchDynamicLayerBackMode)) {
    return op.run();
  }
  if (record_sparse(op)) return;
  take_numbers(op);
  reads_.clear();
  // torch.func calls the operator again for each of its levels, at last on plain tensors.
  if (op.keys.has(c10::DispatchKey::FuncTorchDynamicLayerBackMode))
    return run_in_autograd(op, [&] { op.run(); });
  if (gives_number_or_truth(schema.name())) return record_reading(op);
  // torch.tensor() fills a tensor in this way, which it then announces.
  const bool is_hidden = c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::Tracer) &&
                         schema.name() != "aten::lift_fresh";
  const bool is_aten = schema.name().starts_with("aten::");
  const AtenTensors arguments = tensors_in(op.arguments());
  if (schema.name().starts_with("aten::sym_")) return op.run();  // it asks the tensor itself
  if (is_hidden || (!has_effect_on_tensors(schema) && (is_aten || arguments.empty()))) {
    const Quiet quiet;
    return op.run_unwatched();
  }
  if (keeps_parts_for_backward(op.handle, arguments))
    return run_in_autograd(op, [&] { run_unfused(op.handle, op.stack, [&] { op.run(); }); });
  constexpr c10::DispatchKey kPortable = c10::DispatchKey::CompositeExplicitAutograd;
  if (schema.name().starts_with("aten::_foreach_") &&
      op.handle.hasKernelForDispatchKey(kPortable)) {
    // This kernel calls one operator for each tensor, where a device's may fuse them.
    escape_numbers(Escape::Kind::Number, op.traced);
    return op.handle.callBoxedForDispatchKey(kPortable, op.stack);
  }
  trace_.has_functions = trace_.has_functions || !is_aten;
  if (!is_aten && !keeps_whole(schema.name())) return record_by_body(op);

  if (trace_.model->value_count() > steering_.most_values)
    throw std::length_error("the trace does not end");
  locate();
  notice_long_loop();
  const Quiet quiet;
  if (site_.is_in_autograd) note_autograd();
  check_memory(arguments);
  if (schema.name() == "aten::lift_fresh") return record_fresh_constant(op);
  if (schema.name() == "aten::set_") return record_rebinding(op, arguments);
  if (assigning_ && (schema.name() == "aten::view" || schema.name() == "aten::expand")) {
    // The write that follows broadcasts for itself, at any size.
    const Value value = tensors_.value_of(arguments.front());
    op.run_unwatched();
    return tensors_.name(op.stack.back().toTensor(), value);
  }
  const bool has_out = is_aten && std::ranges::any_of(schema.arguments(), &c10::Argument::is_out);
  if (const c10::FunctionSchema* functional = has_out ? without_out_arguments(schema) : nullptr) {
    return record_out_variant(op, *functional);
  }
  record(op, arguments);
}

Node& Recorder::add_operator(const c10::FunctionSchema& schema, const Values& inputs) {
  Node& node = writer(schema.name()).node(schema.name(), inputs);
  std::shared_ptr<const Signature>& signature = signatures_[&schema];
  if (!signature) signature = signature_of(schema);
  node.signature = signature;
  return node;
}

Value Recorder::import_argument(const aten::Writer& out, const c10::IValue& value) {
  if (const Value list = value.isTensorList() ? tensors_.find_list(tensors_in(value)) : Value())
    return list;
  return import_value(out, value, [&](const at::Tensor& tensor) {
    if (tensor.is_quantized() && !tensors_.is_explained(tensor))
      return import_quantized(out, tensor);
    const Value found = tensors_.value_of(tensor);
    // What scripted code returns has no type until it is used.
    if (!found.type().has_shape) found.set_type(traced_type(tensor));
    return found;
  });
}

void Recorder::record(const Operator& op, const AtenTensors& tensors) {
  const c10::FunctionSchema& schema = op.schema();
  const Stack arguments(op.stack.end() - std::ssize(schema.arguments()), op.stack.end());
  const aten::Writer out = writer(schema.name());
  Values inputs;
  note_handler(op, tensors, false);
  for (const c10::IValue& argument : op.traced) inputs.push_back(import_argument(out, argument));
  dry_run_.review();
  Node& node = add_operator(schema, inputs);
  note_examples(node, op.traced);
  if (takes_strides(schema.name()) && address_elements(node, schema, arguments))
    escape_sizes(Escape::Kind::NativeSize, node.input(0), 1);
  Ints writes = written_arguments(schema);
  if (op.handle.hasTag(at::Tag::inplace_view)) {
    // Only the tensor's own shape changes, so this is a view that takes the tensor's place.
    node.set_op(schema.name().substr(0, schema.name().size() - 1));
    writes.clear();
  }
  std::erase_if(writes, [&](int64_t i) { return arguments[i].isNone(); });
  for (const int64_t i : writes) {
    if (!arguments[i].isTensor()) unsupported("a write to a list of tensors");
    tensors_.before_write(arguments[i].toTensor());
  }
  std::optional<GeneratorWatch> generators;
  if (!schema.name().starts_with("aten::")) {
    generators.emplace(tensors);
    note_devices(node, arguments);
  }
  const std::optional<at::Generator> seeded = seeded_generator(op);
  const at::Tensor undrawn = seeded ? seeded->get_state() : at::Tensor();
  at::Tensor overwritten;
  try {
    overwritten = run_watching_inner_calls(node, tensors, !writes.empty(), [&] {
      const Unwatched plain(tensors);
      dry_run_.run(node, op.handle, op.stack, [&] { op.run(); });
    });
  } catch (...) {
    has_failed_operator_ = true;
    note_handler(op, tensors, true);
    node.erase();  // the model may catch the error and go on
    dry_run_.need_numbers();
    throw;
  }

  if (seeded && !seeded->get_state().equal(undrawn)) return freeze_draw(op, node, tensors);
  if (overwritten.defined()) {
    bind_result(overwritten,
                aten::Writer(node, node.origin).call("aten::clone", {{"self", node.input(0)}}));
  }
  if (generators && generators->has_drawn()) node.attributes.set({aten::kRandom, true});
  const auto results = torch::jit::last(op.stack, schema.returns().size());
  return_free_memory();
  if (is_uninitialised(schema.name())) MemoryWatch::poison(results.front().toTensor());
  bind_results(node, results, arguments);
  if (is_blank(schema.name())) watch_.accept(results.front().toTensor());
  if (writes.empty()) return;
  node.attributes.set({aten::kWrites, writes});
  for (const int64_t i : writes) {
    if (watch_.is_watched(arguments[i].toTensor())) watch_.accept(arguments[i].toTensor());
  }
}

void Recorder::bind_results(Node& node, c10::ArrayRef<c10::IValue> results,
                            c10::ArrayRef<c10::IValue> arguments) {
  mark_quantized(node, results);
  Ints aliases;
  for (const c10::IValue& result : results) {
    const Value output = node.add_output();
    aliases.push_back(aliased_argument(result, arguments));
    if (result.isTensorList()) {
      Node& unpack = writer(node.op()).node(aten::kUnpack, {output});
      for (const at::Tensor& piece : result.toTensorVector())
        bind_result(piece, unpack.add_output());
    } else if (result.isTensor() && result.toTensor().defined()) {
      bind_result(result.toTensor(), output);
    } else if (result.isScalar() && !node.op().starts_with("aten::")) {
      // The operator's custom node has an output for it.
      output.set_type({to_dtype(result.toScalar().type()), {}});
    }
  }
  if (std::ranges::any_of(aliases, [](int64_t index) { return index >= 0; })) {
    node.attributes.set({aten::kAliases, aliases});
  }
}

void Recorder::record_out_variant(const Operator& op, const c10::FunctionSchema& functional) {
  const c10::FunctionSchema& schema = op.schema();
  const Stack arguments(op.stack.end() - std::ssize(schema.arguments()), op.stack.end());
  AtenTensors outs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (schema.arguments()[i].is_out()) collect_tensors(arguments[i], outs);
  }
  const aten::Writer out = writer(schema.name());
  Values inputs;
  for (const c10::Argument& argument : functional.arguments()) {
    const std::optional<int> given = schema.argumentIndexWithName(argument.name());
    c10::IValue value =
        given ? op.traced[*given] : argument.default_value().value_or(c10::IValue());
    if (!given && argument.name() == "dtype") value = outs.front().scalar_type();
    inputs.push_back(import_argument(out, value));
  }
  Values targets;
  std::vector<Ints> sizes;
  for (const at::Tensor& tensor : outs) {
    targets.push_back(tensors_.value_of(tensor));
    sizes.push_back(tensor.sizes().vec());
    tensors_.before_write(tensor);
  }
  op.run_unwatched();

  Node& node = add_operator(functional, inputs);
  for (size_t i = 0; i < functional.returns().size(); ++i) node.add_output();
  for (size_t i = 0; i < outs.size(); ++i) {
    if (outs[i].sizes() != sizes[i]) {
      bind_result(outs[i], out.node(aten::kStoredAs, {node.output(i), targets[i]}).add_output());
      continue;
    }
    const Value copy = out.call("aten::copy_", {{"self", targets[i]}, {"src", node.output(i)}});
    copy.producer()->attributes = {{aten::kWrites, Ints{0}}, {aten::kAliases, Ints{0}}};
    bind_result(outs[i], copy);
  }
}

// set_ gives a tensor other memory. Where that is a storage, as in the methods of storages
// themselves, the graph cannot tell what later reads and writes reach.
void Recorder::record_rebinding(const Operator& op, const AtenTensors& arguments) {
  const at::Tensor& tensor = arguments.front();
  if (op.schema().overload_name() == "source_Tensor" &&
      tensor.dtype() == arguments.back().dtype()) {
    tensors_.set_data(tensor, arguments.back());
    return op.run_unwatched();
  }
  const auto is_traced = [this](const c10::IValue& value) {
    return value.isStorage() && tensors_.knows(value.toStorage());
  };
  if (arguments.size() > 1 ||
      std::ranges::any_of(torch::jit::last(op.stack, op.schema().arguments().size()), is_traced)) {
    note_hidden_write();
  }
  record(op, arguments);
}

// torch.tensor() and torch.from_numpy() announce a tensor that they filled themselves.
void Recorder::record_fresh_constant(const Operator& op) {
  op.run();
  if (const at::Tensor given = op.stack.back().toTensor(); tensors_.is_known(given)) {
    // torch.tensor() has converted its data by now, which made a constant of the model of it.
    if (!tensors_.is_constant(given) || !given.storage().resizable()) return;
    op.stack.back() = given.clone();
  }
  const at::Tensor& tensor = op.stack.back().toTensor();
  const Value literal = trace_.model->constant(from_aten(tensor.clone()));
  bind_result(tensor, writer("aten::lift_fresh").call("aten::clone", {{"self", literal}}));
}

}  // namespace symport
