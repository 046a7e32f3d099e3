#include "ir/shape_rules/rules.h"

namespace symport {

const ShapeRules& standard_shape_rules() {
  static const ShapeRules rules;
  return rules;
}

}  // namespace symport
