#include "exporter/torch/dry_run.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "exporter/trace/ancestors.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

constexpr double kLeastWork = 1 << 24;  // the data's elements times the weight's

// The argument whose first axis is that of the result. The weight follows it.
std::optional<size_t> data_argument(const std::string& op) {
  if (op == "aten::addmm") return 1;
  const bool is_layer =
      op == "aten::linear" || op == "aten::conv1d" || op == "aten::conv2d" || op == "aten::conv3d";
  return is_layer ? std::optional<size_t>(0) : std::nullopt;
}

// Whatever the numbers are, these give tensors of the same sizes, or sizes.
const std::unordered_set<std::string>& blind_operators() {
  static const auto all = [] {
    std::unordered_set<std::string> names{aten::kList, aten::kUnpack};
    for (const char* name : {"adaptive_avg_pool2d",
                             "addmm",
                             "alias",
                             "avg_pool2d",
                             "batch_norm",
                             "bmm",
                             "cat",
                             "chunk",
                             "clone",
                             "constant_pad_nd",
                             "contiguous",
                             "conv1d",
                             "conv2d",
                             "conv3d",
                             "conv_transpose2d",
                             "conv_transpose3d",
                             "copy_",
                             "detach",
                             "dropout",
                             "dropout_",
                             "einsum",
                             "embedding",
                             "expand",
                             "expand_as",
                             "fill_",
                             "flatten",
                             "group_norm",
                             "hardswish",
                             "hardswish_",
                             "instance_norm",
                             "layer_norm",
                             "linalg_vector_norm",
                             "linear",
                             "log_softmax",
                             "masked_fill",
                             "masked_fill_",
                             "matmul",
                             "max_pool2d",
                             "mean",
                             "new_ones",
                             "new_zeros",
                             "numel",
                             "ones_like",
                             "pad",
                             "permute",
                             "repeat",
                             "reshape",
                             "rms_norm",
                             "roll",
                             "scaled_dot_product_attention",
                             "select",
                             "size",
                             "slice",
                             "softmax",
                             "split",
                             "split_with_sizes",
                             "squeeze",
                             "stack",
                             "sum",
                             "t",
                             "to",
                             "transpose",
                             "type_as",
                             "unbind",
                             "unflatten",
                             "unsqueeze",
                             "upsample_bilinear2d",
                             "upsample_nearest2d",
                             "view",
                             "view_as",
                             "zeros_like"})
      names.insert(std::string("aten::") + name);
    return names;
  }();
  return all;
}

bool holds_tensor(Value value, DType dtype = DType::Undefined) {
  if (const Node* list = value.producer(aten::kList))
    return std::ranges::any_of(list->inputs(), [&](Value x) { return holds_tensor(x, dtype); });
  return value.type().has_shape && (dtype == DType::Undefined || value.dtype() == dtype);
}

bool is_plain(const c10::IValue& value) {
  if (!value.isTensor() || !value.toTensor().defined()) return true;
  const at::Tensor& x = value.toTensor();
  return x.is_cpu() && x.is_floating_point() && x.layout() == at::kStrided && !x.is_nested() &&
         !x.unsafeGetTensorImpl()->is_python_dispatch() && x.is_contiguous() &&
         x.suggest_memory_format() == at::MemoryFormat::Contiguous &&
         !(x.requires_grad() && at::GradMode::is_enabled());
}

}  // namespace

bool DryRun::may_skip(const Node& node, c10::ArrayRef<c10::IValue> arguments, size_t data) const {
  // What follows no input, or comes after a value has left for Python, may go into a cache.
  if (!from_inputs_.contains(node.input(data)) ||
      !std::ranges::all_of(trace_.escapes, &Escape::is_branch) ||
      !std::ranges::all_of(arguments, is_plain))
    return false;
  const at::Tensor& input = arguments[data].toTensor();
  const at::Tensor& weight = arguments[data + 1].toTensor();
  const bool has_batch = node.is("aten::addmm")    ? arguments[0].toTensor().dim() <= 1
                         : node.is("aten::linear") ? input.dim() >= 2
                                                   : input.dim() == weight.dim();
  return has_batch &&
         static_cast<double>(input.numel()) * static_cast<double>(weight.numel()) >= kLeastWork;
}

void DryRun::run(const Node& node, const c10::OperatorHandle& op, std::vector<c10::IValue>& stack,
                 const std::function<void()>& run) {
  if (op.hasTag(at::Tag::pointwise)) pointwise_.insert(node.op());
  if (has_skipped_steps_ && op.hasTag(at::Tag::dynamic_output_shape)) need_steps();
  const std::optional<size_t> data =
      allowed_ == Shortcuts::StepsAndProducts ? data_argument(node.op()) : std::nullopt;
  const size_t count = op.schema().arguments().size();
  if (!data || !may_skip(node, torch::jit::last(stack, count), *data)) return run();
  // On no rows, PyTorch itself checks the arguments and gives the other sizes and the type.
  c10::IValue& input = stack[stack.size() - count + *data];
  const int64_t rows = input.toTensor().size(0);
  Ints sizes = input.toTensor().sizes().vec();
  sizes.front() = 0;
  input = input.toTensor().new_empty(sizes);
  has_skipped_products_ = true;
  run();
  sizes = stack.back().toTensor().sizes().vec();
  sizes.front() = rows;
  stack.back() = stack.back().toTensor().new_zeros(sizes);
}

bool DryRun::hides_numbers(const Node& node) const {
  const auto takes = [&](DType dtype) {
    return std::ranges::any_of(node.inputs(), [&](Value x) { return holds_tensor(x, dtype); });
  };
  if (node.is("aten::index")) return !takes(DType::Bool) && !takes(DType::UInt8);
  return blind_operators().contains(node.op()) || !takes(DType::Undefined) ||
         (pointwise_.contains(node.op()) && node.outputs().size() == 1 &&
          holds_tensor(node.output()));
}

void DryRun::review() {
  if (trace_.fewer_shortcuts) start_again(*trace_.fewer_shortcuts);
  if (allowed_ != Shortcuts::StepsAndProducts) return;
  const Graph& graph = trace_.model->graph();
  if (!reviewed_) from_inputs_.insert(graph.inputs().begin(), graph.inputs().end());
  for (const Node* node = reviewed_ ? reviewed_->next() : graph.first(); node;
       node = node->next()) {
    reviewed_ = node;
    if (has_skipped_products_ && !hides_numbers(*node)) need_products();
    if (std::ranges::any_of(read_for_elements(*node),
                            [&](Value x) { return from_inputs_.contains(x); }))
      from_inputs_.insert(node->outputs().begin(), node->outputs().end());
  }
}

void DryRun::need_products() {
  allowed_ = std::min(allowed_, Shortcuts::Steps);
  if (has_skipped_products_) start_again(Shortcuts::Steps);
}

void DryRun::need_steps() {
  if (has_skipped_steps_) start_again(Shortcuts::None);
}

void DryRun::need_numbers() {
  need_steps();
  need_products();
}

void DryRun::start_again(Shortcuts fewer) {
  trace_.fewer_shortcuts = fewer;
  throw std::runtime_error("the trace is made again, with the numbers");
}

}  // namespace symport
