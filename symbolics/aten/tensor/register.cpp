#include "symbolics/families.h"

namespace symport {

void register_tensor(Registry& /*registry*/) {}

}  // namespace symport
