#include "ir/shape_rules/rules.h"

#include "ir/shape_rules/families.h"

namespace symport {
namespace {

ShapeRules make_standard_rules() {
  ShapeRules rules;
  shape_rules::register_elementwise(rules);
  shape_rules::register_reduction(rules);
  shape_rules::register_layout(rules);
  shape_rules::register_indexing(rules);
  shape_rules::register_creation(rules);
  shape_rules::register_linear_algebra(rules);
  shape_rules::register_convolution(rules);
  shape_rules::register_image(rules);
  shape_rules::register_layers(rules);
  shape_rules::register_sequence(rules);
  return rules;
}

}  // namespace

const ShapeRules& standard_shape_rules() {
  static const ShapeRules rules = make_standard_rules();
  return rules;
}

}  // namespace symport
