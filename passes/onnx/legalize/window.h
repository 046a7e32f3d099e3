// The attributes that convolutions and pools share.
#pragma once

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {

struct Window {
  explicit Window(const Site& s)
      : rank(s[0].rank() - 2),
        strides(s.attributes.integers("strides", Ints(rank, 1))),
        dilations(s.attributes.integers("dilations", Ints(rank, 1))),
        pads(s.attributes.integers("pads", Ints(2 * rank, 0))),
        groups(s.attributes.integer("group", 1)) {}

  int64_t rank;
  Ints strides, dilations, pads;
  int64_t groups;
};

inline bool has_implied_pads(const Site& s) {
  return s.attributes.text("auto_pad", "").starts_with("SAME") || s.attributes.has("output_shape");
}

}  // namespace symport::legal
