#pragma once

#include <span>

#include "passes/onnx/targets/target.h"

namespace symport::targets {

struct Family {
  Target::Runtime runtime;
  std::string_view key;
  std::string_view title;
  // The releases that the tables were made from. A later one is taken to be like the newest.
  Release oldest;
  Release newest;
};

struct Opset {
  Target::Runtime runtime;
  Release since;
  int newest;
};

// What a node must be like for a row to apply.
enum class When : uint8_t {
  Always,
  Type,       // an input has one of the types that are named
  Computed,   // the input at that place is no constant
  Given,      // the input at that place is not left out
  Outputs,    // there are more outputs than that
  RankIsNot,  // of the first input; several ranks may be named
  Attribute,  // "name=value" is set, or "name" is set to anything
  OtherThan,  // of "name=a b", the attribute is set and holds something besides a and b
  Quantized,  // the zero point is not known to be an int8
};

inline constexpr Release kNever{1'000'000, 0};

struct Limit {
  Target::Runtime runtime;
  Release until;         // the first release without it
  std::string_view ops;  // "*" stands for all
  When when = When::Always;
  std::string_view what = {};
  std::string_view words = "has no such operator";
};

std::span<const Family> families();
std::span<const Opset> opsets();
std::span<const Limit> limits();

}  // namespace symport::targets
