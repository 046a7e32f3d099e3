#pragma once

#include <unordered_map>

#include "bindings/bindings.h"

namespace symport {

// A symport._capture.program.Program, as the exporter sees it.
class PythonProgram final : public Program {
 public:
  explicit PythonProgram(py::object program);

  AtenTensors run(const AtenTensors& inputs, int seed) override;
  void record(Recorder& recorder, const AtenTensors& inputs, int seed) override;
  std::vector<NamedTensor> weights() override { return weights_; }
  Site site() override;
  uint64_t state() override;
  void wrap_number(c10::IValue& number) override;
  void unwrap_number(c10::IValue& argument) override;
  bool hides_arithmetic(const Location& function) override;
  std::vector<Location> functions_to_follow() override { return type_testers_; }
  bool learn_of_loop(uint64_t instruction, LoopSign sign) override;
  bool is_rolled_at(uint64_t instruction) override;
  std::string loop_obstacle(uint64_t instruction) override;
  void checkpoint() override;

 private:
  // Whose code it is, as symport._capture.frames says.
  enum class Owner : uint8_t { Symport, Autograd, Runtime, Library, User };

  struct Place {
    Location location;
    uint64_t identity;
    bool is_in_try;
    py::object live_names = {};  // once they have been asked for
  };
  struct Code {
    py::object object;  // keeps its address from being used again
    py::object globals;
    Location first_line;
    Owner owner;
    bool has_handlers;
    std::unordered_map<int, Place> places = {};  // by bytecode offset
  };

  Code& code_of(PyFrameObject* frame);
  Place& place_of(Code& code, PyFrameObject* frame) const;
  py::list calls_at(uint64_t instruction) const;

  py::object program_;
  py::module_ frames_;
  std::vector<NamedTensor> weights_;
  PyFrameObject* caller_ = nullptr;  // the frame that asked for the export
  std::unordered_map<const PyObject*, Code> codes_;
  // For each Site::instruction, the code and the offset of each frame, from the innermost on.
  using Calls = std::vector<std::pair<PyObject*, int>>;
  std::unordered_map<uint64_t, Calls> calls_;
  std::vector<Location> type_testers_;
  Location nowhere_;
};

}  // namespace symport
