#include "kernels/tensors.h"

#include <ATen/ops/from_blob.h>

namespace symport {
namespace {

class AtenSource final : public TensorSource {
 public:
  explicit AtenSource(std::function<at::Tensor()> get) : get_(std::move(get)) {}

  at::Tensor on_host() const { return get_().cpu(); }

  Bytes load() const override {
    auto dense = std::make_shared<at::Tensor>(on_host().resolve_conj().resolve_neg().contiguous());
    return {{static_cast<const std::byte*>(dense->const_data_ptr()), dense->nbytes()}, dense};
  }

 private:
  std::function<at::Tensor()> get_;
};

}  // namespace

DType to_dtype(at::ScalarType type) { return dtype_from_scalar_type(static_cast<int64_t>(type)); }

at::ScalarType to_scalar_type(DType dtype) {
  return static_cast<at::ScalarType>(scalar_type_of(dtype));
}

Type type_of(const at::Tensor& tensor) {
  return {to_dtype(tensor.scalar_type()), to_shape(tensor.sizes().vec())};
}

Tensor from_aten(at::Tensor tensor) {
  if (tensor.requires_grad()) tensor = tensor.detach();
  return from_recipe(to_dtype(tensor.scalar_type()), tensor.sizes().vec(),
                     [tensor] { return tensor; });
}

Tensor from_recipe(DType dtype, Ints sizes, std::function<at::Tensor()> recipe) {
  return {dtype, std::move(sizes), std::make_shared<AtenSource>(std::move(recipe))};
}

at::Tensor to_aten(const Tensor& tensor) {
  if (const auto* source = dynamic_cast<const AtenSource*>(&tensor.source())) {
    return source->on_host();
  }
  const Bytes bytes = tensor.load();
  return at::from_blob(
      const_cast<std::byte*>(bytes.data.data()), tensor.sizes(), [owner = bytes.owner](void*) {},
      at::TensorOptions(to_scalar_type(tensor.dtype())));
}

}  // namespace symport
