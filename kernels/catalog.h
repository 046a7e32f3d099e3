#pragma once

#include <string>

namespace symport::reference {

// Whether a reference kernel runs this standard operator. If and Loop need none.
bool has_kernel(const std::string& op);

}  // namespace symport::reference
