#include "exporter/torch/script/script_devices.h"

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/api/module.h>

namespace symport {
namespace {

namespace jit = torch::jit;

void move_to_host(jit::Block& block) {
  for (auto next = block.nodes().begin(); next != block.nodes().end();) {
    jit::Node* node = *next++;
    for (jit::Block* inner : node->blocks()) move_to_host(*inner);
    if (node->kind() == c10::Symbol::aten("cuda")) {
      node->output()->replaceAllUsesWith(node->input(0));
      node->destroy();
      continue;
    }
    for (jit::Value* output : node->outputs()) {
      if (output->type()->kind() != c10::TypeKind::DeviceObjType) continue;
      const jit::WithInsertPoint before(node);
      output->replaceAllUsesWith(block.owningGraph()->insertConstant(c10::Device(c10::kCPU)));
    }
  }
}

}  // namespace

void move_code_to_host(const jit::Module& module) {
  for (jit::Function* function : module._ivalue()->compilation_unit()->get_functions()) {
    function->ensure_defined();
    if (const jit::GraphFunction* code = jit::tryToGraphFunction(*function))
      move_to_host(*code->graph()->block());
  }
}

}  // namespace symport
