#include "symbolics/families.h"

namespace symport {

void register_nn(Registry& /*registry*/) {}

}  // namespace symport
