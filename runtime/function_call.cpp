#include "runtime/function_call.h"

#include <ATen/ops/from_blob.h>

#include <utility>

#include "ir/custom_format.h"
#include "ir/error.h"

namespace symport {
namespace {

// ONNX Runtime makes a session's kernels on the thread that creates the session.
thread_local const SymportFunctionHost* current_host = nullptr;

// Its callbacks return into the host, so no exception may leave them.
struct Answer {
  AtenTensors outputs;
  std::optional<std::string> error;
  SymportReply reply{this, add_output, set_error};

  static void add_output(void* self, const SymportTensor* tensor) {
    try {
      const at::Tensor view =
          at::from_blob(const_cast<void*>(tensor->data), {tensor->sizes, tensor->rank},
                        at::TensorOptions(to_scalar_type(static_cast<DType>(tensor->dtype))));
      static_cast<Answer*>(self)->outputs.push_back(view.clone());
    } catch (const std::exception& error) {
      set_error(self, error.what());
    }
  }

  static void set_error(void* self, const char* message) {
    static_cast<Answer*>(self)->error = message;
  }

  void raise_if_failed() const {
    if (error) throw ExportError(*error);
  }
};

}  // namespace

FunctionCall::FunctionCall(const AttributeReader& attributes, const Ints& written)
    : name_(attributes.text(custom_format::kFunction)), host_(current_host) {
  if (!host_) {
    fail(
        "the model calls the Python function {}; open it with symport.session(path, "
        "functions=[...]), or register the kernel with TORCH_LIBRARY and export again",
        name_);
  }
  Answer answer;
  prepared_ = host_->prepare(name_.c_str(), attributes.text(custom_format::kArguments).c_str(),
                             written.data(), written.size(), &answer.reply);
  answer.raise_if_failed();
}

AtenTensors FunctionCall::run(const AtenTensors& inputs, size_t output_count) const {
  std::vector<SymportTensor> views;
  for (const at::Tensor& input : inputs) {
    views.push_back({static_cast<int64_t>(to_dtype(input.scalar_type())), input.sizes().size(),
                     input.sizes().data(), input.const_data_ptr()});
  }
  Answer answer;
  host_->run(prepared_, views.data(), views.size(), &answer.reply);
  answer.raise_if_failed();
  if (answer.outputs.size() != output_count) {
    fail("{} gave {} tensors, but its node has {} outputs", name_, answer.outputs.size(),
         output_count);
  }
  return std::move(answer.outputs);
}

}  // namespace symport

const SymportFunctionHost* SymportSetFunctionHost(const SymportFunctionHost* host) {
  return std::exchange(symport::current_host, host);
}
