#include <pybind11/stl/filesystem.h>

#include "bindings/decompositions.h"
#include "bindings/plugins.h"
#include "bindings/python_program.h"
#include "bindings/scope.h"
#include "bindings/symbolics.h"
#include "exporter/driver/lower_precision.h"
#include "exporter/driver/runtime_verification.h"
#include "exporter/proto/staged_file.h"
#include "ir/text.h"
#include "passes/onnx/targets/target.h"

namespace symport {
namespace {

Exported export_python_program(const py::object& python_program, const AtenTensors& example,
                               const std::vector<AtenTensors>& verify_inputs,
                               ExportOptions options) {
  options.default_float = to_dtype(c10::get_default_dtype_as_scalartype());
  PythonProgram program(python_program);
  Extensions extensions;
  extensions.registry = &process_registry();
  extensions.hooks.decompose = PythonDecomposer();
  add_python_symbolics(extensions, options.opset);
  return export_program(program, example, verify_inputs, options, extensions);
}

void write_to_path(const Exported& exported, const std::filesystem::path& path,
                   WriteOptions options) {
  options.checkpoint = check_signals;
  write_model(*spelled(*exported.model, exported.opset), path, options);
}

void write_to_stream(const Exported& exported, const py::object& write, WriteOptions options) {
  options.checkpoint = check_signals;
  const ByteSink sink = [&](std::span<const std::byte> bytes) {
    write(py::bytes(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  };
  write_model(*spelled(*exported.model, exported.opset), sink, options);
}

void bind_options(py::module_& module) {
  py::class_<InputSpec>(module, "InputSpec").def(py::init<std::string, AxisNames, bool>());
  py::class_<AxisRule>(module, "AxisRule")
      .def(py::init<int64_t, int64_t>())
      .def(py::init<int64_t, int64_t, std::string, int64_t, int64_t>());
  py::class_<Location>(module, "Location").def(py::init<std::string, int>());
  py::class_<Tolerance>(module, "Tolerance").def(py::init<double, double>());
  py::enum_<Precision::Quantization>(module, "Quantization")
      .value("NONE", Precision::Quantization::None)
      .value("INT8", Precision::Quantization::Int8)
      .value("INT8_STATIC", Precision::Quantization::Int8Static)
      .value("INT4", Precision::Quantization::Int4);
  py::class_<Precision>(module, "Precision")
      .def(py::init([](const std::string& floats, Precision::Quantization quantization,
                       std::optional<double> max_kl, std::optional<double> min_cosine) {
        return Precision{dtype_named(floats), quantization, max_kl, min_cosine};
      }));
  using Plain = std::variant<int64_t, double, std::string, Ints, Reals>;
  py::class_<NamedCall>(module, "NamedCall")
      .def(py::init([](std::string op, Strings inputs, const std::map<std::string, Plain>& given) {
        NamedCall call{std::move(op), std::move(inputs), {}};
        for (const auto& entry : given)
          std::visit([&](const auto& value) { call.attributes.set({entry.first, value}); },
                     entry.second);
        return call;
      }));
  py::class_<ExportOptions>(module, "ExportOptions")
      .def(py::init<>())
      .def_readwrite("inputs", &ExportOptions::inputs)
      .def_readwrite("axis_rules", &ExportOptions::axis_rules)
      .def_readwrite("progress", &ExportOptions::progress)
      .def_readwrite("opset", &ExportOptions::opset)
      .def_readwrite("target", &ExportOptions::target)
      .def_readwrite("caches", &ExportOptions::caches)
      .def_readwrite("verify", &ExportOptions::verify)
      .def_readwrite("check_assertions", &ExportOptions::check_assertions)
      .def_readwrite("vouched", &ExportOptions::vouched)
      .def_readwrite("optional_axes", &ExportOptions::optional_axes)
      .def_readwrite("optimize", &ExportOptions::optimize)
      .def_readwrite("fold_weights", &ExportOptions::fold_weights)
      .def_readwrite("allow_custom_nodes", &ExportOptions::allow_custom_nodes)
      .def_readwrite("names_custom_nodes", &ExportOptions::names_custom_nodes)
      .def_readwrite("name_call", &ExportOptions::name_call)
      .def_readwrite("state_as_io", &ExportOptions::state_as_io)
      .def_readwrite("defers_to_runtime", &ExportOptions::defers_to_runtime)
      .def_readwrite("tolerance", &ExportOptions::tolerance);
  py::class_<WriteOptions>(module, "WriteOptions")
      .def(py::init<>())
      .def(py::init<const WriteOptions&>())
      .def_readwrite("weight_order", &WriteOptions::weight_order)
      .def_readwrite("external_data", &WriteOptions::external_data)
      .def_readwrite("data_suffix", &WriteOptions::data_suffix)
      .def_readwrite("keep_initializers_as_inputs", &WriteOptions::keep_initializers_as_inputs)
      .def_readwrite("export_params", &WriteOptions::export_params)
      .def_readwrite("source_locations", &WriteOptions::source_locations);
}

py::dict report_fields(const Exported& exported) {
  using namespace py::literals;
  const Report& report = exported.report;
  py::list verified;
  for (const Report::Run& run : report.verified)
    verified.append(py::make_tuple(run.inputs, run.error));
  static constexpr std::array kEndings{"proved", "checked", "fitted", "vouched", "unchecked"};
  py::list guards;
  for (const auto& [condition, place, ending, how] : report.guards) {
    guards.append(py::make_tuple(condition, place.file.empty() ? "" : to_string(place),
                                 kEndings.at(static_cast<size_t>(ending)), how));
  }
  py::list losses;
  for (const auto& [output, kl, agreement, cosine] : report.losses)
    losses.append(py::make_tuple(output, kl, agreement, cosine));
  return py::dict("precision"_a = report.precision, "losses"_a = losses,
                  "kept_wider"_a = report.kept_wider, "fused"_a = report.fused,
                  "verified"_a = verified, "guards"_a = guards,
                  "unverified_axes"_a = report.unverified_axes, "repairs"_a = report.repairs,
                  "preconditions"_a = report.preconditions, "checks"_a = report.checks,
                  "custom_nodes"_a = report.custom_nodes, "notes"_a = report.notes,
                  "warnings"_a = report.warnings, "is_verified"_a = report.is_verified,
                  "runtime"_a = report.runtime, "tolerance"_a = report.tolerance);
}

// Gives the step that commits it. It is gone when the scope ends, whoever still has that step.
template <typename Staged>
py::object commit_step(std::unique_ptr<Staged> staged) {
  if (!staged) return py::none();
  const auto held = std::make_shared<std::unique_ptr<Staged>>(std::move(staged));
  defer(py::cpp_function([held] { held->reset(); }));
  return py::cpp_function([held] { (*held)->commit(); });
}

py::object stage_file(const std::filesystem::path& path, const std::string& content) {
  auto file = std::make_unique<StagedFile>(path);
  file->write(std::as_bytes(std::span(content)));
  file->close();
  return commit_step(std::move(file));
}

std::pair<py::object, std::optional<ExportOptions>> verify_file(
    Exported& exported, const Runtime& runtime, const ExportOptions& options,
    const std::optional<std::filesystem::path>& destination, WriteOptions writing) {
  writing.checkpoint = check_signals;
  auto [staged, retry] = verify_in_runtime(exported, runtime, options, destination, writing);
  return {commit_step(std::move(staged)), retry};
}

py::object lower_files_precision(Exported& exported, const Precision& precision,
                                 const std::vector<AtenTensors>& samples, const Runtime& runtime,
                                 const ExportOptions& options,
                                 const std::optional<std::filesystem::path>& destination,
                                 WriteOptions writing) {
  writing.checkpoint = check_signals;
  return commit_step(
      lower_precision(exported, precision, samples, runtime, options, destination, writing));
}

void bind_target(py::module_& module) {
  using Input = std::optional<std::tuple<bool, int, int64_t>>;  // constant, element type, rank
  py::class_<Target>(module, "Target")
      .def(py::init(&Target::named))
      .def_property_readonly("key", &Target::key)
      .def_property_readonly("title", &Target::title)
      .def_property_readonly(
          "release",
          [](const Target& x) { return std::pair(x.release().major, x.release().minor); })
      .def_property_readonly("newest_opset", &Target::newest_opset)
      .def("objection", [](const Target& target, std::string op, const std::vector<Input>& inputs,
                           size_t outputs, std::map<std::string, std::string> attributes) {
        NodeFacts facts{std::move(op), {}, outputs, std::move(attributes)};
        for (const Input& input : inputs) {
          const auto [is_constant, type, rank] = input.value_or(std::tuple(false, 0, -1));
          // The IR has no strings, and none of the types after bfloat16.
          const bool is_known = type > 0 && type != 8 && type <= static_cast<int>(DType::BFloat16);
          facts.inputs.push_back({input.has_value(), is_constant,
                                  is_known ? static_cast<DType>(type) : DType::Undefined, rank});
        }
        return target.objection(facts);
      });
}

void bind_runtime(py::module_& module) {
  using enum RuntimeAnswer::Kind;
  py::enum_<RuntimeAnswer::Kind>(module, "Outcome")
      .value("OUTPUTS", Outputs)
      .value("RAISED", Raised)
      .value("NOT_LOADED", NotLoaded)
      .value("CRASHED", Crashed)
      .value("HUNG", Hung)
      .value("UNAVAILABLE", Unavailable);
  py::class_<RuntimeAnswer>(module, "RuntimeAnswer")
      .def(py::init<RuntimeAnswer::Kind, AtenTensors, std::string>());
  py::class_<Runtime>(module, "Runtime").def(py::init<std::string, decltype(Runtime::run), bool>());
  module.def("stage_file", stage_file);
}

Strings names_of(const Values& values) {
  Strings names;
  for (const Value value : values) names.push_back(value.name());
  return names;
}

}  // namespace

void bind_export(py::module_& module) {
  bind_options(module);
  bind_runtime(module);
  bind_target(module);
  py::class_<Exported>(module, "Exported")
      .def("verify_file", verify_file)
      .def("lower_precision", lower_files_precision)
      .def("forget_trials", [](Exported& x) { x.verification = {}; })
      .def_property_readonly("report", report_fields)
      .def_property_readonly("input_names",
                             [](const Exported& x) { return names_of(x.model->graph().inputs()); })
      .def_property_readonly("output_names",
                             [](const Exported& x) { return x.model->output_names; })
      .def("name_outputs", name_outputs)
      .def("rename_weights", rename_weights)
      .def("set_custom_opsets",
           [](Exported& x, const std::map<std::string, int>& opsets) {
             for (const auto& [domain, version] : opsets) x.model->custom_opsets[domain] = version;
           })
      .def("add_vouched",
           [](Exported& x, const std::string& line) {
             std::string& lines = x.model->metadata["symport.vouched"];
             lines += (lines.empty() ? "" : "\n") + line;
           })
      .def("write_to_path", write_to_path)
      .def("write_to_stream", write_to_stream)
      .def("__str__", [](const Exported& x) { return to_text(x.model->graph()); });
  module.def("export_program", export_python_program);
  module.def("as_stored", py::overload_cast<AtenTensors>(as_stored));
  module.attr("OPSETS") =
      py::module_::import("builtins").attr("range")(kOldestOpset, kNewestOpset + 1);
}

}  // namespace symport
