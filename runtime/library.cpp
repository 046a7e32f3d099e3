// What ONNX Runtime sees: two operators that take and give any number of tensors of any types.
#define ORT_API_MANUAL_INIT
#include <ATen/ops/from_blob.h>
#include <onnxruntime_cxx_api.h>

#include "ir/custom_format.h"
#include "ir/error.h"
#include "kernels/custom/operator_call.h"
#include "kernels/vision/operators.h"
#include "runtime/function_call.h"

namespace symport {
namespace {

constexpr char kRegisteredKey[] = "symport.runtime_registered";

template <typename Action>
OrtStatus* status_of(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const c10::Error& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what_without_backtrace());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, "the kernel threw something that is no exception");
  }
}

// ONNX Runtime numbers element types as ONNX does.
at::Tensor view_of(const Ort::TensorTypeAndShapeInfo& info, const void* data) {
  const at::ScalarType type = to_scalar_type(static_cast<DType>(info.GetElementType()));
  return at::from_blob(const_cast<void*>(data), info.GetShape(), at::TensorOptions(type));
}

class KernelAttributes final : public AttributeReader {
 public:
  explicit KernelAttributes(const OrtKernelInfo* info) : info_(info) {}

  // ONNX Runtime reports an empty string as missing.
  std::string text(const std::string& name) const override {
    size_t size = 0;
    const Ort::Status status(
        Ort::GetApi().KernelInfoGetAttribute_string(info_, name.c_str(), nullptr, &size));
    return status.IsOK() ? info_.GetAttribute<std::string>(name.c_str()) : "";
  }
  int64_t integer(const std::string& name) const override {
    return info_.GetAttribute<int64_t>(name.c_str());
  }
  Ints integers(const std::string& name) const override {
    return info_.GetAttributes<int64_t>(name.c_str());
  }
  Reals reals(const std::string& name) const override {
    const Ort::Value value =
        info_.GetTensorAttribute(name.c_str(), Ort::AllocatorWithDefaultOptions());
    return from_aten(view_of(value.GetTensorTypeAndShapeInfo(), value.GetTensorRawData())).reals();
  }

  Ints integers_or_none(const std::string& name) const {
    size_t count = 0;
    const Ort::Status status(
        Ort::GetApi().KernelInfoGetAttributeArray_int64(info_, name.c_str(), nullptr, &count));
    return status.IsOK() ? integers(name) : Ints();
  }

 private:
  Ort::ConstKernelInfo info_;
};

struct Kernel {
  std::function<AtenTensors(const AtenTensors& inputs, size_t output_count)> run;

  void compute(const Ort::KernelContext& context) const {
    AtenTensors inputs;
    for (size_t i = 0; i < context.GetInputCount(); ++i) {
      const Ort::ConstValue input = context.GetInput(i);
      if (!input) fail("input {} is absent", i);
      inputs.push_back(view_of(input.GetTensorTypeAndShapeInfo(), input.GetTensorRawData()));
    }
    const AtenTensors results = run(inputs, context.GetOutputCount());
    for (size_t i = 0; i < results.size(); ++i) {
      Ort::UnownedValue output = context.GetOutput(i, results[i].sizes().vec());
      if (!output) continue;
      const at::Tensor target =
          view_of(output.GetTensorTypeAndShapeInfo(), output.GetTensorMutableRawData());
      if (target.scalar_type() != results[i].scalar_type()) {
        fail("output {} is {}, but the model declares {}", i,
             c10::toString(results[i].scalar_type()), c10::toString(target.scalar_type()));
      }
      target.copy_(results[i]);
    }
  }

  OrtStatus* ComputeV2(OrtKernelContext* context) const {
    return status_of([&] { compute(Ort::KernelContext(context)); });
  }
};

Kernel operator_kernel(const KernelAttributes& attributes) {
  return {std::bind_front(&OperatorCall::run, OperatorCall(attributes))};
}

Kernel function_kernel(const KernelAttributes& attributes) {
  const Ints written = attributes.integers_or_none(custom_format::kWritten);
  return {std::bind_front(&FunctionCall::run, FunctionCall(attributes, written))};
}

// Its members have the names that Ort::CustomOpBase asks for.
class VariadicOp : public Ort::CustomOpBase<VariadicOp, Kernel, true> {
 public:
  using Factory = Kernel (*)(const KernelAttributes&);

  VariadicOp(std::string_view op, Factory factory)
      : name_(op.substr(op.rfind(':') + 1)), factory_(factory) {
    start_ver_ = end_ver_ = custom_format::kVersion;
  }

  OrtStatus* CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info, void** kernel) const {
    return status_of([&] { *kernel = new Kernel(factory_(KernelAttributes(info))); });
  }

  const char* GetName() const { return name_.c_str(); }
  static size_t GetInputTypeCount() { return 1; }
  static size_t GetOutputTypeCount() { return 1; }
  static auto GetInputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  static auto GetOutputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  static auto GetInputCharacteristic(size_t /*index*/) { return INPUT_OUTPUT_VARIADIC; }
  static auto GetOutputCharacteristic(size_t /*index*/) { return INPUT_OUTPUT_VARIADIC; }
  static int GetVariadicInputMinArity() { return 0; }
  static bool GetVariadicInputHomogeneity() { return false; }
  static bool GetVariadicOutputHomogeneity() { return false; }

 private:
  std::string name_;
  Factory factory_;
};

struct Library {
  VariadicOp operator_op{custom_format::kOperatorNode, operator_kernel};
  VariadicOp function_op{custom_format::kFunctionNode, function_kernel};
  Ort::CustomOpDomain domain{custom_format::kDomain};

  Library() {
    register_vision_operators();
    domain.Add(&operator_op);
    domain.Add(&function_op);
  }
};

}  // namespace
}  // namespace symport

extern "C" OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                     const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api) {
    const std::string message = fmt::format("symport needs ONNX Runtime 1.{} or later, not {}",
                                            ORT_API_VERSION, base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  return symport::status_of([&] {
    // Never freed, since sessions that outlive static destructors still point into it.
    static auto* const library = new symport::Library();
    Ort::UnownedSessionOptions settings(options);
    if (settings.HasConfigEntry(symport::kRegisteredKey)) return;
    settings.Add(library->domain);
    settings.AddConfigEntry(symport::kRegisteredKey, "1");
  });
}
