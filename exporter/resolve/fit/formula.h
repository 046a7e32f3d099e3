#pragma once

#include <optional>
#include <vector>

#include "ir/tensor.h"

namespace symport {

// A number as a function of the features f and g.
struct Formula {
  enum class Kind : uint8_t {
    Affine,    // a*f + b
    FloorDiv,  // floor((f + b) / a)
    Power,     // a * f^b
    Sum,       // f + a*g + b
    Product,   // a*f*g
    Quotient,  // a*f/g
    Floor,     // floor(a*f), for a real a
  };

  Kind kind;
  size_t f;
  size_t g;
  double a;
  double b;
};

// The simplest formula that gives `target` in every observation, trying features in their order.
// `features[i][k]` is feature i in observation k. A formula counts only if the observations hold
// more distinct cases than it has free numbers, so it is confirmed on one that did not shape it.
// With `integral`, all but Floor have whole coefficients.
std::optional<Formula> fit(const Reals& target, const std::vector<Reals>& features, bool integral);

bool is_constant(const Reals& values);

}  // namespace symport
