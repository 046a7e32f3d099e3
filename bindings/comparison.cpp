// What holding a finished file to its model needs: other inputs, and the measure of agreement.
#include "bindings/bindings.h"
#include "exporter/torch/inner_calls.h"
#include "exporter/trace/precision.h"
#include "exporter/verify/compare.h"
#include "exporter/verify/probes.h"

namespace symport {

void bind_comparison(py::module_& module) {
  py::class_<Probe>(module, "Probe")
      .def(py::init([](AxisSizes sizes) { return Probe{std::move(sizes)}; }))
      .def_readonly("sizes", &Probe::sizes);
  py::class_<ProbeMaker>(module, "ProbeMaker")
      .def(py::init<std::vector<InputSpec>, AtenTensors, std::vector<AtenTensors>, AxisRules>())
      .def_property_readonly("example_sizes", &ProbeMaker::example_sizes)
      .def_property_readonly("free_axes", &ProbeMaker::free_axes)
      .def("example", &ProbeMaker::example)
      .def("given", &ProbeMaker::given)
      .def("moving", &ProbeMaker::moving)
      .def("moving_all", &ProbeMaker::moving_all)
      .def("is_allowed", &ProbeMaker::is_allowed)
      .def("inputs", &ProbeMaker::inputs)
      .def("describe", &ProbeMaker::describe);
  py::class_<Comparer>(module, "Comparer")
      .def(py::init([](std::optional<Tolerance> users, const py::function& run_eager) {
        return Comparer(users, coarser(DType::Float32, coarsest_float_in([&] { run_eager(); })));
      }))
      .def("compare", [](const Comparer& self, const at::Tensor& got, const at::Tensor& wanted) {
        const Comparison found = self.compare(got, wanted, Strictness::Operator);
        return std::pair(found.error, found.detail);
      });
}

}  // namespace symport
