#include <dlfcn.h>

#include <string_view>

#include "api/symport.h"

namespace symport {

void load_plugin(const std::filesystem::path& library, Registry& registry) {
  // dlopen would search the system's folders for a bare name.
  void* handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail("the plug-in cannot be loaded: {}", dlerror());
  const auto version = reinterpret_cast<const char* (*)()>(dlsym(handle, "SymportPluginVersion"));
  const auto add = reinterpret_cast<void (*)(Registry&)>(dlsym(handle, "SymportRegisterPlugin"));
  if (!version || !add) fail("{} has no SYMPORT_PLUGIN block", library.string());
  if (std::string_view(version()) != SYMPORT_VERSION) {
    fail("{} was built against symport {}, and this is {}. Build it again.", library.string(),
         version(), SYMPORT_VERSION);
  }
  // A plug-in that raises half way adds nothing.
  Registry extended = registry;
  add(extended);
  registry = std::move(extended);
}

}  // namespace symport
