#include "bindings/python_program.h"

#include <torch/csrc/utils/python_symnode.h>

#include <algorithm>
#include <array>

#include "bindings/python_state.h"
#include "exporter/options.h"
#include "exporter/torch/recorder.h"

namespace symport {
namespace {

PyFrameObject* caller_of(PyFrameObject* frame) {
  PyFrameObject* caller = PyFrame_GetBack(frame);
  Py_XDECREF(caller);  // it is running, so it stays alive
  return caller;
}

}  // namespace

PythonProgram::PythonProgram(py::object program)
    : program_(std::move(program)),
      frames_(py::module_::import("symport._capture.frames")),
      caller_(PyEval_GetFrame()) {
  for (const auto& [name, tensor] : program_.attr("weights").cast<py::dict>()) {
    weights_.push_back({name.cast<std::string>(), tensor.cast<at::Tensor>()});
  }
}

AtenTensors PythonProgram::run(const AtenTensors& inputs, int seed) {
  AtenTensors results;
  run_users_code([&] { results = program_.attr("run")(inputs, seed).cast<AtenTensors>(); });
  return results;
}

void PythonProgram::record(Recorder& recorder, const AtenTensors& inputs, int seed) {
  const TracePlan& plan = recorder.plan();
  py::list followed;
  for (const auto& [key, code] : codes_) {
    if (std::ranges::count(plan.followed, code.first_line))
      followed.append(py::make_tuple(code.object, code.globals));
  }
  try {
    run_users_code([&] {
      program_.attr("record")(py::cast(&recorder, py::return_value_policy::reference), inputs, seed,
                              followed, plan.plain_sizes);
    });
  } catch (...) {
    recorder.rethrow_own_error();
    throw;
  }
  recorder.rethrow_own_error();
}

void PythonProgram::checkpoint() { check_signals(); }

void PythonProgram::wrap_number(c10::IValue& number) {
  if (!number.isSymFloat()) return;
  const py::gil_scoped_acquire gil;
  number = c10::SymFloat(c10::SymNode(c10::make_intrusive<torch::impl::PythonSymNodeImpl>(
      py::cast(number.toSymFloat().toSymNodeImpl()))));
}

void PythonProgram::unwrap_number(c10::IValue& argument) {
  const py::gil_scoped_acquire gil;
  if (argument.isSymFloat()) {
    const auto* wrapper =
        dynamic_cast<torch::impl::PythonSymNodeImpl*>(argument.toSymFloat().toSymNodeImplUnowned());
    if (wrapper && py::isinstance<c10::SymNodeImpl>(wrapper->getPyObj()))
      argument = c10::SymFloat(wrapper->getPyObj().cast<c10::SymNode>());
    return;
  }
  const py::object number =
      py::getattr(py::cast(argument.toTensor()), "_wrapped_number", py::none());
  if (const Number traced = number.is_none() ? Number() : traced_number(number))
    argument = traced->as_ivalue();
}

bool PythonProgram::hides_arithmetic(const Location& function) {
  return std::ranges::any_of(codes_, [&](const auto& entry) {
    const Code& code = entry.second;
    return code.first_line == function &&
           frames_.attr("hides_arithmetic")(code.object).template cast<bool>();
  });
}

PythonProgram::Code& PythonProgram::code_of(PyFrameObject* frame) {
  const auto code =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (const auto known = codes_.find(code.ptr()); known != codes_.end()) return known->second;
  const auto file = code.attr("co_filename").attr("encode")("utf-8", "replace").cast<std::string>();
  const Location first_line{file, code.attr("co_firstlineno").cast<int>()};
  const auto globals = py::reinterpret_steal<py::object>(PyFrame_GetGlobals(frame));
  const auto owner = static_cast<Owner>(frames_.attr("owner_of")(code).cast<int>());
  const bool is_models = owner >= Owner::Library;
  if (is_models && frames_.attr("tests_number_types")(code, globals).cast<bool>())
    add_line(type_testers_, first_line);
  const bool has_handlers = is_models && frames_.attr("may_have_handlers")(code).cast<bool>();
  return codes_.emplace(code.ptr(), Code{code, globals, first_line, owner, has_handlers})
      .first->second;
}

// By its columns: the offset at which a call runs changes once the interpreter specializes it.
PythonProgram::Place& PythonProgram::place_of(Code& code, PyFrameObject* frame) const {
  const int offset = PyFrame_GetLasti(frame);
  if (const auto known = code.places.find(offset); known != code.places.end()) return known->second;
  std::array<int, 4> span{};
  auto& [line, column, last_line, last_column] = span;
  PyCode_Addr2Location(reinterpret_cast<PyCodeObject*>(code.object.ptr()), offset, &line, &column,
                       &last_line, &last_column);
  uint64_t identity = std::hash<std::string>()(code.first_line.file);
  for (const int number : span) identity = chain_hash(identity, number);
  const bool is_in_try =
      code.has_handlers && frames_.attr("catches_errors_at")(code.object, line).cast<bool>();
  return code.places[offset] = {{code.first_line.file, line}, identity, is_in_try};
}

Site PythonProgram::site() {
  const py::gil_scoped_acquire gil;
  Site site;
  const Location* innermost = nullptr;
  Calls calls;
  for (PyFrameObject* frame = PyEval_GetFrame(); frame && frame != caller_;
       frame = caller_of(frame)) {
    Code& code = code_of(frame);
    if (code.owner == Owner::Symport) continue;
    const Place& place = place_of(code, frame);
    site.instruction = chain_hash(site.instruction, place.identity);
    calls.emplace_back(code.object.ptr(), PyFrame_GetLasti(frame));
    if (!innermost) {
      innermost = &place.location;
      site.function = &code.first_line;
      site.is_in_autograd = code.owner == Owner::Autograd;
    }
    if (!site.location && code.owner >= Owner::Library) site.location = &place.location;
    if (!site.users_line && code.owner == Owner::User) site.users_line = &place.location;
    if (!site.handler && place.is_in_try) site.handler = &place.location;
  }
  // A model made of PyTorch's own modules has no line of the user's, so theirs stands in.
  if (!site.location) site.location = innermost ? innermost : &nowhere_;
  if (!site.users_line) site.users_line = site.location;
  if (!site.function) site.function = &nowhere_;
  calls_.try_emplace(site.instruction, std::move(calls));
  return site;
}

py::list PythonProgram::calls_at(uint64_t instruction) const {
  py::list calls;
  if (!calls_.contains(instruction)) return calls;
  for (const auto& [code, offset] : calls_.at(instruction))
    calls.append(py::make_tuple(py::handle(code), offset));
  return calls;
}

bool PythonProgram::learn_of_loop(uint64_t instruction, LoopSign sign) {
  const py::gil_scoped_acquire gil;
  return program_.attr("loops").attr("learn")(calls_at(instruction), sign).cast<bool>();
}

bool PythonProgram::is_rolled_at(uint64_t instruction) {
  return program_.attr("loops").attr("is_rolled_at")(calls_at(instruction)).cast<bool>();
}

std::string PythonProgram::loop_obstacle(uint64_t instruction) {
  return program_.attr("loops").attr("obstacle_at")(calls_at(instruction)).cast<std::string>();
}

uint64_t PythonProgram::state() {
  const py::gil_scoped_acquire gil;
  uint64_t state = 0;
  for (PyFrameObject* frame = PyEval_GetFrame(); frame && frame != caller_;
       frame = caller_of(frame)) {
    Code& code = code_of(frame);
    if (code.owner < Owner::Library) continue;
    py::object& names = place_of(code, frame).live_names;
    if (!names) names = frames_.attr("live_names")(code.object, PyFrame_GetLasti(frame));
    state = chain_hash(state, hash_of_variables(frame, names));
  }
  return state;
}

}  // namespace symport
