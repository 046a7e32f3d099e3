#include "bindings/python_program.h"

#include <opcode.h>

#include <algorithm>
#include <array>

#include "exporter/capture/recorder.h"
#include "ir/hash.h"

namespace symport {
namespace {

std::string folder_of(const char* package) {
  const std::string file = py::str(py::module_::import(package).attr("__file__"));
  return file.substr(0, file.rfind("__init__"));
}

PyFrameObject* caller_of(PyFrameObject* frame) {
  PyFrameObject* caller = PyFrame_GetBack(frame);
  Py_XDECREF(caller);  // it is running, so it stays alive
  return caller;
}

}  // namespace

PythonProgram::PythonProgram(py::object program)
    : program_(std::move(program)),
      torch_folder_(folder_of("torch")),
      own_folder_(folder_of("symport")),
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
  try {
    run_users_code([&] {
      program_.attr("record")(py::cast(&recorder, py::return_value_policy::reference), inputs,
                              seed);
    });
  } catch (...) {
    recorder.rethrow_own_error();
    throw;
  }
  recorder.rethrow_own_error();
}

bool PythonProgram::follow_numbers(const std::vector<Location>& lines) {
  py::list found;
  for (const auto& [key, code] : codes_) {
    for (const Location& line : lines) {
      const auto is_there = [&](const auto& entry) { return entry.second.location == line; };
      if (code.is_users && code.file == line.file && std::ranges::any_of(code.places, is_there))
        found.append(py::make_tuple(code.object, code.globals, line.line));
    }
  }
  return !found.empty() && program_.attr("follow_numbers")(found).cast<bool>();
}

void PythonProgram::checkpoint() { check_signals(); }

bool PythonProgram::catches_errors_at(const Location& line) {
  return handlers().attr("catches_errors_at")(line.file, line.line).cast<bool>();
}

// A call that the interpreter has inlined is at the last word of its instruction, which is blank.
bool PythonProgram::is_subscript_at(const py::object& code, int offset) {
  const py::bytes owner = code.attr("co_code");
  const std::string_view bytes = owner;
  while (offset > 0 && bytes[offset] == CACHE) offset -= 2;
#ifdef BINARY_SUBSCR
  return offset >= 0 && bytes[offset] == BINARY_SUBSCR;
#else
  return offset >= 0 && bytes[offset] == BINARY_OP && bytes[offset + 1] == NB_SUBSCR;
#endif
}

PythonProgram::Code& PythonProgram::code_of(PyFrameObject* frame) {
  const auto code =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (const auto known = codes_.find(code.ptr()); known != codes_.end()) return known->second;
  const auto file = code.attr("co_filename").attr("encode")("utf-8", "replace").cast<std::string>();
  const bool is_ours = file.starts_with(own_folder_);
  const bool is_users = !is_ours && !file.starts_with(torch_folder_);
  const auto globals = py::reinterpret_steal<py::object>(PyFrame_GetGlobals(frame));
  return codes_.emplace(code.ptr(), Code{code, globals, file, is_users, is_ours}).first->second;
}

// By its columns: the offset at which a call runs changes once the interpreter specializes it.
const PythonProgram::Place& PythonProgram::place_of(Code& code, PyFrameObject* frame) {
  const auto [entry, is_new] = code.places.try_emplace(PyFrame_GetLasti(frame));
  if (!is_new) return entry->second;
  std::array<int, 4> span{};
  auto& [line, column, last_line, last_column] = span;
  PyCode_Addr2Location(reinterpret_cast<PyCodeObject*>(code.object.ptr()), entry->first, &line,
                       &column, &last_line, &last_column);
  uint64_t identity = std::hash<std::string>()(code.file);
  for (const int number : span) identity = mix_hash(identity * 1000003, number);
  return entry->second = {{code.file, line}, identity, is_subscript_at(code.object, entry->first)};
}

Site PythonProgram::site() {
  const py::gil_scoped_acquire gil;
  Site site{&nowhere_};
  for (PyFrameObject* frame = PyEval_GetFrame(); frame && frame != caller_;
       frame = caller_of(frame)) {
    Code& code = code_of(frame);
    if (code.is_ours) continue;
    const Place& place = place_of(code, frame);
    site.instruction = mix_hash(site.instruction, place.identity);
    // A model made of PyTorch's own modules has no line of the user's, so theirs stands in.
    if (code.is_users || site.location == &nowhere_) site.location = &place.location;
    if (code.is_users) {
      site.frame = reinterpret_cast<uintptr_t>(frame);
      site.is_subscript = place.is_subscript;
      break;
    }
  }
  return site;
}

}  // namespace symport
