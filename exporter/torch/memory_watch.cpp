#include "exporter/torch/memory_watch.h"

#include <ATen/ATen.h>
#include <ATen/TensorSubclassLikeUtils.h>

#include <string_view>

namespace symport {
namespace {

size_t fingerprint_of(const c10::Storage& storage) {
  if (storage.device().is_meta()) return 0;
  if (!storage.device().is_cpu()) return fingerprint(bytes_of(storage).cpu());
  return std::hash<std::string_view>()(
      {static_cast<const char*>(storage.data()), storage.nbytes()});
}

}  // namespace

at::Tensor bytes_of(const c10::Storage& storage) {
  return at::empty({0}, at::TensorOptions(at::kByte).device(storage.device())).set_(storage);
}

const c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.has_storage() || at::isTensorSubclassLike(tensor))
    return nullptr;
  return tensor.storage().unsafeGetStorageImpl();
}

size_t fingerprint(const at::Tensor& tensor) {
  return storage_of(tensor) ? fingerprint_of(tensor.storage()) : 0;
}

void MemoryWatch::accept(const at::Tensor& tensor) {
  if (const c10::StorageImpl* key = storage_of(tensor)) {
    watched_.insert_or_assign(key,
                              Watched{tensor.storage().getWeakStorageImpl(), fingerprint(tensor)});
  }
}

void MemoryWatch::forget(const at::Tensor& tensor) { watched_.erase(storage_of(tensor)); }

bool MemoryWatch::is_watched(const at::Tensor& tensor) const {
  return !watched_.empty() && watched_.contains(storage_of(tensor));
}

bool MemoryWatch::has_changed(const at::Tensor& tensor) const {
  return is_watched(tensor) && watched_.at(storage_of(tensor)).fingerprint != fingerprint(tensor);
}

bool MemoryWatch::any_has_changed() {
  std::erase_if(watched_, [](const auto& entry) { return entry.second.storage.expired(); });
  bool changed = false;
  for (auto& [key, watched] : watched_) {
    const size_t now = fingerprint_of(c10::Storage(watched.storage.lock()));
    changed = std::exchange(watched.fingerprint, now) != now || changed;
  }
  return changed;
}

void MemoryWatch::poison(const at::Tensor& tensor) {
  // 0x01 in every byte is a valid bool and a tiny float, and no kernel's likely answer.
  if (storage_of(tensor) && !tensor.is_meta()) bytes_of(tensor.storage()).fill_(1);
}

}  // namespace symport
