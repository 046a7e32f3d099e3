// Dimensions as text.
#include <fmt/ranges.h>

#include "ir/dim.h"

namespace symport {
namespace {

std::string bracketed(const Dim& dim) {
  const std::string text = to_string(dim);
  // An axis may have a name such as "past + 1".
  const bool is_formula = dim.symbol() && text.find_first_of("+-*/") != std::string::npos;
  return dim.is_constant() || (dim.atom() && !is_formula) ? text : fmt::format("({})", text);
}

std::string atom_text(const Atom& atom) {
  if (atom.kind == Atom::Kind::Symbol) return atom.symbol->name;
  if (atom.kind == Atom::Kind::FloorDiv) {
    return fmt::format("floor({}/{})", bracketed(atom.operands[0]), bracketed(atom.operands[1]));
  }
  std::vector<std::string> operands;
  for (const Dim& operand : atom.operands) operands.push_back(to_string(operand));
  const char* name = atom.kind == Atom::Kind::Min   ? "min"
                     : atom.kind == Atom::Kind::Max ? "max"
                                                    : "broadcast";
  return fmt::format("{}({})", name, fmt::join(operands, ", "));
}

}  // namespace

std::string to_string(const Dim& dim) {
  std::string text;
  const auto append = [&](int64_t coefficient, std::vector<std::string> factors) {
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    const std::string magnitude = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (magnitude != "1" || factors.empty()) factors.insert(factors.begin(), magnitude);
    text += fmt::to_string(fmt::join(factors, "*"));
  };
  for (const Term& term : dim.terms()) {
    std::vector<std::string> factors;
    for (const Atom& factor : term.factors) {
      const bool is_operand = factor.kind == Atom::Kind::Symbol && !dim.symbol();
      factors.push_back(is_operand ? bracketed(Dim(factor)) : atom_text(factor));
    }
    append(term.coefficient, std::move(factors));
  }
  if (dim.constant_term() != 0 || text.empty()) append(dim.constant_term(), {});
  return text;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> dims;
  for (const Dim& dim : shape) dims.push_back(to_string(dim));
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

}  // namespace symport
