// What follows for a guard from the sizes' algebra and from the guards before it.
#pragma once

#include "exporter/resolve/guards.h"

namespace symport {

// What is known at some point of a path.
class Knowledge {
 public:
  explicit Knowledge(Facts facts = {}) : facts_(std::move(facts)) {}

  void add(Value value, double expected, const std::optional<Condition>& condition);
  void add(const Guard& guard) { add(guard.value, guard.expected, guard.condition); }
  // Whether the value is as expected. True and false are proofs.
  std::optional<bool> decide(Value value, double expected,
                             const std::optional<Condition>& condition) const;
  std::optional<bool> decide(const Guard& guard) const {
    return guard.is_scalar() ? decide(guard.value, guard.expected, guard.condition) : std::nullopt;
  }

 private:
  Facts facts_;
  std::unordered_map<Value, double> values_;
};

// Each guard of a path, as the guards before it leave it.
struct Standing {
  enum class Kind : uint8_t { Open, Proved, Declared, Contradicted };

  Kind kind = Kind::Open;
  std::vector<size_t> premises = {};  // the open guards that its proof needs
};

// `is_premise` says whether an open guard holds for all that follows it.
std::vector<Standing> prove(const GuardedPath& path, const AxisRules& rules,
                            const std::function<bool(const Guard&)>& is_premise);

// The ranges that the user declared.
Facts declared_facts(const AxisRules& rules, DimTable& dims);

}  // namespace symport
