#pragma once

#include <deque>
#include <unordered_map>

#include "exporter/torch/schemas.h"
#include "exporter/trace/tensors.h"

namespace symport {

// Which graph value each tensor of a run is. A tensor that no operator made is a constant; if the
// run writes to one, the graph keeps its first contents and the model gets them back at the end.
class TensorTable {
 public:
  explicit TensorTable(Trace& trace) : trace_(trace) {}
  TensorTable(const TensorTable&) = delete;
  TensorTable& operator=(const TensorTable&) = delete;
  ~TensorTable();

  struct Handle {
    // Keeps the address from being used again, but not the tensor's memory from being freed.
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    Value value;
    c10::SymIntArrayRef sizes = {};  // once they have been asked for
  };
  // Null if the tensor is not known.
  Handle* find(const c10::TensorImpl& tensor);
  // PyTorch holds on to sizes without owning them, so they stay until the trace ends.
  c10::SymIntArrayRef keep(std::vector<c10::SymInt> sizes) {
    return kept_.emplace_back(std::move(sizes));
  }

  void add_weight(const NamedTensor& weight);
  // Makes the value this tensor's, and that of any twin: a tensor that is the same view of memory.
  void bind(const at::Tensor& tensor, Value value);
  // Makes it this tensor's alone. The tensor is watched from then on, unless it is a constant.
  void name(const at::Tensor& tensor, Value value);
  bool is_known(const at::Tensor& tensor) const {
    return handles_.contains(tensor.unsafeGetTensorImpl());
  }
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
  // Whether the tensor itself did, and nothing has written to it.
  bool is_unwritten_constant(const at::Tensor& tensor);

  void before_write(const at::Tensor& tensor);
  // Makes the tensor one with `source`. The front end gives a weight its own data back.
  void set_data(const at::Tensor& tensor, const at::Tensor& source);

  // Between these two calls a body is recorded. Tensors from before it then have their old values
  // again, which an operator that returns its argument has replaced.
  void enter_body() { bodies_.push_back({trace_.model->value_count()}); }
  void leave_body();
  // The tensor has the contents of one run, and no value stands for it.
  void add_stray(const at::Tensor& tensor);
  // To an operator these strays, in this order, are the list.
  void name_list(const AtenTensors& items, Value list);
  // Absent if they are no such list.
  Value find_list(const AtenTensors& items) const;

  struct Written {
    std::string name;
    Value value;
    at::Tensor tensor;
  };
  std::vector<Written> written_constants() const;
  AtenTensors unwritten_constants() const;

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
    at::Tensor given;  // the model's own handle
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

  struct Body {
    size_t first_id;
    std::vector<std::pair<const c10::TensorImpl*, Value>> renamed = {};
    std::vector<Memory*> viewed = {};
  };
  using Identities = std::vector<const c10::TensorImpl*>;

  Memory* find_memory(const at::Tensor& tensor);
  Value add_constant(const at::Tensor& tensor, const std::string& name);

  Trace& trace_;
  std::unordered_map<const c10::TensorImpl*, Handle> handles_;
  std::deque<std::vector<c10::SymInt>> kept_;
  std::unordered_map<const c10::StorageImpl*, Memory> memories_;
  std::vector<const Memory*> written_;
  std::vector<Written> reassigned_;
  std::vector<Body> bodies_;
  std::unordered_map<const c10::TensorImpl*, decltype(Handle::tensor)> strays_;
  std::map<Identities, Value> lists_;
};

}  // namespace symport
