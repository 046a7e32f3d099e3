#include "exporter/capture/recorder.h"

#include <ATen/ScalarOps.h>

#include "bindings/bindings.h"
#include "bindings/python_kernel.h"
#include "exporter/capture/like_the_host.h"
#include "ir/custom_format.h"

namespace symport {
namespace {

void record_whole(Recorder& recorder, const py::object& call, AtenTensors arguments,
                  const std::function<AtenTensors()>& run) {
  for (const py::handle number : call.attr("lifted")) {
    const TracerLink::Paused paused;
    arguments.push_back(at::native::wrapped_scalar_tensor(py::isinstance<py::int_>(number)
                                                              ? at::Scalar(number.cast<int64_t>())
                                                              : at::Scalar(number.cast<double>())));
  }
  const Attributes attributes{
      {custom_format::kLifted, py::len(call.attr("lifted"))},
      {custom_format::kFunction, call.attr("remember")().cast<std::string>()},
      {custom_format::kArguments, call.attr("arguments").cast<std::string>()}};
  recorder.record_whole(call.attr("name").cast<std::string>(), arguments, attributes,
                        std::make_shared<PythonKernel>(call), run);
}

Strings finish(Recorder& recorder, const AtenTensors& results,
               const std::map<std::string, at::Tensor>& replaced) {
  std::vector<NamedTensor> named;
  for (const auto& [name, tensor] : replaced) named.push_back({name, tensor});
  return recorder.finish(results, named);
}

// A number, a tensor, or a list of them.
c10::IValue to_ivalue(py::handle x) {
  if (py::isinstance<py::int_>(x)) return x.cast<int64_t>();
  if (py::isinstance<py::float_>(x)) return x.cast<double>();
  if (!py::isinstance<py::list>(x) && !py::isinstance<py::tuple>(x)) return x.cast<at::Tensor>();
  std::vector<c10::IValue> items;
  for (py::handle item : x) items.push_back(to_ivalue(item));
  return c10::ivalue::Tuple::create(std::move(items));
}

void announce_numbers(Recorder& recorder, std::string op, const py::dict& arguments) {
  std::map<std::string, c10::IValue> converted;
  for (const auto& [name, value] : arguments)
    converted[name.cast<std::string>()] = to_ivalue(value);
  recorder.announce_numbers(std::move(op), std::move(converted));
}

at::Tensor add_number(Recorder& recorder, const std::string& op, const py::sequence& arguments,
                      const py::handle value) {
  std::vector<c10::IValue> converted;
  for (py::handle argument : arguments) converted.push_back(to_ivalue(argument));
  return recorder.add_number(op, converted, to_ivalue(value).toScalar());
}

py::object number_in(Recorder& recorder, const at::Tensor& tensor) {
  const c10::Scalar number = recorder.number_in(tensor);
  return number.isFloatingPoint() ? py::cast(number.toDouble()) : py::cast(number.toLong());
}

}  // namespace

void bind_recorder(py::module_& module) {
  py::class_<LikeTheHost>(module, "LikeTheHost").def(py::init()).def("end", &LikeTheHost::end);
  py::class_<Recorder>(module, "Recorder")
      .def("finish", finish)
      .def("enter_module", &Recorder::enter_module)
      .def("leave_module", &Recorder::leave_module)
      .def("add_constant", &Recorder::add_constant)
      .def("is_computed", &Recorder::is_computed)
      .def("is_number", &Recorder::is_number)
      .def("number_in", number_in)
      .def("add_number", add_number)
      .def("announce_numbers", announce_numbers)
      .def("set_assigning", &Recorder::set_assigning)
      .def("set_data", &Recorder::set_data)
      .def("escape_array", &Recorder::escape_array)
      .def("keeps_whole", &Recorder::keeps_whole)
      .def("enter_function", &Recorder::enter_function)
      .def("leave_function", &Recorder::leave_function)
      .def("record_whole", record_whole)
      .def("record_cond", &Recorder::record_cond)
      .def("record_while", &Recorder::record_while);
}

}  // namespace symport
