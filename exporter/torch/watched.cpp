#include "exporter/torch/watched.h"

#include <ATen/ATen.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/quantized/QTensorImpl.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <set>
#include <unordered_map>

namespace symport {
namespace {

using Policy = c10::TensorImpl::SizesStridesPolicy;

thread_local TensorObserver* observer = nullptr;

enum class Owner : uint8_t { PyTorch, Host, Extension };

Owner owner_of(void* code) {
  thread_local std::unordered_map<void*, Owner> known;
  const auto [entry, is_new] = known.try_emplace(code, Owner::Extension);
  Dl_info info{};
  if (!is_new || !dladdr(code, &info) || !info.dli_fname) return entry->second;
  const std::string name = std::filesystem::path(info.dli_fname).filename();
  const std::string stem = name.substr(0, name.find('.'));
  static const std::set<std::string> pytorch{"libtorch",        "libtorch_cpu", "libtorch_cuda",
                                             "libtorch_python", "libc10",       "libsymport"};
  Dl_info python{};
  void* const interpreter = dlsym(RTLD_DEFAULT, "PyObject_Call");
  if (pytorch.contains(stem)) entry->second = Owner::PyTorch;
  if (interpreter && dladdr(interpreter, &python) && python.dli_fbase == info.dli_fbase)
    entry->second = Owner::Host;
  return entry->second;
}

// `data_ptr<float>()` is PyTorch's code, so its callers count too.
bool is_asked_by_extension() {
  std::array<void*, 5> callers{};
  const int count = backtrace(callers.data(), callers.size());
  for (int i = 0; i < count; ++i) {
    if (const Owner owner = owner_of(callers[i]); owner != Owner::PyTorch)
      return owner == Owner::Extension;
  }
  return false;
}

// It has no members of its own, so that a live tensor can become one and go back.
template <typename Base>
class Watched final : public Base {
 public:
  using Base::Base;

  c10::SymIntArrayRef sym_sizes_custom() const override {
    return observer ? observer->traced_sizes(*this) : this->sym_sizes_default();
  }
  c10::SymIntArrayRef sym_strides_custom() const override {
    return observer ? observer->traced_strides(*this) : this->sym_strides_default();
  }
  c10::SymInt sym_numel_custom() const override {
    return observer ? observer->traced_count(*this) : this->sym_numel_default();
  }

  int64_t size_custom(int64_t axis) const override {
    axis = c10::maybe_wrap_dim(axis, this->dim_default(), false);
    return read(axis), this->sizes_default()[axis];
  }
  c10::IntArrayRef sizes_custom() const override { return read(), this->sizes_default(); }
  c10::IntArrayRef strides_custom() const override { return read(), this->strides_default(); }
  int64_t numel_custom() const override { return read(), this->numel_default(); }
  // Each way to a pointer asks this first.
  bool has_storage() const override {
    if (observer && is_asked_by_extension()) observer->note_pointer(*this);
    return Base::has_storage();
  }

  // A file has no layout, so a program may not mean anything by it.
  c10::SymBool sym_is_contiguous_custom(at::MemoryFormat format) const override {
    return this->sym_is_contiguous_default(format);
  }
  bool is_strides_like_custom(at::MemoryFormat format) const override {
    return this->is_strides_like_default(format);
  }
  c10::SymBool sym_is_non_overlapping_and_dense_custom() const override {
    return this->sym_is_non_overlapping_and_dense_default();
  }
  int64_t storage_offset_custom() const override { return this->storage_offset_default(); }
  c10::SymInt sym_storage_offset_custom() const override {
    return this->sym_storage_offset_default();
  }
  int64_t dim_custom() const override { return this->dim_default(); }

  c10::intrusive_ptr<c10::TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                              bool may_change) const override {
    return copied([&] { return Base::shallow_copy_and_detach(version, may_change); });
  }
  c10::intrusive_ptr<c10::TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                              bool may_change) const override {
    return copied([&] { return Base::shallow_copy_and_detach(std::move(version), may_change); });
  }

 private:
  void read(int64_t axis = TensorObserver::kAllAxes) const {
    if (observer) observer->note_size(*this, axis);
  }

