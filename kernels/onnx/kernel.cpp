#include "kernels/onnx/kernel.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "kernels/catalog.h"
#include "kernels/interpreter.h"

namespace symport::reference {
namespace {

bool includes(SameType inputs, size_t index) {
  constexpr size_t kLastBit = 31;
  return (static_cast<uint32_t>(inputs) >> std::min(index, kLastBit) & 1U) != 0;
}

void check_types(const Data& inputs, SameType same) {
  const at::Tensor* first = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const at::Tensor& input = inputs[i].tensor;
    if (!input.defined() || !includes(same, i)) continue;
    if (!first) first = &input;
    if (first->scalar_type() != input.scalar_type()) {
      fail("its inputs are {} and {}, and must have one element type", to_string(type_of(*first)),
           to_string(type_of(input)));
    }
  }
}

bool is_wide_unsigned(const at::Tensor& x) {
  return x.defined() && c10::isBarebonesUnsignedType(x.scalar_type());
}

// ATen can store uint16, uint32 and uint64 but hardly compute with them, so kernels get int64.
void widen_unsigned(const Node& node, Data& inputs) {
  if (node.op().starts_with("Cast") || node.op().ends_with("uantizeLinear")) return;
  const bool ignores_sign = node.op().starts_with("Bit") || node.is("Add") || node.is("Sub") ||
                            node.is("Mul") || node.is("Concat") || node.is("Squeeze") ||
                            node.is("Unsqueeze");
  for (Datum& input : inputs) {
    if (!is_wide_unsigned(input.tensor)) continue;
    input.tensor = input.tensor.to(at::kLong);
    if (!ignores_sign && input.tensor.lt(0).any().item<bool>()) {
      fail("the reference kernel takes no uint64 above the range of int64");
    }
  }
}

void narrow_unsigned(const Node& node, Data& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    at::Tensor& output = outputs[i].tensor;
    const DType declared = node.output(i).dtype();
    if (output.defined() && output.scalar_type() == at::kLong && is_unsigned(declared)) {
      output = output.to(to_scalar_type(declared));
    }
  }
}

Data run_checked(const Node& node, Data inputs) {
  const auto found = standard_kernels().find(node.op());
  if (found == standard_kernels().end()) fail("it has no reference kernel");
  check_types(inputs, found->second.same_type);
  const bool has_unsigned = std::ranges::any_of(inputs, is_wide_unsigned, &Datum::tensor);
  if (has_unsigned) widen_unsigned(node, inputs);

  Data outputs = found->second.run(Arguments(node, inputs)).data;
  if (outputs.size() < node.outputs().size()) {
    fail("it gives {} outputs, not {}", outputs.size(), node.outputs().size());
  }
  outputs.resize(node.outputs().size());
  if (has_unsigned) narrow_unsigned(node, outputs);
  return outputs;
}

}  // namespace

const Kernels& standard_kernels() {
  static const Kernels kernels = [] {
    Kernels all;
    for (const auto add :
         {add_elementwise, add_reductions, add_layout, add_sequences, add_indexing, add_windows,
          add_sampling, add_detection, add_normalization, add_products, add_attention, add_fourier,
          add_recurrent, add_conversions, add_creation}) {
      add(all);
    }
    return all;
  }();
  return kernels;
}

bool has_kernel(const std::string& op) { return standard_kernels().contains(op); }

Data run_kernel(const Node& node, Data inputs) {
  const at::NoGradGuard no_gradients;
  // The graph says which type each operator computes in, whatever the caller has switched on.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  try {
    return run_checked(node, std::move(inputs));
  } catch (const c10::Error& error) {
    throw KernelError(node, error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw KernelError(node, error.what());
  }
}

Results::Results(at::Tensor tensor) : Results(Datum{std::move(tensor)}) {}

Results::Results(Datum datum) { data.push_back(std::move(datum)); }

Results::Results(const AtenTensors& tensors) {
  for (const at::Tensor& tensor : tensors) data.push_back({tensor});
}

const Datum& Arguments::datum(size_t index) const {
  if (!has(index)) fail("input {} is missing", index);
  return inputs_[index];
}

const at::Tensor& Arguments::operator[](size_t index) const {
  if (datum(index).sequence) fail("input {} must be a tensor", index);
  return inputs_[index].tensor;
}

const AtenTensors& Arguments::sequence(size_t index) const {
  if (!datum(index).sequence) fail("input {} must be a sequence", index);
  return *inputs_[index].sequence;
}

Ints Arguments::integers(size_t index) const {
  if ((*this)[index].is_floating_point()) fail("input {} must hold integers", index);
  const at::Tensor dense = (*this)[index].to(at::kLong).contiguous();
  return {dense.const_data_ptr<int64_t>(), dense.const_data_ptr<int64_t>() + dense.numel()};
}

Reals Arguments::reals(size_t index) const {
  const at::Tensor dense = (*this)[index].to(at::kDouble).contiguous();
  return {dense.const_data_ptr<double>(), dense.const_data_ptr<double>() + dense.numel()};
}

int64_t Arguments::integer(size_t index) const {
  const Ints values = integers(index);
  if (values.size() != 1) fail("input {} must have one element, not {}", index, values.size());
  return values.front();
}

AtenTensors Arguments::all() const {
  AtenTensors tensors;
  for (size_t i = 0; i < count(); ++i) tensors.push_back((*this)[i]);
  return tensors;
}

double Arguments::real(std::string_view name, double fallback) const {
  return static_cast<float>(attributes.real(name, fallback));
}

bool Arguments::flag(std::string_view name, bool fallback) const {
  return attributes.integer(name, fallback) != 0;
}

int64_t Arguments::axis(int64_t fallback) const {
  return normalize_axis(attributes.integer("axis", fallback), (*this)[0].dim());
}

at::ScalarType Arguments::element_type(std::string_view name, at::ScalarType fallback) const {
  return attributes.has(name) ? to_scalar_type(attributes.dtype(name)) : fallback;
}

at::Tensor at_least_float(const at::Tensor& x) {
  return x.defined() && c10::isReducedFloatingType(x.scalar_type()) ? x.to(at::kFloat) : x;
}

at::Tensor index_tensor(const Ints& values) { return at::tensor(values, at::kLong); }

at::Tensor along_axis(const at::Tensor& vector, int64_t axis, int64_t rank) {
  Ints sizes(rank, 1);
  sizes.at(axis) = vector.numel();
  return vector.reshape(sizes);
}

at::Tensor concatenate(const AtenTensors& parts, int64_t axis) {
  for (In part : parts) {
    if (part.dim() != parts[0].dim()) fail("its inputs differ in rank");
  }
  return at::cat(parts, axis);
}

at::Tensor checked_indices(const at::Tensor& indices, int64_t size) {
  if (indices.scalar_type() != at::kLong && indices.scalar_type() != at::kInt) {
    fail("indices must be int32 or int64, not {}", to_string(type_of(indices)));
  }
  at::Tensor wide = indices.to(at::kLong);
  if (wide.numel() == 0) return wide;
  const auto least = wide.min().item<int64_t>();
  const auto greatest = wide.max().item<int64_t>();
  if (least < -size || greatest >= size) {
    fail("index {} is out of range for an axis of size {}", least < -size ? least : greatest, size);
  }
  return least < 0 ? wide.remainder(size) : wide;
}

at::Scalar lowest(at::ScalarType type) {
  if (c10::isFloatingType(type)) return -INFINITY;
  if (type == at::kBool || type == at::kByte) return 0;
  return INT64_MIN >> (64 - 8 * c10::elementSize(type));
}

}  // namespace symport::reference
