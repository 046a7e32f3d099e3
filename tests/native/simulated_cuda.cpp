// A CUDA device for a PyTorch that was built without one. ATen then takes its CUDA routes, and the
// kernels at their ends run on host memory, behind pointers that lead nowhere. Load this before
// PyTorch first looks for a GPU; tests/python/device/simulated_cuda.py does, and has the rest.
#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/SDPBackend.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/RNN.h>
#include <ATen/native/transformers/attention.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <cstring>
#include <mutex>
#include <regex>
#include <set>
#include <unordered_map>

namespace {

const at::Device kDevice(at::kCUDA, 0);

// After a failed assertion in a kernel, a process has no more use of its GPU.
bool has_asserted = false;

// The host memory behind each allocation. An address on the device is one that no process can have.
class Memory {
 public:
  c10::DataPtr pointer_for(const c10::Storage& host) {
    const std::scoped_lock lock(mutex_);
    hosts_.emplace(next_ += kLargest, host);
    void* address = reinterpret_cast<void*>(next_);
    return {address, address, &release, kDevice};
  }

  c10::Storage host_of(const void* pointer) {
    const std::scoped_lock lock(mutex_);
    return hosts_.at(reinterpret_cast<uintptr_t>(pointer) / kLargest * kLargest);
  }

  template <typename T>
  T* reach(const void* pointer) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(pointer) % kLargest;
    return static_cast<T*>(host_of(pointer).mutable_data()) + offset / sizeof(T);
  }

 private:
  static constexpr uintptr_t kLargest = uintptr_t{1} << 32;
  static void release(void* pointer);

  std::mutex mutex_;
  std::unordered_map<uintptr_t, c10::Storage> hosts_;
  uintptr_t next_ = uintptr_t{1} << 60;
};

Memory& memory = *new Memory;  // tensors may outlive this library's variables

void Memory::release(void* pointer) {
  const std::scoped_lock lock(memory.mutex_);
  memory.hosts_.erase(reinterpret_cast<uintptr_t>(pointer));
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    return memory.pointer_for(c10::Storage({}, bytes, c10::GetCPUAllocator(), true));
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(memory.reach<char>(to), memory.reach<char>(from), bytes);
  }
} allocator;

const at::Generator& device_generator() {
  static const at::Generator generator = at::detail::createCPUGenerator();
  return generator;
}

void swap_generators() {
  at::Generator host = at::detail::getDefaultCPUGenerator();
  at::Generator device = device_generator();
  const at::Tensor state = host.get_state();
  host.set_state(device.get_state());
  device.set_state(state);
}

void point(const at::Tensor& tensor, c10::Storage storage, const at::Tensor& like) {
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const bool may_change = impl.allow_tensor_metadata_change();
  impl.set_allow_tensor_metadata_change(true);
  impl.set_storage_keep_dtype(std::move(storage));
  impl.set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  impl.set_allow_tensor_metadata_change(may_change);
}

at::Tensor tensor_on(const c10::Storage& storage, c10::DispatchKey key, const at::Tensor& like) {
  const at::Tensor made =
      at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storage), key, like.dtype());
  point(made, storage, like);
  made._set_conj(like.is_conj());
  made._set_neg(like.is_neg());
  return made;
}

// One call: its arguments as the host sees them, and its results as the device does.
class Launch {
 public:
  explicit Launch(const c10::FunctionSchema& schema) : schema_(schema) {}

