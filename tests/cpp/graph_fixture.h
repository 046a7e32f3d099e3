#pragma once

#include <gtest/gtest.h>

#include <string>

#include "ir/ops.h"
#include "ir/text.h"

namespace symport {

// A model with a builder and two dynamic sizes.
class GraphTest : public testing::Test {
 protected:
  // Inputs are called a, b, c and so on.
  Value input(const Shape& shape, DType dtype = DType::Float32) {
    const std::string name(1, static_cast<char>('a' + model.graph().inputs().size()));
    const Value value = model.graph().add_input({dtype, shape}, name);
    g.note_sizes(value);
    return value;
  }

  // The graph's text from its first node to its results, on a new line and without the margin.
  std::string body() const {
    const std::string whole = to_text(model.graph());
    std::string text = whole.substr(whole.find('\n'), whole.rfind("\n}") - whole.find('\n'));
    for (size_t at = 0; (at = text.find("\n  ", at)) != std::string::npos;) text.erase(++at, 2);
    return text;
  }

  Model model;
  Builder g{model.graph()};
  Dim n = model.dims.named("n");
  Dim t = model.dims.named("t");
};

}  // namespace symport
