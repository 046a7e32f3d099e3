#include "exporter/torch/sparse/index_check.h"

#include <ATen/ATen.h>

#include "exporter/torch/recorder.h"

namespace symport::sparse {
namespace {

bool takes_indices(std::string_view op) {
  return op.starts_with("aten::sparse_") && op.ends_with("_tensor");
}

bool leaves(const at::Tensor& indices, int64_t size) {
  return indices.lt(0).logical_or(indices.ge(size)).any().item<bool>();
}

bool has_stray_index(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  if (!takes_indices(schema.name()) || !arguments.front().isTensor()) return false;
  const c10::impl::ForceDispatchKeyGuard unrecorded(c10::default_included_set,
                                                    c10::default_excluded_set);
  const std::optional<int> place = schema.argumentIndexWithName("size");
  const bool has_sizes = place && arguments[*place].isIntList();
  const Ints sizes = has_sizes ? arguments[*place].toIntVector() : Ints();
  const at::Tensor& first = arguments[0].toTensor();
  if (first.is_meta()) return false;
  if (schema.name() == "aten::sparse_coo_tensor") {
    for (int64_t axis = 0; first.dim() == 2 && axis < first.size(0); ++axis) {
      if (leaves(first[axis], axis < std::ssize(sizes) ? sizes[axis] : INT64_MAX)) return true;
    }
    return false;
  }
  const at::Tensor& others = arguments[1].toTensor();
  const at::Tensor& values = arguments[2].toTensor();
  if (first.dim() != 1 || others.dim() != 1 || values.dim() != 1) return false;
  const int64_t count = others.size(0);
  if (first.numel() == 0 || values.size(0) != count || first[0].item<int64_t>() != 0 ||
      first[-1].item<int64_t>() != count || leaves(first.diff(), count + 1))
    return true;
  const c10::IValue& layout = arguments[*schema.argumentIndexWithName("layout")];
  const bool by_columns = schema.name() == "aten::sparse_csc_tensor" ||
                          (!layout.isNone() && layout.toLayout() == at::kSparseCsc);
  return sizes.size() == 2 &&
         (first.size(0) != sizes[by_columns] + 1 || leaves(others, sizes[!by_columns]));
}

}  // namespace

IndexCheck::IndexCheck(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments)
    : is_on_(has_stray_index(schema, arguments)) {
  if (!is_on_) return;
  before_ = at::globalContext().checkSparseTensorInvariants();
  at::globalContext().setCheckSparseTensorInvariants(true);
}

IndexCheck::~IndexCheck() {
  if (is_on_) at::globalContext().setCheckSparseTensorInvariants(before_);
}

// A callback cannot raise by itself.
at::CallbackHandle check_indices() {
  const auto before = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (!takes_indices(call.name()) || Recorder::is_recording()) return nullptr;
    const std::optional<c10::OperatorName> name = call.operator_name();
    const auto op = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
    return op ? std::make_unique<IndexCheck>(op->schema(), call.inputs()) : nullptr;
  };
  return at::addThreadLocalCallback(
      at::RecordFunctionCallback(before).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
}

}  // namespace symport::sparse