  c10::IValue to_host(const c10::IValue& value) {
    if (value.isList()) return each(value, &Launch::to_host);
    if (value.isDevice()) return at::Device(at::kCPU);
    if (value.isStorage()) return host_storage(value.toStorage());
    if (!value.isTensor() || !value.toTensor().defined()) return value;
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.is_cuda()) {
      static const std::set<std::string> mixing{"aten::copy_", "aten::index",
                                                "aten::_index_put_impl_", "aten::_ctc_loss"};
      TORCH_CHECK(tensor.dim() == 0 || mixing.contains(schema_.name()), schema_.name(),
                  " expected all tensors to be on the same device");
      return value;
    }
    const at::Tensor host =
        tensor_on(host_storage(tensor.storage()), c10::DispatchKey::CPU, tensor);
    return twins_.emplace_back(host, tensor).first;
  }

  // A kernel may resize its arguments, or give them other memory.
  void follow_arguments() {
    for (const auto& [host, device] : storages_) {
      if (device.nbytes() == host.nbytes()) continue;
      device.set_data_ptr_noswap(memory.pointer_for(host));
      device.set_nbytes(host.nbytes());
    }
    if (!schema_.is_mutable()) return;
    for (const auto& [host, device] : twins_) point(device, device_storage(host.storage()), host);
  }

  c10::IValue to_device(const c10::IValue& value) {
    if (value.isList()) return each(value, &Launch::to_device);
    if (!value.isTensor() || !value.toTensor().defined()) return value;
    const at::Tensor& tensor = value.toTensor();
    for (const auto& [host, device] : twins_) {
      if (host.is_same(tensor)) return device;
    }
    if (schema_.name() == "aten::copy_") return value;
    const at::Tensor host =
        tensor._is_zerotensor() ? at::zeros(tensor.sizes(), tensor.options()) : tensor;
    return tensor_on(device_storage(host.storage()), c10::DispatchKey::CUDA, host);
  }

 private:
  c10::IValue each(const c10::IValue& list, c10::IValue (Launch::*convert)(const c10::IValue&)) {
    c10::impl::GenericList items(list.toList().elementType());
    for (const c10::IValue& item : list.toListRef()) items.push_back((this->*convert)(item));
    return items;
  }

  c10::Storage host_storage(const c10::Storage& device) {
    const bool writes = schema_.is_mutable();  // which ends a copy-on-write
    return storages_
        .emplace_back(memory.host_of(writes ? device.mutable_data() : device.data()), device)
        .first;
  }

  c10::Storage device_storage(const c10::Storage& wanted) {
    for (const auto& [host, device] : storages_) {
      if (host.is_alias_of(wanted)) return device;
    }
    const c10::Storage device({}, wanted.nbytes(), memory.pointer_for(wanted), &allocator, true);
    return storages_.emplace_back(wanted, device).second;
  }

  const c10::FunctionSchema& schema_;
  std::vector<std::pair<at::Tensor, at::Tensor>> twins_;
  std::vector<std::pair<c10::Storage, c10::Storage>> storages_;
};

void launch(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  TORCH_CHECK(!has_asserted, "CUDA error: device-side assert triggered");
  const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                               c10::default_excluded_set);
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const bool draws = op.hasTag(at::Tag::nondeterministic_seeded);
  if (draws) swap_generators();
  const auto swap_back = c10::make_scope_exit([&] { draws ? swap_generators() : void(); });
  const auto replace_last = [&](size_t count, auto convert) {
    std::transform(stack->end() - count, stack->end(), stack->end() - count, convert);
  };
  Launch call(op.schema());
  replace_last(op.schema().arguments().size(), [&](auto& x) { return call.to_host(x); });
  try {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  } catch (const std::exception& error) {
    static const std::regex about_an_index("out of bounds|index out of range|out of DATA bounds");
    has_asserted = std::regex_search(error.what(), about_an_index);
    throw;
  }
  call.follow_arguments();
  replace_last(op.schema().returns().size(), [&](auto& x) { return call.to_device(x); });
}

struct Guard final : c10::impl::NoOpDeviceGuardImpl<at::kCUDA> {
  at::Device getDevice() const override { return kDevice; }
  at::Device exchangeDevice(at::Device) const override { return kDevice; }
  at::Stream getStream(at::Device) const noexcept override {
    return at::Stream(at::Stream::DEFAULT, kDevice);
  }
  at::Stream getNewStream(at::Device device, int) const override { return getStream(device); }
  at::Stream getDefaultStream(at::Device device) const override { return getStream(device); }
  at::Stream exchangeStream(at::Stream stream) const noexcept override { return stream; }
  void record(void**, const at::Stream&, at::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const at::Stream&) const override {}
  void synchronizeDevice(at::DeviceIndex) const override {}
};

