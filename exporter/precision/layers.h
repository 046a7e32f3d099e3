// A model's weights, with the nodes that use them. Each is stored in one width.
#pragma once

#include "ir/graph.h"

namespace symport::precision {

// A smaller weight saves less than its scales and nodes cost.
inline constexpr int64_t kFewestElements = 64;

// From the narrowest on.
enum class Width : uint8_t { Int4, Int8, Half, Full };

struct Layer {
  enum class Role : uint8_t {
    Product,  // x times a matrix
    Lookup,   // rows by their index
    Convolution,
    Other,
  };
  struct User {
    Node* node;
    Role role;
    size_t place;  // of the weight among its inputs
  };

  Value weight;
  std::vector<User> users;
  // Of a matrix that products or lookups alone use: whether it has a row for each result.
  std::optional<bool> has_result_rows = {};

  std::string name() const {
    return weight.name().empty() ? "a weight of " + to_string(weight.shape()) : weight.name();
  }
  int64_t count() const { return weight.constant()->count(); }
};

// The float32 weights that only such nodes use. A copy of the model gives them in the same order.
std::vector<Layer> find_layers(const Model& model);

std::vector<Node*> nodes_in_order(const Model& model);

}  // namespace symport::precision
