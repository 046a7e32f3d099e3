// How a value goes from one step of a Python loop to the next. Each starts with the strongest
// guess, such as that a size is the same in every step, and is corrected until a step bears it out.
// As the guess holds before the first step, that is a proof by induction.
#pragma once

#include <set>

#include "ir/builder.h"
#include "symbolics/operand.h"

namespace symport {

// The step that is being lowered.
struct Step {
  Dim index;
  int first_symbol;  // of those that mean something only in it

  Dim at(const Dim& dim, const Dim& other_index) const {
    return dim.substitute([&](const Symbol& symbol) {
      return symbol.id == index.symbol()->id ? std::optional(other_index) : std::nullopt;
    });
  }
  bool owns(const Dim& dim) const {
    return dim.any_symbol([this](const Symbol& symbol) { return symbol.id >= first_symbol; });
  }
};

// A size or an integer: `initial + index * growth`, or else irregular.
class Progression {
 public:
  Progression(Dim initial, bool is_size) : initial_(std::move(initial)), is_size_(is_size) {}

  bool is_regular() const { return growth_.has_value(); }
  void give_up() { growth_.reset(); }
  void allow_negative() { is_nonnegative_ = false; }
  // A new symbol if it is irregular.
  Dim at(const Dim& index, DimTable& dims) const;
  // Whether the guess had to change for what a step makes of it.
  bool correct(const Dim& next, const Step& step);

 private:
  Dim initial_;
  std::optional<Dim> growth_ = Dim(0);
  bool is_size_;
  bool is_nonnegative_ = provably_nonnegative(initial_);
  int corrections_ = 0;
};

class Carried {
 public:
  // It is the input and the output of the ATen-level body at that place. The names of its sizes,
  // as they are in `irregular`, start with `name`.
  Carried(Operand initial, const Graph& body, size_t place, std::string name,
          const std::set<std::string>& irregular);

  // Whether the Loop has an input and an output for it.
  bool crosses() const;
  Value initial(Builder& g) const { return flatten(g, initial_); }
  // What the body reads. It adds the input to the graph that is being built.
  Operand enter(Builder& g, const Step& step);
  Value input() const { return input_; }
  bool correct(Builder& g, const Operand& next, const Step& step);
  void give_up();
  Value flatten(Builder& g, const Operand& next) const;

  // The items that the step adds to a list, as one tensor of the same shape in each step, if the
  // Loop can stack those. Absent for anything else.
  Value scanned(Builder& g, const Operand& next) const;
  const std::optional<Type>& scanned_type() const { return scanned_; }

  // The Loop's output, and what the program then has.
  Type type_at(const Dim& index, DimTable& dims) const;
  Operand result(Builder& g, Value output, const Dim& trips) const;
  void add_irregular(std::set<std::string>& names) const;

 private:
  enum class Form : uint8_t { Integer, Tensor, Appended, Sequence };

  Type sequence_type() const;
  Operand operand_for(Builder& g, Value value, const Dim& index) const;
  bool correct_appended(Builder& g, const Operand& next, const Step& step);
  bool correct_sequence(const Operand& next, const Step& step);
  std::string name_of(size_t size) const;

  Operand initial_;
  Value traced_;
  std::string name_;
  Form form_;
  std::vector<Progression> sizes_;  // an integer's one value, or a tensor's axes
  Type sequence_;
  std::optional<Type> scanned_;
  bool scans_one_item_ = false;
  Value input_;
};

}  // namespace symport
