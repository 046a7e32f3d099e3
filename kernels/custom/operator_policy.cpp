#include "kernels/custom/operator_policy.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "ir/error.h"

namespace symport {
namespace {

using Words = std::initializer_list<std::string_view>;

// Whether one of the words, or runs of words, stands between underscores in the name.
bool mentions(std::string_view name, Words words) {
  const std::string padded = fmt::format("_{}_", name);
  return std::ranges::any_of(words, [&](std::string_view word) {
    return padded.find(fmt::format("_{}_", word)) != std::string::npos;
  });
}

// PyTorch's machinery for communication, compilation and debugging.
bool is_machinery(std::string_view space) {
  const Words spaces{"_dtensor", "_inductor_test", "debug_mode_ops", "debugprims",    "export",
                     "fsdp",     "inductor",       "inductor_prims", "profiler",      "prim",
                     "prims",    "streams",        "symm_mem",       "static_runtime"};
  return mentions(space, {"c10d"}) || std::ranges::find(spaces, space) != spaces.end();
}

bool names_a_file(std::string_view name, const c10::Argument& argument) {
  const Words places{"file",  "files",     "filename", "filenames", "filepath", "fname", "path",
                     "paths", "directory", "dir",      "folder",    "url",      "uri"};
  const bool is_text = argument.type()->str().starts_with("str");
  return is_text && (mentions(argument.name(), places) || mentions(name, places) ||
                     mentions(name, {"load", "save", "read", "write", "open"}));
}

bool skips_checks(std::string_view name) {
  return mentions(name, {"print", "set", "resize", "reshape_alias", "unsafe"}) &&
         !mentions(name, {"unsafe_view", "unsafe_chunk", "unsafe_split"});
}

}  // namespace

void require_harmless(const c10::FunctionSchema& schema) {
  const std::string_view whole = schema.name();
  const std::string_view space = whole.substr(0, whole.find("::"));
  const std::string_view name = whole.substr(std::min(space.size() + 2, whole.size()));
  const auto refuse = [&](std::string_view reason) {
    fail("a model may not call the operator {}, which {}", whole, reason);
  };
  if (std::ranges::any_of(schema.arguments(), [&](const c10::Argument& argument) {
        return names_a_file(name, argument);
      })) {
    refuse("takes the name of a file");
  }
  if (is_machinery(space)) refuse("belongs to PyTorch's own machinery");
  if (space == "aten" && skips_checks(name)) refuse("reaches beyond its tensors' elements");
}

}  // namespace symport
