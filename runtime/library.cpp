// What ONNX Runtime sees: two operators that take and give any number of tensors of any types.
#include <ATen/ops/from_blob.h>

#include "ir/custom_format.h"
#include "ir/error.h"
#include "kernels/custom/operator_call.h"
#include "kernels/vision/operators.h"
#include "runtime/function_call.h"
#include "runtime/ort_abi.h"

namespace symport {
namespace {

constexpr char kRegisteredKey[] = "symport.runtime_registered";

ort::Table api = nullptr;

template <typename Object>
auto owned(Object* object, ort::Function<void(Object*)> release) {
  return std::unique_ptr<Object, void (*)(Object*)>(object, release.in(api));
}

// Gives the error, if there is one.
auto attempt(auto function, auto... arguments) {
  return owned(function.in(api)(arguments...), ort::kReleaseStatus);
}

void call(auto function, auto... arguments) {
  if (const auto error = attempt(function, arguments...))
    throw ExportError(ort::kGetErrorMessage.in(api)(error.get()));
}

// For a function whose last argument takes its result.
template <typename Result>
Result ask(auto function, auto... arguments) {
  Result result{};
  call(function, arguments..., &result);
  return result;
}

template <typename Action>
ort::Status* status_of(Action action) noexcept {
  const auto failure = std::bind_front(ort::kCreateStatus.in(api), ort::kFailure);
  try {
    action();
    return nullptr;
  } catch (const c10::Error& error) {
    return failure(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return failure(error.what());
  } catch (...) {
    return failure("the kernel threw something that is no exception");
  }
}

// ONNX Runtime numbers element types as ONNX does.
at::Tensor view_of(const ort::Value* value) {
  const auto info = owned(ask<ort::TensorInfo*>(ort::kGetTensorTypeAndShape, value),
                          ort::kReleaseTensorTypeAndShapeInfo);
  const auto dtype = static_cast<DType>(ask<int>(ort::kGetTensorElementType, info.get()));
  Ints sizes(ask<size_t>(ort::kGetDimensionsCount, info.get()));
  call(ort::kGetDimensions, info.get(), sizes.data(), sizes.size());
  return at::from_blob(ask<void*>(ort::kGetTensorMutableData, value), sizes,
                       at::TensorOptions(to_scalar_type(dtype)));
}

class KernelAttributes final : public AttributeReader {
 public:
  explicit KernelAttributes(const ort::KernelInfo* info) : info_(info) {}

  // ONNX Runtime reports an empty string as missing.
  std::string text(const std::string& name) const override {
    size_t size = 0;
    if (attempt(ort::kGetAttributeString, info_, name.c_str(), nullptr, &size)) return "";
    std::string text(size, '\0');
    call(ort::kGetAttributeString, info_, name.c_str(), text.data(), &size);
    return text.substr(0, size - 1);
  }
  int64_t integer(const std::string& name) const override {
    return ask<int64_t>(ort::kGetAttributeInt64, info_, name.c_str());
  }
  Ints integers(const std::string& name) const override {
    auto count = ask<size_t>(ort::kGetAttributeArrayInt64, info_, name.c_str(), nullptr);
    Ints values(count);
    call(ort::kGetAttributeArrayInt64, info_, name.c_str(), values.data(), &count);
    return values;
  }
  Reals reals(const std::string& name) const override {
    auto* const allocator = ask<ort::Allocator*>(ort::kGetAllocatorWithDefaultOptions);
    const auto value =
        owned(ask<ort::Value*>(ort::kGetAttributeTensor, info_, name.c_str(), allocator),
              ort::kReleaseValue);
    return from_aten(view_of(value.get())).reals();
  }

  Ints integers_or_none(const std::string& name) const {
    size_t count = 0;
    return attempt(ort::kGetAttributeArrayInt64, info_, name.c_str(), nullptr, &count)
               ? Ints()
               : integers(name);
  }

 private:
  const ort::KernelInfo* info_;
};

struct Kernel {
  std::function<AtenTensors(const AtenTensors& inputs, size_t output_count)> run;

  void compute(ort::Context* context) const {
    AtenTensors inputs(ask<size_t>(ort::kGetInputCount, context));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto* const input = ask<const ort::Value*>(ort::kGetInput, context, i);
      if (!input) fail("input {} is absent", i);
      inputs[i] = view_of(input);
    }
    const AtenTensors results = run(inputs, ask<size_t>(ort::kGetOutputCount, context));
    for (size_t i = 0; i < results.size(); ++i) {
      const at::IntArrayRef sizes = results[i].sizes();
      const auto* const output =
          ask<ort::Value*>(ort::kGetOutput, context, i, sizes.data(), sizes.size());
      if (!output) continue;
      const at::Tensor target = view_of(output);
      if (target.scalar_type() != results[i].scalar_type()) {
        fail("output {} is {}, but the model declares {}", i,
             c10::toString(results[i].scalar_type()), c10::toString(target.scalar_type()));
      }
      target.copy_(results[i]);
    }
  }
};

Kernel operator_kernel(const KernelAttributes& attributes) {
  return {std::bind_front(&OperatorCall::run, OperatorCall(attributes))};
}

Kernel function_kernel(const KernelAttributes& attributes) {
  const Ints written = attributes.integers_or_none(custom_format::kWritten);
  return {std::bind_front(&FunctionCall::run, FunctionCall(attributes, written))};
}

template <auto kAnswer, typename... Arguments>
auto always(Arguments... /*unread*/) {
  return kAnswer;
}

class VariadicOp : public ort::Operator {
 public:
  using Factory = Kernel (*)(const KernelAttributes&);

