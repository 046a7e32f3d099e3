#include "exporter/ancestors.h"

#include <algorithm>

namespace symport {

void add_ancestors(Values pending, std::unordered_set<Value>& found, bool through_sizes) {
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!value || !found.insert(value).second || !value.producer()) continue;
    if (!through_sizes && value.producer("aten::size")) continue;
    for (const Values& more : {value.producer()->inputs(), captured_values(*value.producer())}) {
      pending.insert(pending.end(), more.begin(), more.end());
    }
  }
}

bool follows_inputs(Value value, bool through_sizes) {
  std::unordered_set<Value> sources;
  add_ancestors({value}, sources, through_sizes);
  return std::ranges::any_of(sources, [](Value x) { return !x.producer() && !x.constant(); });
}

}  // namespace symport
