// symport for C++ programs and plug-ins. docs/cpp.md describes it.
#pragma once

#include <ATen/core/ivalue.h>

#include <filesystem>
#include <vector>

#include "exporter/options.h"
#include "exporter/proto/writer.h"
#include "ir/ops.h"
#include "kernels/host_kernel.h"
#include "symbolics/registry.h"

namespace torch::jit {
struct Module;
}

namespace symport {

struct ScriptOptions {
  // `inputs` has one entry for each tensor of the example, or is empty for static inputs that are
  // named after forward's arguments.
  ExportOptions exporting = {};
  WriteOptions writing = {};
  Strings output_names = {};
};

// Exports the module's forward in evaluation mode, verifies the graph against it and writes the
// file. Raises ExportError, and writes nothing, rather than write a file that it knows to be wrong.
Report export_script(const torch::jit::Module& module, const std::vector<c10::IValue>& example,
                     const std::filesystem::path& file, const ScriptOptions& options = {},
                     const Registry& registry = builtin_registry());

// The same for an archive that torch.jit.save wrote, which is loaded onto the CPU.
Report export_script(const std::filesystem::path& archive, const std::vector<c10::IValue>& example,
                     const std::filesystem::path& file, const ScriptOptions& options = {},
                     const Registry& registry = builtin_registry());

// Adds the symbolics of a library that has a SYMPORT_PLUGIN block. It stays loaded.
void load_plugin(const std::filesystem::path& library, Registry& registry);

}  // namespace symport

// Begins the function by which a plug-in adds its symbolics:
//   SYMPORT_PLUGIN(registry) { registry.add("vendor::mish", mish); }
#define SYMPORT_PLUGIN(registry)                                                 \
  extern "C" [[gnu::visibility("default")]] const char* SymportPluginVersion() { \
    return SYMPORT_VERSION;                                                      \
  }                                                                              \
  extern "C" [[gnu::visibility("default")]] void SymportRegisterPlugin(          \
      ::symport::Registry& registry)
