#pragma once

namespace symport::linalg {

// On a node that gives singular vectors or eigenvectors: the model's results do not depend on their
// signs, so a translation need not give PyTorch's.
inline constexpr const char* kAnySigns = "any_signs";

}  // namespace symport::linalg
