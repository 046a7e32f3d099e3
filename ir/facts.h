#pragma once

#include <map>

#include "ir/size_set.h"

namespace symport {

// Conditions on sizes that are known to hold, and what follows from them.
class Facts {
 public:
  void add(const Condition& condition);
  // True and false are proofs.
  std::optional<bool> decide(const Condition& condition) const;
  // All that the facts allow for the one size of the condition, if that holds too. There may be
  // more than they allow, and never fewer.
  std::optional<SizeSet> sizes_where(const Condition& condition) const;

 private:
  bool refutes(const Condition& condition) const;
  bool refutes_by_form(const Condition& condition) const;

  std::vector<Condition> known_;
  std::map<int, SizeSet> sizes_;  // by symbol
};

}  // namespace symport
