#include "symbolics/families.h"

namespace symport {

void add_all(Registry& registry, std::initializer_list<std::string_view> names,
             const Symbolic& symbolic, std::string_view space) {
  for (const std::string_view name : names)
    registry.add(fmt::format("{}{}", space, name), symbolic);
}

const Registry& builtin_registry() {
  static const Registry builtins = [] {
    Registry registry;
    register_math(registry);
    register_tensor(registry);
    register_nn(registry);
    register_vision(registry);
    register_linalg(registry);
    register_complex(registry);
    register_quantized(registry);
    return registry;
  }();
  return builtins;
}

}  // namespace symport
