#pragma once

#include "exporter/options.h"

namespace symport {

// Has each ai.symport node written under its operator's own name, with plain attributes and the
// formulas of its shapes. It stays as that node's stand-in. docs/custom-nodes-format.md has the
// form.
void name_custom_nodes(Model& model, const decltype(ExportOptions::name_call)& name_call);

}  // namespace symport