struct CUDAHooks final : at::CUDAHooksInterface {
  explicit CUDAHooks(at::CUDAHooksArgs) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool compiledWithCuDNN() const override { return true; }
  long versionCuDNN() const override { return 90000; }
  long versionRuntimeCuDNN() const override { return versionCuDNN(); }
  double batchnormMinEpsilonCuDNN() const override { return 0; }
  bool hasPrimaryContext(at::DeviceIndex) const override { return true; }
  at::DeviceIndex deviceCount() const override { return 1; }
  at::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
  at::Allocator* getCUDADeviceAllocator() const override { return &allocator; }
  at::Generator getNewGenerator(at::DeviceIndex) const override { return device_generator(); }
  const at::Generator& getDefaultGenerator(at::DeviceIndex) const override {
    return device_generator();
  }
};

int64_t choose_attention(const at::Tensor& query, const at::Tensor&, const at::Tensor&,
                         const std::optional<at::Tensor>&, double dropout, bool,
                         std::optional<double>, bool is_grouped) {
  const bool fuses = at::globalContext().userEnabledMemEfficientSDP() && query.dim() == 4 &&
                     query.numel() > 0 && dropout == 0 && !is_grouped;
  return static_cast<int64_t>(fuses ? at::SDPBackend::efficient_attention : at::SDPBackend::math);
}

// cuDNN's recurrent layers are those that ATen has for a GPU without it.
auto without_cudnn(auto layer) {
  at::globalContext().setUserEnabledCuDNN(false);
  const auto restore = c10::make_scope_exit([] { at::globalContext().setUserEnabledCuDNN(true); });
  return layer();
}

void cudnn_lstm(at::Tensor& y, at::Tensor& h, at::Tensor& c, auto... rest) {
  std::tie(y, h, c) = without_cudnn([&] { return at::lstm(rest...); });
}

void cudnn_gru(at::Tensor& y, at::Tensor& h, auto... rest) {
  std::tie(y, h) = without_cudnn([&] { return at::gru(rest...); });
}

void cudnn_tanh(at::Tensor& y, at::Tensor& h, auto... rest) {
  std::tie(y, h) = without_cudnn([&] { return at::rnn_tanh(rest...); });
}

void cudnn_relu(at::Tensor& y, at::Tensor& h, auto... rest) {
  std::tie(y, h) = without_cudnn([&] { return at::rnn_relu(rest...); });
}

}  // namespace

C10_REGISTER_GUARD_IMPL(CUDA, Guard);

namespace at {
REGISTER_CUDA_HOOKS(CUDAHooks)
namespace native {
REGISTER_CUDA_DISPATCH(_fused_sdp_choice_stub, &choose_attention)
REGISTER_CUDA_DISPATCH(lstm_cudnn_stub, &cudnn_lstm)
REGISTER_CUDA_DISPATCH(lstm_packed_cudnn_stub, &cudnn_lstm)
REGISTER_CUDA_DISPATCH(gru_cudnn_stub, &cudnn_gru)
REGISTER_CUDA_DISPATCH(gru_packed_cudnn_stub, &cudnn_gru)
REGISTER_CUDA_DISPATCH(rnn_tanh_cudnn_stub, &cudnn_tanh)
REGISTER_CUDA_DISPATCH(rnn_tanh_packed_cudnn_stub, &cudnn_tanh)
REGISTER_CUDA_DISPATCH(rnn_relu_cudnn_stub, &cudnn_relu)
REGISTER_CUDA_DISPATCH(rnn_relu_packed_cudnn_stub, &cudnn_relu)
}  // namespace native
}  // namespace at

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  // These have one kernel for all devices, which asks for the device's own inside.
  const std::set<std::string> choosing{"aten::copy_", "aten::convolution",
                                       "aten::convolution_backward"};
  c10::SetAllocator(at::kCUDA, &allocator);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const bool has_kernel = dispatcher.findOp(name)->hasKernelForDispatchKey(c10::DispatchKey::CPU);
    if (name.name.starts_with("aten::") && (has_kernel || choosing.contains(name.name)))
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<&launch>());
  }
}

extern "C" void simulated_affine(const void* x, void* y, float gain, long count) {
  for (long i = 0; i < count; ++i) memory.reach<float>(y)[i] = memory.reach<float>(x)[i] * gain + 1;
}
