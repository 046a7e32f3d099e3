#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/tensor.h"

namespace symport {

class Graph;

using Strings = std::vector<std::string>;

struct Attribute {
  using Content = std::variant<int64_t, double, std::string, Ints, Reals, Strings, Tensor, Graph*>;

  Attribute(std::string key, Content value) : name(std::move(key)), content(std::move(value)) {}
  template <std::integral T>
  Attribute(std::string key, T value)
      : name(std::move(key)), content(static_cast<int64_t>(value)) {}
  Attribute(std::string key, DType value) : Attribute(std::move(key), static_cast<int>(value)) {}

  bool operator==(const Attribute&) const = default;

  std::string name;
  Content content;
};

// A node's attributes, sorted by name. A getter without a fallback raises if the name is missing.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  void set(Attribute attribute);
  void erase(std::string_view name);

  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  double real(std::string_view name) const;
  double real(std::string_view name, double fallback) const;
  const std::string& text(std::string_view name) const;
  std::string text(std::string_view name, std::string fallback) const;
  const Ints& integers(std::string_view name) const;
  Ints integers(std::string_view name, Ints fallback) const;
  const Reals& reals(std::string_view name) const;
  Reals reals(std::string_view name, Reals fallback) const;
  const Strings& texts(std::string_view name) const;
  Strings texts(std::string_view name, Strings fallback) const;
  DType dtype(std::string_view name) const { return static_cast<DType>(integer(name)); }
  const Tensor& tensor(std::string_view name) const;
  Graph& graph(std::string_view name) const;

  bool empty() const { return items_.empty(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Attribute> items_;
};

}  // namespace symport
