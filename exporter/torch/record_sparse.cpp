// Sparse tensors. A trace has only the dense operators on their entries. The program gets PyTorch's
// own sparse result, of which just the layout, the type and the identity count.
#include <ATen/ATen.h>

#include <algorithm>

#include "exporter/torch/recorder.h"
#include "exporter/torch/sparse/index_check.h"
#include "exporter/torch/sparse/operators.h"

namespace symport {

using sparse::Entries;
using sparse::Fidelity;
using sparse::is_sparse;
using sparse::Order;

struct Recorder::SparseTensors {
  // By the value that gives the tensor its sizes, which copies of its header have too.
  std::unordered_map<Value, Entries> computed;
  std::unordered_map<const c10::TensorImpl*, std::pair<at::Tensor, Entries>> stored;
};

namespace {

at::Tensor plain_indices(const at::Tensor& x) { return sparse::entries_of(x).indices; }

bool shares_values(const at::Tensor& result, const AtenTensors& arguments) {
  return std::ranges::any_of(arguments, [&](const at::Tensor& x) {
    return storage_of(is_sparse(x) ? sparse::stored_values(x) : x) ==
           storage_of(sparse::stored_values(result));
  });
}

// PyTorch also takes a tensor for coalesced because it happens to have fewer than two entries.
void reconcile(const at::Tensor& theirs, Entries& ours) {
  if (theirs.is_sparse() && theirs.is_coalesced()) {
    if (ours.order != Order::ByRows) {
      theirs._coalesced_(false);
    } else if (ours.fidelity == Fidelity::Pattern) {
      ours.fidelity = Fidelity::Entries;
    }
  }
  if (ours.fidelity == Fidelity::Entries && !ours.indices.equal(plain_indices(theirs)))
    ours.fidelity = Fidelity::Elements;
}

}  // namespace

Recorder::SparseTensors& Recorder::sparse_tensors() {
  if (!sparse_) sparse_ = std::make_shared<SparseTensors>();
  return *sparse_;
}

Entries* Recorder::find_entries(const at::Tensor& tensor) {
  auto& [computed, stored] = sparse_tensors();
  if (const TensorTable::Handle* handle = tensors_.find(*tensor.unsafeGetTensorImpl())) {
    const auto found = computed.find(handle->value);
    return found == computed.end() ? nullptr : &found->second;
  }
  if (!stored.contains(tensor.unsafeGetTensorImpl())) {
    const Quiet quiet;
    const at::NoGradGuard no_gradients;
    const Entries entries = sparse::entries_of(tensor);
    for (const NamedTensor& weight : program_.weights()) {
      if (!weight.tensor.is_same(tensor) || weight.name.empty()) continue;
      tensors_.add_weight({weight.name + ".indices", entries.indices});
      tensors_.add_weight({weight.name + ".values", entries.values});
    }
    stored.try_emplace(tensor.unsafeGetTensorImpl(), tensor, entries);
  }
  return &stored.at(tensor.unsafeGetTensorImpl()).second;
}

void Recorder::bind_entries(const at::Tensor& tensor, Entries entries) {
  // The last axis keeps it empty.
  sparse::Sizes sizes = entries.sizes;
  sizes.emplace_back(0);
  const at::Tensor outline = at::zeros_symint(sizes);
  const Quiet quiet;
  reconcile(tensor, entries);
  const Value value = tensors_.value_of(outline);
  tensors_.name(tensor, value);
  sparse_tensors().computed.insert_or_assign(value, std::move(entries));
}

bool Recorder::sparse_follows_data(const at::Tensor& tensor) {
  const Entries* entries = find_entries(tensor);
  return !entries || follows_data(entries->indices) || follows_data(entries->values);
}

bool Recorder::record_sparse(Operator& op) {
  const c10::FunctionSchema& schema = op.schema();
  const AtenTensors arguments = tensors_in(op.arguments());
  if (std::ranges::none_of(arguments, is_sparse) && !sparse::is_constructor(schema, op.arguments()))
    return false;
  // An input, or what an operator made that has no rule here.
  const auto is_opaque = [&](const at::Tensor& x) { return is_sparse(x) && !find_entries(x); };
  if (!schema.name().starts_with("aten::") ||
      op.keys.has(c10::DispatchKey::FuncTorchDynamicLayerBackMode) ||
      std::ranges::any_of(arguments, is_opaque))
    return false;
  locate();
  if (schema.name() == "aten::_nnz") {
    op.stack.back() = op.stack.back().toTensor().is_sparse()
                          ? op.stack.back().toTensor()._values().size(0)
                          : op.stack.back().toTensor().values().size(0);
    return true;
  }
  if (schema.returns().empty() || schema.returns()[0].type()->kind() != c10::TypeKind::TensorType)
    return false;

  const Stack given = op.arguments().vec();
  take_numbers(op);
  sparse::Call call{op.handle, given, op.traced, [this](auto& x) { return *find_entries(x); }};
  const auto run_theirs = [&] {
    const Quiet quiet;
    const at::NoGradGuard no_gradients;
    const sparse::IndexCheck check(schema, op.arguments());
    op.run_unwatched();
  };
  const auto give = [&](const Stack& results) {
    torch::jit::drop(op.stack, given.size());
    op.stack.insert(op.stack.end(), results.begin(), results.end());
  };

  const Ints writes = written_arguments(schema);
  const auto writes_sparse = [&](int64_t i) {
    return std::ranges::any_of(tensors_in(given[i]), is_sparse);
  };
  if (std::ranges::any_of(writes, writes_sparse)) {
    const at::Tensor& target = arguments.front();
    const bool is_flag = schema.name() == "aten::_coalesced_";
    if (is_flag && target.is_coalesced() == given[1].toBool()) return give({target}), true;
    if (writes != Ints{0} || !tensors_.is_known(target))
      unsupported("it writes to a sparse tensor of the model, or through out=");
    const at::Tensor before = find_entries(target)->values;
    Entries after = sparse::compute_in_place(call);
    // PyTorch's tensor may share the values that the trace has, so its kernel must not write there.
    if (is_flag) {
      run_theirs();
    } else if (after.values.is_same(before)) {
      give({target});
    } else {
      const Quiet quiet;
      const Unwatched plain({target});
      target.set_data(target.clone());
      run_theirs();
    }
    bind_entries(target, std::move(after));
    return true;
  }
  if (!writes.empty() || schema.returns().size() > 1) {
    const Stack results = sparse::call_on_dense(call);
    give(results);
    return true;
  }

  run_theirs();
  call.like = op.stack.back().toTensor();
  if (std::ranges::any_of(arguments, [&](const at::Tensor& x) { return x.is_same(call.like); }))
    return true;
  std::variant<at::Tensor, Entries> result = sparse::compute(call);
  if (const at::Tensor* dense = std::get_if<at::Tensor>(&result)) {
    op.stack.back() = *dense;
    return true;
  }
  Entries& entries = std::get<Entries>(result);
  const auto is_view = [&] {
    const Quiet quiet;
    return shares_values(call.like, arguments);
  };
  if (!is_view()) {
    entries.indices = entries.indices.clone();
    entries.values = entries.values.clone();
  }
  bind_entries(call.like, std::move(entries));
  return true;
}

}  // namespace symport
