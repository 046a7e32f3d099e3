// What a reference kernel sees and gives. Kernels follow the ONNX specification at the canonical
// opset. They never write to an input, so a result may be a view of one.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "kernels/tensors.h"

namespace symport::reference {

using In = const at::Tensor&;

// A tensor, a sequence of tensors, or neither for an input that is left out.
struct Datum {
  at::Tensor tensor;
  std::shared_ptr<const AtenTensors> sequence = nullptr;

  bool is_present() const { return tensor.defined() || sequence; }
};

using Data = std::vector<Datum>;

struct Results {
  Results(at::Tensor tensor);           // NOLINT(google-explicit-constructor)
  Results(const AtenTensors& tensors);  // NOLINT(google-explicit-constructor)
  Results(Datum datum);                 // NOLINT(google-explicit-constructor)

  Data data;
};

class Arguments {
 public:
  Arguments(const Node& called, const Data& inputs)
      : node(called), attributes(called.attributes), inputs_(inputs) {}

  size_t count() const { return inputs_.size(); }
  bool has(size_t index) const { return index < count() && inputs_[index].is_present(); }
  bool wants(size_t output) const { return output < node.outputs().size(); }

  // These raise if the input is missing.
  const Datum& datum(size_t index) const;
  const at::Tensor& operator[](size_t index) const;
  const AtenTensors& sequence(size_t index) const;
  Ints integers(size_t index) const;
  Reals reals(size_t index) const;
  int64_t integer(size_t index) const;
  // Undefined if the input is missing.
  at::Tensor optional(size_t index) const { return has(index) ? (*this)[index] : at::Tensor(); }
  AtenTensors all() const;

  // An attribute, rounded to float32 as it is in a file.
  double real(std::string_view name, double fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  // The attribute "axis", as an axis of the first input that is not negative.
  int64_t axis(int64_t fallback) const;
  at::ScalarType element_type(std::string_view name, at::ScalarType fallback) const;

  const Node& node;
  const Attributes& attributes;

 private:
  const Data& inputs_;
};

// The inputs that must have one element type, as a set of bits. The last bit covers all later ones.
enum class SameType : uint32_t { None = 0, All = UINT32_MAX };

constexpr SameType same_type(std::initializer_list<int> inputs) {
  uint32_t bits = 0;
  for (const int input : inputs) bits |= 1U << input;
  return static_cast<SameType>(bits);
}

struct Kernel {
  std::function<Results(const Arguments&)> run;
  SameType same_type = SameType::None;
};

using Kernels = std::unordered_map<std::string, Kernel>;

// If and Loop are not here: the interpreter runs them.
const Kernels& standard_kernels();
// Raises KernelError if the node has no kernel or if the kernel rejects the inputs.
Data run_kernel(const Node& node, Data inputs);

void add_elementwise(Kernels& kernels);
void add_reductions(Kernels& kernels);
void add_layout(Kernels& kernels);
void add_sequences(Kernels& kernels);
void add_indexing(Kernels& kernels);
void add_windows(Kernels& kernels);
void add_sampling(Kernels& kernels);
void add_detection(Kernels& kernels);
void add_normalization(Kernels& kernels);
void add_products(Kernels& kernels);
void add_attention(Kernels& kernels);
void add_fourier(Kernels& kernels);
void add_recurrent(Kernels& kernels);
void add_conversions(Kernels& kernels);
void add_creation(Kernels& kernels);

// Float32 for a 16-bit float; other tensors as they are.
at::Tensor at_least_float(const at::Tensor& x);
at::Tensor index_tensor(const Ints& values);
// A vector as a tensor of this rank that extends along one axis.
at::Tensor along_axis(const at::Tensor& vector, int64_t axis, int64_t rank);
// Unlike at::cat, it does not pass over an empty vector among tensors of another rank.
at::Tensor concatenate(const AtenTensors& parts, int64_t axis);
// As int64 in [0, size). Raises for an index outside [-size, size).
at::Tensor checked_indices(const at::Tensor& indices, int64_t size);
// The least value of the type: minus infinity, for a float.
at::Scalar lowest(at::ScalarType type);
// One of the elementwise operators that recurrent layers take as activations.
at::Tensor activate(const std::string& op, const at::Tensor& x, double alpha, double beta);

}  // namespace symport::reference
