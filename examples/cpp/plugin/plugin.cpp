// Two operators whose kernels work through pointers, and their symbolics. One becomes standard
// ONNX, and the other a node for a runtime that has its own kernel.
#include <ATen/ops/aminmax.h>
#include <ATen/ops/empty.h>
#include <symport.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace {

using namespace symport;

at::Tensor softsign(const at::Tensor& x, double gain) {
  const at::Tensor dense = x.contiguous();
  const at::Tensor out = at::empty(x.sizes(), x.options());
  const float* from = dense.const_data_ptr<float>();
  std::transform(from, from + x.numel(), out.mutable_data_ptr<float>(),
                 [gain](float value) { return gain * value / (1 + std::abs(value)); });
  return out;
}

// The least and the greatest element of each row.
std::tuple<at::Tensor, at::Tensor> row_range(const at::Tensor& x) {
  const auto rows = x.accessor<float, 2>();
  const at::Tensor low = at::empty({x.size(0)}, x.options());
  const at::Tensor high = at::empty({x.size(0)}, x.options());
  for (int64_t row = 0; row < x.size(0); ++row) {
    float& least = low.mutable_data_ptr<float>()[row] = INFINITY;
    float& greatest = high.mutable_data_ptr<float>()[row] = -INFINITY;
    for (int64_t i = 0; i < x.size(1); ++i) {
      least = std::min(least, rows[row][i]);
      greatest = std::max(greatest, rows[row][i]);
    }
  }
  return {low, high};
}

// Standard nodes have their own shape rules and reference kernels.
Operand softsign_symbolic(Builder& g, const Call& call) {
  const Value x = call.tensor("x");
  return g.op("Mul", {g.op("Softsign", {x}), scalar_like(g, call.real("gain"), x)});
}

Operand row_range_symbolic(Builder& g, const Call& call) {
  return g.op("demo::RowRange", {call.tensor("x")}, {}, Outputs{2});
}

Types row_range_shapes(const Call& call, DimTable& /*dims*/) {
  const Value x = call.tensor("x");
  return Types(2, {x.dtype(), {x.dim(0)}});
}

// What the other runtime's node is meant to compute. Verification holds it to the operator.
class RowRangeKernel final : public HostKernel {
 public:
  AtenTensors run(const Node& /*node*/, const AtenTensors& inputs) const override {
    const auto [low, high] = at::aminmax(inputs.at(0), 1);
    return {low, high};
  }
};

}  // namespace

TORCH_LIBRARY(demo, library) {
  library.def("softsign(Tensor x, float gain) -> Tensor");
  library.def("row_range(Tensor x) -> (Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(demo, CPU, library) {
  library.impl("softsign", softsign);
  library.impl("row_range", row_range);
}

SYMPORT_PLUGIN(registry) {
  registry.add("demo::softsign", softsign_symbolic);
  registry.add("demo::row_range", {.symbolic = row_range_symbolic,
                                   .outputs = 2,
                                   .shapes = row_range_shapes,
                                   .kernel = std::make_shared<RowRangeKernel>()});
}
