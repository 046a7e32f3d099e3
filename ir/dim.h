#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace symport {

struct Atom;
struct Term;

// An integer that is known only at run time: a dynamic axis, or a size that depends on data.
struct Symbol {
  int id = 0;  // in order of creation within one DimTable
  std::string name;
  bool from_input = false;
  bool may_be_negative = false;
  bool is_positive = false;  // the file checks that
};

// Values of symbols, by id.
using Sizes = std::unordered_map<int, int64_t>;

// An integer expression in normal form: a polynomial over symbols, floor divisions, minima, maxima
// and broadcasts. `==` compares forms, so true is a proof and false proves nothing.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(Atom atom);
  Dim(int64_t constant, std::vector<Term> terms);

  bool is_constant() const { return terms_ == nullptr; }
  std::optional<int64_t> constant() const;
  // The symbol, if the expression is exactly one.
  const Symbol* symbol() const;
  // The atom, if the expression is exactly one.
  const Atom* atom() const;

  int64_t constant_term() const { return constant_; }
  const std::vector<Term>& terms() const;

  // Nothing if a symbol is missing from `sizes`, or on a division by zero.
  std::optional<int64_t> evaluate(const Sizes& sizes) const;
  // `replacement` returns nothing for the symbols that stay.
  Dim substitute(const std::function<std::optional<Dim>(const Symbol&)>& replacement) const;
  bool any_symbol(const std::function<bool(const Symbol&)>& test) const;

  size_t hash() const;

  friend bool operator==(const Dim& a, const Dim& b);

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

  Kind kind = Kind::Symbol;
  std::shared_ptr<const Symbol> symbol;
  std::vector<Dim> operands;
};

struct Term {
  int64_t coefficient = 1;
  std::vector<Atom> factors;  // sorted
};

// An arbitrary but fixed order of forms, for normal forms and ordered containers.
std::strong_ordering compare_forms(const Dim& a, const Dim& b);

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
inline int64_t floored_ratio(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim mod(const Dim& a, const Dim& b);  // with the sign of b, as in Python
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
// The size of two axes broadcast together.
Dim broadcast(const Dim& a, const Dim& b);

bool provably_nonnegative(const Dim& dim);
bool provably_less_equal(const Dim& a, const Dim& b);
bool provably_less(const Dim& a, const Dim& b);
inline bool provably_different(const Dim& a, const Dim& b) {
  return provably_less(a, b) || provably_less(b, a);
}

// Such as "2*batch + 1". This is also the name that the axis has in the file.
std::string to_string(const Dim& dim);

using Shape = std::vector<Dim>;

Dim product(const Shape& shape);
Shape to_shape(const std::vector<int64_t>& sizes);
// Nothing if any axis is not a constant.
std::optional<std::vector<int64_t>> constant_sizes(const Shape& shape);
// NumPy's broadcasting of two shapes.
Shape broadcast(const Shape& a, const Shape& b);
std::string to_string(const Shape& shape);

// The symbols of one model, and the values that they had in the example.
class DimTable {
 public:
  // The same name gives the same symbol, as it was first made.
  Dim named(const std::string& name, bool is_positive = false);
  // A size that depends on data.
  Dim fresh();
  // An integer read from data, of either sign.
  Dim fresh_integer();

  // Symbols made from now on have this id or a greater one.
  int next_id() const { return next_id_; }

  const Sizes& example() const { return example_; }
  void set_example(const Symbol& symbol, int64_t value) { example_[symbol.id] = value; }

 private:
  Dim make(std::string name, bool from_input, bool may_be_negative, bool is_positive = false);
  std::string unused_name();

  int next_id_ = 0;
  std::unordered_map<std::string, Dim> named_;
  Sizes example_;
};

}  // namespace symport

template <>
struct std::hash<symport::Dim> {
  size_t operator()(const symport::Dim& dim) const { return dim.hash(); }
};
