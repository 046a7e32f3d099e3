// Where values come from, seen through the operators that change them little or not at all.
#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include "ir/graph.h"

namespace symport::legal {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops);

// Whether each element of the results is an element of an input, or a constant.
bool moves_elements(const Node& node);
// The same, or arithmetic that costs about as much as a copy.
bool is_cheap(const Node& node);

// The number that the value is, if it is a constant of one element. Weights do not count.
std::optional<double> literal_number(Value value);
// The other operand of a Mul or a Div by such a number, or absent.
Value unscaled(Value value);
// The node that gives the value once ONNX Runtime has dropped the steps that change nothing.
Node* real_producer(Value value, std::string_view op = {});

// Visits, once each, the nodes that give these values, and goes on to the floating-point inputs of
// those for which `visit` says so. It looks into branches and loops.
void walk_upstream(Values values, const std::function<bool(Node&)>& visit);

}  // namespace symport::legal
