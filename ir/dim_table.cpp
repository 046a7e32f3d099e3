// Making symbols.
#include <fmt/format.h>

#include "ir/dim.h"

namespace symport {

Dim DimTable::make(std::string name, bool from_input, bool may_be_negative, bool is_positive) {
  Symbol symbol{next_id_++, std::move(name), from_input, may_be_negative, is_positive};
  return Dim(Atom{Atom::Kind::Symbol, std::make_shared<const Symbol>(std::move(symbol)), {}});
}

Dim DimTable::named(const std::string& name, bool is_positive) {
  const auto found = named_.find(name);
  if (found != named_.end()) return found->second;
  return named_[name] = make(name, true, false, is_positive);
}

std::string DimTable::unused_name() {
  std::string name = fmt::format("n{}", next_id_);
  while (named_.contains(name)) name += '_';
  return name;
}

Dim DimTable::fresh() { return make(unused_name(), false, false); }
Dim DimTable::fresh_integer() { return make(unused_name(), false, true); }

}  // namespace symport
