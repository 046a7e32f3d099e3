// What symport._loops needs of the recorder.
#include "bindings/bindings.h"
#include "exporter/torch/recorder.h"

namespace symport {

void bind_loops(py::module_& module, py::class_<Recorder>& recorder) {
  py::class_<Value>(module, "TracedValue");
  py::enum_<LoopStop>(module, "LoopStop")
      .value("LEAVES", LoopStop::Leaves)
      .value("REPEATS", LoopStop::Repeats)
      .value("RETRACE", LoopStop::Retrace)
      .value("LESSON", LoopStop::Lesson);
  py::enum_<LoopSign>(module, "LoopSign")
      .value("COUNTED", LoopSign::Counted)
      .value("LEFT", LoopSign::Left)
      .value("UNTRACED", LoopSign::Untraced)
      .value("INDEXED", LoopSign::Indexed)
      .value("LONG", LoopSign::Long)
      .value("IRREGULAR", LoopSign::Irregular);
  py::class_<Recorder::Asked>(module, "Asked")
      .def_readonly("test", &Recorder::Asked::test)
      .def_readonly("answer", &Recorder::Asked::answer)
      .def_readonly("truth", &Recorder::Asked::truth)
      .def_readonly("orders_numbers", &Recorder::Asked::orders_numbers);
  recorder.def("set_leaving", &Recorder::set_leaving)
      .def("rolls_loops", &Recorder::rolls_loops)
      .def("rolls_long_loops", [](Recorder& self) { return self.plan().rolling == Rolling::All; })
      .def("value_for",
           [](Recorder& self, py::handle x) {
             return self.value_for(x.is_none() ? c10::IValue() : to_ivalue(x));
           })
      .def("add_list_operator", &Recorder::add_list_operator)
      .def("tensor_like", [](Recorder& self, Value value,
                             const at::Tensor& hint) { return self.tensor_for(value, hint); })
      .def("number_like",
           [](Recorder& self, Value value, py::handle hint) {
             return self.number_for(value, to_ivalue(hint).toScalar())->as_node();
           })
      .def("name_list", &Recorder::name_list)
      .def("enter_loop", &Recorder::enter_loop)
      .def("stay_below",
           [](Recorder& self, py::handle index, py::handle count) {
             self.stay_below(to_ivalue(index), to_ivalue(count));
           })
      .def("leave_loop", &Recorder::leave_loop)
      .def("set_skipping", &Recorder::set_skipping)
      .def("skip_steps", &Recorder::skip_steps)
      .def("branch_count", [](Recorder& self) { return self.branches().size(); })
      .def("branches",
           [](Recorder& self, size_t first) {
             const auto& all = self.branches();
             return std::vector(all.begin() + std::min(first, all.size()), all.end());
           })
      .def("restore_contents", &Recorder::restore_contents)
      .def("forced_count", &Recorder::forced_count)
      .def("stop_at_loop", &Recorder::stop_at_loop);
}

}  // namespace symport
