#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include <set>
#include "exporter/options.h"
#include "symbolics/registry.h"

namespace symport {

// A call in terms of other operators. The graph takes the call's arguments, and gives its outputs
// and then a bool for each condition under which it is right.
struct Decomposition {
  Model model;
  Strings conditions;
};

// What some source says that a call's tensor results are. It leaves open a type that has no shape,
// and an axis that is Type::kVaries.
struct Claim {
  Types types;
  bool is_binding = false;  // if it proves false, that is an error and no reason to look further
};

// What lowering asks of the rest of the exporter. Each of these may be empty.
struct LoweringHooks {
  // The user's symbolic for a call, which comes before ours. Null if there is none.
  std::function<const Entry*(const Call&)> user_symbolic = {};
  // PyTorch's own decomposition of a call. Null if there is none; may raise Unsupported.
  std::function<std::shared_ptr<const Decomposition>(const Call&, const DimTable&)> decompose = {};
  // The types of a call's tensor results. Each axis is by the first claim that runs at several
  // sizes bear out, or else fitted to those runs.
  std::function<Types(const Call&, const std::vector<Claim>&, DimTable&)> observed_types = {};
  // The claim of an operator's fake or meta kernel; empty if it has none.
  ResultRule fake_types = {};
  // Raises if the user has asked to stop.
  std::function<void()> checkpoint = {};
  // Dynamic axes that are to have these sizes, whatever the trace had.
  std::map<std::string, int64_t> fixed_axes = {};
  // Dynamic axes that the file requires not to be empty.
  std::set<std::string> positive_axes = {};
  // See Lowered::irregular.
  std::set<std::string> irregular = {};
};

// On an aten::kEscape: the file is to raise, with this text, unless the value is as in kExpected.
inline constexpr const char* kRequire = "require";
inline constexpr const char* kExpected = "expected";
// On any node: which of the Assumptions that its symbolic makes the file is to check. They go by
// position, since the names of sizes in their texts change once the node is part of an If.
inline constexpr const char* kEnforce = "enforce";

// On an operator: what each argument that is a computed float was in the trace, and NaN for others.
inline constexpr const char* kExamples = "examples";
// The text of the Assumption that an integer does not overflow.
inline constexpr const char* kFitsInt64 = "an integer to fit in 64 bits";

// On an aten::kIf whose "else" was traced on other inputs: the sizes that their axes had.
inline constexpr const char* kElseAxes = "else_axes";
inline constexpr const char* kElseSizes = "else_sizes";

struct Lowered {
  // An Assumption, and the ATen-level node whose symbolic made it.
  struct Assumed {
    Assumption assumption;
    Node* node;
    int64_t position;  // among that node's
  };

  std::unique_ptr<Model> model;
  // What each ATen-level value became, by its id.
  Operands operands;
  std::vector<Assumed> assumptions;
  // The conditions under which scripted code does not raise.
  std::vector<std::pair<std::string, Location>> assertions = {};
  // What leaves the graph at each aten::kEscape.
  std::unordered_map<const Node*, Value> escapes = {};
  // The ATen-level nodes that became custom nodes.
  std::vector<Node*> custom_calls = {};
  // The carried sizes and numbers of Python's loops for which no formula holds.
  std::set<std::string> irregular = {};
  // For each of those loops, the least Value::id() of what follows its Loop.
  std::unordered_map<const Node*, size_t> loop_ends = {};
  // The graph has a further, last output, which counts the checks that fail.
  bool has_checks = false;
  // The least precise type that autocast used inside an operator. The graph need not have it.
  DType coarsest_inside = DType::Float64;

  const Operand& operand(Value aten) const { return operands.at(aten.id()); }
};

// Lowers an ATen-level graph without mutation to canonical ONNX. It goes on past a failure, and
// then raises once, listing each operator that a result needs and that has no translation.
Lowered lower(const Model& aten, const ExportOptions& options, const Registry& registry,
              const LoweringHooks& hooks);

}  // namespace symport
