// The names that symport's custom nodes have in a file. docs/custom-nodes-format.md defines them,
// and stored files depend on them, so none may change its meaning.
#pragma once

#include <string>

namespace symport::custom_format {

inline constexpr char kDomain[] = "ai.symport";
inline constexpr int kVersion = 1;

inline constexpr char kOperatorNode[] = "ai.symport::Operator";
inline constexpr char kFunctionNode[] = "ai.symport::Function";

// Attributes of a Function node.
inline constexpr char kFunction[] = "function";
inline constexpr char kArguments[] = "arguments";
inline constexpr char kWritten[] = "written";
// In a trace only: how many of the last inputs are numbers that the function got as plain Python.
inline constexpr char kLifted[] = "lifted";

// In the IR only: a subgraph that the writer puts in the place of the node that holds it.
inline constexpr char kWrittenAs[] = "written_as";
// In the IR only: the attributes "table[000]", "table[001]" and so on are one list of tensors.
inline constexpr char kItemMark = '[';
// In the IR only: metadata of a stand-in that merely gives shapes, and so is not stored.
inline constexpr char kPlaceholderKey[] = "symport.placeholder";
// Metadata of the nodes so written: all share a group, and the last holds the node they replace.
inline constexpr char kGroupKey[] = "symport.group";
inline constexpr char kStandInKey[] = "symport.stand_in";

// In the IR only: metadata of a node that is written under its operator's own name.
inline constexpr char kNamedKey[] = "symport.named";
// Attributes of the node so written.
inline constexpr char kInputNames[] = "symport_inputs";
inline constexpr char kInputTypes[] = "symport_input_types";
inline constexpr char kOutputTypes[] = "symport_output_types";
inline constexpr char kOutputShapes[] = "symport_output_shapes";

// Attributes of an Operator node.
inline constexpr char kOperator[] = "operator";
inline constexpr char kOverload[] = "overload";
inline constexpr char kSignature[] = "signature";
inline constexpr char kOnDevice[] = "symport.on_device";

// The attribute that holds an operator's constant argument.
inline std::string attribute_of(const std::string& argument) {
  const bool is_taken = argument == kOperator || argument == kOverload || argument == kSignature ||
                        argument == kWrittenAs;
  return is_taken ? "argument." + argument : argument;
}

}  // namespace symport::custom_format