  template <typename Copy>
  c10::intrusive_ptr<c10::TensorImpl> copied(const Copy& make) const {
    TensorObserver* const told = std::exchange(observer, nullptr);
    c10::intrusive_ptr<c10::TensorImpl> copy = make();
    if ((observer = told)) told->note_copy(*this, at::Tensor(copy));
    return copy;
  }
};

static_assert(sizeof(Watched<c10::TensorImpl>) == sizeof(c10::TensorImpl));
static_assert(sizeof(Watched<at::QTensorImpl>) == sizeof(at::QTensorImpl));
static_assert(sizeof(Watched<at::SparseTensorImpl>) == sizeof(at::SparseTensorImpl));
static_assert(sizeof(Watched<at::SparseCsrTensorImpl>) == sizeof(at::SparseCsrTensorImpl));

// In the Itanium C++ ABI, an object's class is the pointer in its first word. A copy of the tensor
// in another class would lose its views, its gradient function and its Python object.
using Class = const void*;

Class class_of(const c10::TensorImpl& tensor) {
  Class found = nullptr;
  std::memcpy(static_cast<void*>(&found), static_cast<const void*>(&tensor), sizeof(Class));
  return found;
}

struct Twins {
  Class plain;
  Class watched;
  Policy plain_policy = Policy::Default;
};

template <typename Base, typename... Arguments>
Twins twins(Policy plain_policy, const Arguments&... arguments) {
  return {class_of(Base(Arguments(arguments)...)), class_of(Watched<Base>(Arguments(arguments)...)),
          plain_policy};
}

std::array<Twins, 4> all_twins() {
  using Key = c10::DispatchKey;
  using Keys = c10::DispatchKeySet;
  // A sparse tensor makes its members with operators.
  const c10::impl::ForceDispatchKeyGuard unrecorded(c10::default_included_set,
                                                    c10::default_excluded_set);
  // PyTorch says that compressed tensors are in beta, which is not about the user's model.
  struct Silent final : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } silent;
  const c10::WarningUtils::WarningHandlerGuard unwarned(&silent);
  const auto type = caffe2::TypeMeta::Make<float>();
  const c10::Storage memory = c10::Storage::create_legacy(c10::kCPU);
  return {twins<c10::TensorImpl>(Policy::Default, memory, Keys(Key::CPU), type),
          twins<at::QTensorImpl>(Policy::Default, memory, Keys(Key::QuantizedCPU), type,
                                 at::QuantizerPtr()),
          twins<at::SparseTensorImpl>(Policy::Default, Keys(Key::SparseCPU), type),
          twins<at::SparseCsrTensorImpl>(Policy::CustomStrides, Keys(Key::SparseCsrCPU),
                                         at::Device(at::kCPU), at::kSparseCsr, type)};
}

bool change_class(c10::TensorImpl& tensor, Class Twins::* from, Class Twins::* to) {
  static const std::array kinds = all_twins();
  for (const Twins& kind : kinds) {
    if (class_of(tensor) != kind.*from) continue;
    std::memcpy(static_cast<void*>(&tensor), static_cast<const void*>(&(kind.*to)), sizeof(Class));
    tensor.set_custom_sizes_strides(to == &Twins::plain ? kind.plain_policy : Policy::CustomSizes);
    return true;
  }
  return false;
}

}  // namespace

TensorObserver* TensorObserver::current() { return observer; }
TensorObserver* TensorObserver::exchange(TensorObserver* next) {
  return std::exchange(observer, next);
}

void watch(c10::TensorImpl& tensor) {
  if (!tensor.has_symbolic_sizes_strides()) change_class(tensor, &Twins::plain, &Twins::watched);
}

void unwatch(c10::TensorImpl& tensor) { change_class(tensor, &Twins::watched, &Twins::plain); }

Unwatched::Unwatched(const AtenTensors& tensors) {
  for (const at::Tensor& tensor : tensors) {
    if (change_class(*tensor.unsafeGetTensorImpl(), &Twins::watched, &Twins::plain)) {
      watched_.push_back(tensor.getIntrusivePtr());
    }
  }
}

Unwatched::~Unwatched() {
  for (const auto& tensor : watched_) watch(*tensor);
}

}  // namespace symport
