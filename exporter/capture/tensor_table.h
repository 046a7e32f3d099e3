#pragma once

#include <unordered_map>

#include "exporter/capture/trace.h"
#include "exporter/jit/tracer_link.h"

namespace symport {

// Which graph value each tensor of a run is. A tensor that no operator made is a constant; if the
// run writes to one, the graph keeps its first contents and the model gets them back at the end.
class TensorTable {
 public:
  explicit TensorTable(Trace& trace);
  TensorTable(const TensorTable&) = delete;
  TensorTable& operator=(const TensorTable&) = delete;
  ~TensorTable();

  TracerLink& link() { return link_; }

  void add_weight(const NamedTensor& weight);
  void bind(const at::Tensor& tensor, Value value);
  bool is_known(const at::Tensor& tensor) const { return static_cast<bool>(link_.find(tensor)); }
  // Also finds the twin of a known tensor, such as `x.data` or what autograd saved.
  Value value_of(const at::Tensor& tensor);
  // The value that a weight had before any write.
  Value first_value_of(const at::Tensor& weight);
  // Whether the tensor or its memory has been seen.
  bool is_explained(const at::Tensor& tensor) { return is_known(tensor) || find_memory(tensor); }
  bool knows(const c10::Storage& storage) const {
    return memories_.contains(storage.unsafeGetStorageImpl());
  }
  // Whether the tensor's memory existed before the run.
  bool is_constant(const at::Tensor& tensor) const;

  void before_write(const at::Tensor& tensor);
  // Makes the tensor one with `source`. The front end gives a weight its own data back.
  void set_data(const at::Tensor& tensor, const at::Tensor& source);

  struct Written {
    std::string name;
    Value value;
    at::Tensor tensor;
  };
  std::vector<Written> written_constants() const;

 private:
  struct View {
    Ints sizes;
    Ints strides;
    int64_t offset;
    at::ScalarType dtype;
    Value value;
  };
  struct Constant {
    Value value;
    at::Tensor live;
    std::shared_ptr<at::Tensor> first_contents;
  };
  struct Memory {
    // Keeps the address from being used again, but not the bytes from being freed.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    std::vector<View> views = {};
    std::vector<Constant> constants = {};
    bool is_written = false;
  };

  Memory* find_memory(const at::Tensor& tensor);
  Value add_constant(const at::Tensor& tensor, const std::string& name);

  Trace& trace_;
  TracerLink link_;
  std::unordered_map<const c10::StorageImpl*, Memory> memories_;
  std::vector<const Memory*> written_;
  std::vector<Written> reassigned_;
};

}  // namespace symport