  VariadicOp(std::string_view op, Factory factory)
      : ort::Operator{}, name_(op.substr(op.rfind(':') + 1)), factory_(factory) {
    version = ort::kVersion;
    name = [](Self self) { return static_cast<const VariadicOp*>(self)->name_.c_str(); };
    provider = [](Self) -> const char* { return nullptr; };  // the CPU
    input_count = output_count = always<size_t{1}, Self>;
    input_type = output_type = always<ort::kAnyType, Self, size_t>;
    input_kind = output_kind = always<ort::kVariadic, Self, size_t>;
    input_memory = always<0, Self, size_t>;
    fewest_inputs = has_one_input_type = has_one_output_type = always<0, Self>;
    fewest_outputs = always<1, Self>;
    first_version = last_version = always<int{custom_format::kVersion}, Self>;
    create = [](Self self, ort::Table, const ort::KernelInfo* info, void** kernel) {
      const Factory make = static_cast<const VariadicOp*>(self)->factory_;
      return status_of([&] { *kernel = new Kernel(make(KernelAttributes(info))); });
    };
    compute = [](void* kernel, ort::Context* context) {
      return status_of([&] { static_cast<const Kernel*>(kernel)->compute(context); });
    };
    destroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }

 private:
  std::string name_;
  Factory factory_;
};

struct Library {
  VariadicOp operator_op{custom_format::kOperatorNode, operator_kernel};
  VariadicOp function_op{custom_format::kFunctionNode, function_kernel};
  ort::Domain* domain = ask<ort::Domain*>(ort::kCreateCustomOpDomain, custom_format::kDomain);

  Library() {
    register_vision_operators();
    call(ort::kCustomOpDomainAdd, domain, &operator_op);
    call(ort::kCustomOpDomainAdd, domain, &function_op);
  }
};

}  // namespace

extern "C" ort::Status* RegisterCustomOps(ort::SessionOptions* options,
                                          const ort::Entrance* runtime) {
  const ort::Table table = runtime->table(ort::kVersion);
  if (!table) {
    const std::string message = fmt::format("symport needs ONNX Runtime 1.{} or later, not {}",
                                            ort::kVersion, runtime->release());
    return ort::kCreateStatus.in(runtime->table(1))(ort::kFailure, message.c_str());
  }
  api = table;
  return status_of([&] {
    // Never freed, since sessions that outlive static destructors still point into it.
    static auto* const library = new Library();
    if (ask<int>(ort::kHasSessionConfigEntry, options, kRegisteredKey)) return;
    call(ort::kAddCustomOpDomain, options, library->domain);
    call(ort::kAddSessionConfigEntry, options, kRegisteredKey, "1");
  });
}

}  // namespace symport
