// The runtime that a file is meant for, and what it does not take. docs/runtimes.md has the
// sources.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace symport {

// As much of a node as a table asks about. It may be from any exporter's file.
struct NodeFacts {
  struct Input {
    bool is_given = false;
    bool is_constant = false;
    DType dtype = DType::Undefined;
    int64_t rank = -1;  // unless it is known
  };

  std::string op;
  std::vector<Input> inputs = {};
  size_t outputs = 1;
  std::map<std::string, std::string> attributes = {};  // a list has spaces between its items

  static NodeFacts of(const Node& node);
};

struct Release {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Release&) const = default;
};

class Target {
 public:
  enum class Runtime : uint8_t { OnnxRuntime, TensorRt, OpenVino, OpenCv, Tract };

  // From a text such as "tract" or "tensorrt:8.6". Without a release, it is the newest in the
  // table.
  static Target named(std::string_view text);
  static std::optional<Target> of(const Model& model);
  // The file says so too.
  void assign_to(Model& model) const;

  Runtime runtime() const { return runtime_; }
  Release release() const { return release_; }
  std::string key() const;    // such as "tensorrt"
  std::string title() const;  // such as "TensorRT 8.6"
  int newest_opset() const;

  // Words that follow the title, such as "has no such operator". Empty if it takes the node.
  std::string objection(const NodeFacts& node) const;

 private:
  Target(Runtime runtime, Release release) : runtime_(runtime), release_(release) {}

  Runtime runtime_;
  Release release_;
};

bool is_for(const Model& model, Target::Runtime runtime);

}  // namespace symport
