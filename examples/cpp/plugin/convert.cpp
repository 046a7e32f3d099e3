// Converts a TorchScript archive that takes one float32 matrix, with no Python in the process.
//
//   convert model.pt COLUMNS model.onnx [libplugin.so ...]
#include <ATen/ops/randn.h>
#include <symport.h>

#include <iostream>
#include <string>

int main(int count, char** arguments) {
  if (count < 4) {
    std::cerr << "usage: convert ARCHIVE COLUMNS FILE [PLUGIN...]\n";
    return 2;
  }
  try {
    symport::Registry registry = symport::builtin_registry();
    for (int i = 4; i < count; ++i) symport::load_plugin(arguments[i], registry);

    symport::ScriptOptions options;
    options.exporting.inputs = {{.name = "x", .dynamic_axes = {{0, "batch"}}}};
    const at::Tensor example = at::randn({3, std::stoi(arguments[2])});
    const symport::Report report =
        symport::export_script(arguments[1], {example}, arguments[3], options, registry);

    for (const auto& run : report.verified) std::cout << "verified on " << run.inputs << '\n';
    for (const auto& node : report.custom_nodes) std::cout << "custom node " << node << '\n';
    for (const auto& warning : report.warnings) std::cout << "warning: " << warning << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
