#pragma once

#include "exporter/precision/survey.h"

namespace symport::precision {

// Makes the layers compute in float16, and what follows from them as far as that is safe. The
// caches become float16 too; other inputs and outputs keep their types. Gives the layers' nodes
// that stay float32 since they would overflow.
std::vector<const Node*> narrow(Model& model, const std::vector<const Layer*>& layers,
                                const Sights& sights);

}  // namespace symport::precision
