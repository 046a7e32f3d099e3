#pragma once

#include <map>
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
  bool consulted_tracing() override { return program_.attr("consulted_tracing").cast<bool>(); }
  bool follow_numbers(const std::vector<Location>& lines) override;
  bool stop_following() override { return program_.attr("stop_following")().cast<bool>(); }
  bool use_plain_sizes() override { return program_.attr("use_plain_sizes")().cast<bool>(); }
  bool use_traced_sizes() override { return program_.attr("use_traced_sizes")().cast<bool>(); }
  void checkpoint() override;
  bool catches_errors_at(const Location& line) override;

 private:
  struct Place {
    Location location;
    uint64_t identity;
    bool is_subscript;
  };
  struct Code {
    py::object object;  // keeps its address from being used again
    py::object globals;
    std::string file;
    bool is_users;
    bool is_ours;
    std::map<int, Place> places = {};  // by bytecode offset
  };

  static bool is_subscript_at(const py::object& code, int offset);
  Code& code_of(PyFrameObject* frame);
  static const Place& place_of(Code& code, PyFrameObject* frame);

  py::object program_;
  std::vector<NamedTensor> weights_;
  std::string torch_folder_;
  std::string own_folder_;
  PyFrameObject* caller_ = nullptr;  // the frame that asked for the export
  std::unordered_map<const PyObject*, Code> codes_;
  Location nowhere_;
};

}  // namespace symport
