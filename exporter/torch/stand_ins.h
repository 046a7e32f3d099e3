// An argument of the schema type `int` or `float` cannot be symbolic. So a number that no model
// uses stands in for a traced one until the dispatcher, and tells it from an equal constant.
#pragma once

#include <set>

#include "exporter/torch/traced_number.h"

namespace symport {

class StandIns {
 public:
  c10::Scalar add(Number number, uint64_t instruction);
  // Null unless the value is a stand-in.
  Number redeem(const c10::IValue& value);
  // The instructions at which one went elsewhere, so that the program computed with it.
  std::set<uint64_t> lost() const;

 private:
  struct Entry {
    Number number;
    uint64_t instruction;
    bool is_redeemed = false;
  };
  std::vector<Entry> entries_;
};

}  // namespace symport
