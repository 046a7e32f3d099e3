#pragma once

#include "exporter/workbench.h"

namespace symport {

// Axes with one label have one size in the file, but users also give one label to unrelated axes.
// Warns where the model takes different sizes, and the graph then gives another answer.
void warn_of_loose_labels(Workbench& bench, const Compiled& compiled);

}  // namespace symport
