#include "exporter/torch/recorder.h"

#include <ATen/ScalarOps.h>
#include <torch/csrc/Generator.h>

#include "bindings/bindings.h"
#include "bindings/python_kernel.h"
#include "ir/custom_format.h"

namespace symport {
namespace {

void record_whole(Recorder& recorder, const py::object& call, AtenTensors arguments,
                  const std::function<AtenTensors()>& run) {
  for (const py::handle number : call.attr("lifted")) {
    const Recorder::Paused paused;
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

AtenTensors finish(Recorder& recorder, const AtenTensors& results,
                   const std::map<std::string, at::Tensor>& replaced) {
  std::vector<NamedTensor> named;
  for (const auto& [name, tensor] : replaced) named.push_back({name, tensor});
  return recorder.finish(results, named);
}

std::vector<c10::IValue> to_ivalues(const py::sequence& items) {
  std::vector<c10::IValue> converted;
  for (py::handle item : items) converted.push_back(to_ivalue(item));
  return converted;
}

py::object to_python_number(const c10::Scalar& x) {
  return x.isFloatingPoint() ? py::cast(x.toDouble()) : py::cast(x.toLong());
}

void bind_numbers(py::module_& module, py::class_<Recorder>& recorder) {
  using Kind = Escape::Kind;
  py::enum_<Kind>(module, "Escape")
      .value("NUMBER", Kind::Number)
      .value("COUNT", Kind::Count)
      .value("KEY", Kind::Key)
      .value("TEXT", Kind::Text)
      .value("ARRAY", Kind::Array)
      .value("POINTER", Kind::Pointer);
  module.def("value_of", [](const py::handle node) {
    const Number number = py::isinstance<c10::SymNodeImpl>(node)
                              ? TracedNumber::in(node.cast<c10::SymNode>())
                              : Number();
    return number && !number->is_bool() ? to_python_number(number->hint()) : py::none();
  });
  recorder
      .def("add_number",
           [](Recorder& self, const std::string& op, const py::sequence& operands,
              py::handle value) {
             return self.add_number(op, to_ivalues(operands), to_ivalue(value).toScalar())
                 ->as_node();
           })
      .def("add_branch",
           [](Recorder& self, const std::string& op, const py::sequence& operands, bool truth) {
             return self.add_branch(op, to_ivalues(operands), truth);
           })
      .def("add_escape",
           [](Recorder& self, Kind kind, py::handle x) { self.add_escape(kind, to_ivalue(x)); })
      .def("follows_data",
           [](Recorder& self, py::handle x) { return self.follows_data(to_ivalue(x)); })
      .def("tensor_for",
           [](Recorder& self, py::handle x) { return self.tensor_for(traced_number(x)); })
      .def("stand_in_for", [](Recorder& self, py::handle x) {
        return to_python_number(self.stand_in_for(*traced_number(x)));
      });
}

}  // namespace

c10::IValue to_ivalue(py::handle x) {
  if (PyBool_Check(x.ptr())) return x.cast<bool>();
  if (PyLong_Check(x.ptr())) return x.cast<int64_t>();
  if (PyFloat_Check(x.ptr())) return x.cast<double>();
  const Number number = traced_number(x);
  return number ? number->as_ivalue() : c10::IValue(x.cast<at::Tensor>());
}

Number traced_number(py::handle object) {
  const py::object node = py::getattr(object, "node", py::none());
  return py::isinstance<c10::SymNodeImpl>(node) ? TracedNumber::in(node.cast<c10::SymNode>())
                                                : Number();
}

void bind_recorder(py::module_& module) {
  module.def("is_recording", &Recorder::is_recording);
  module.def("set_recording", &Recorder::set_recording);
  py::class_<Recorder> recorder(module, "Recorder");
  bind_numbers(module, recorder);
  bind_loops(module, recorder);
  recorder.def("finish", finish)
      .def("enter_module", &Recorder::enter_module)
      .def("leave_module", &Recorder::leave_module)
      .def("is_computed", &Recorder::is_computed)
      .def("is_in_try", &Recorder::is_in_try)
      .def("is_seeded", &Recorder::is_seeded)
      .def("set_seeded", &Recorder::set_seeded)
      .def("set_assigning", &Recorder::set_assigning)
      .def("set_data", &Recorder::set_data)
      .def("expose_memory", &Recorder::expose_memory)
      .def("keeps_whole", &Recorder::keeps_whole)
      .def("enter_function", &Recorder::enter_function)
      .def("leave_function", &Recorder::leave_function)
      .def("record_whole", record_whole)
      .def("record_cond", &Recorder::record_cond)
      .def("record_while", &Recorder::record_while);
}

}  // namespace symport
