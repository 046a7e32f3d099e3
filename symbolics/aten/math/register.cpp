#include "symbolics/families.h"

namespace symport {

void register_math(Registry& /*registry*/) {}

}  // namespace symport
