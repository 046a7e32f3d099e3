#include "bindings/plugins.h"

#include <pybind11/stl/filesystem.h>

#include "api/symport.h"

namespace symport {

Registry& process_registry() {
  static Registry registry = builtin_registry();
  return registry;
}

void bind_plugins(py::module_& module) {
  module.def("load_plugin", [](const std::filesystem::path& library) {
    load_plugin(library, process_registry());
  });
}

}  // namespace symport
