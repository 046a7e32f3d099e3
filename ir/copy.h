#pragma once

#include "ir/graph.h"

namespace symport {

// With the nodes in the same order. It shares the constants' data.
std::unique_ptr<Model> copy_of(const Model& model);

}  // namespace symport
