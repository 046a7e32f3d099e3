#include "ir/attributes.h"

#include <algorithm>

#include "ir/error.h"

namespace symport {
namespace {

template <typename T>
const T& required(const Attributes& attributes, std::string_view name) {
  const Attribute* attribute = attributes.find(name);
  if (!attribute) fail("the attribute '{}' is missing", name);
  const T* content = std::get_if<T>(&attribute->content);
  if (!content) fail("the attribute '{}' has the wrong type", name);
  return *content;
}

template <typename T>
T or_else(const Attributes& attributes, std::string_view name, T fallback) {
  return attributes.has(name) ? required<T>(attributes, name) : std::move(fallback);
}

}  // namespace

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) set(attribute);
}

const Attribute* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &Attribute::name);
  return found == items_.end() ? nullptr : &*found;
}

void Attributes::set(Attribute attribute) {
  erase(attribute.name);
  const auto place = std::ranges::lower_bound(items_, attribute.name, {}, &Attribute::name);
  items_.insert(place, std::move(attribute));
}

void Attributes::erase(std::string_view name) {
  std::erase_if(items_, [&](const Attribute& attribute) { return attribute.name == name; });
}

int64_t Attributes::integer(std::string_view name) const { return required<int64_t>(*this, name); }
double Attributes::real(std::string_view name) const { return required<double>(*this, name); }
const Ints& Attributes::integers(std::string_view name) const {
  return required<Ints>(*this, name);
}
const Reals& Attributes::reals(std::string_view name) const { return required<Reals>(*this, name); }
Graph& Attributes::graph(std::string_view name) const { return *required<Graph*>(*this, name); }

const std::string& Attributes::text(std::string_view name) const {
  return required<std::string>(*this, name);
}

const Strings& Attributes::texts(std::string_view name) const {
  return required<Strings>(*this, name);
}

const Tensor& Attributes::tensor(std::string_view name) const {
  return required<Tensor>(*this, name);
}

int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  return or_else(*this, name, fallback);
}

double Attributes::real(std::string_view name, double fallback) const {
  return or_else(*this, name, fallback);
}

std::string Attributes::text(std::string_view name, std::string fallback) const {
  return or_else(*this, name, std::move(fallback));
}

Ints Attributes::integers(std::string_view name, Ints fallback) const {
  return or_else(*this, name, std::move(fallback));
}

Reals Attributes::reals(std::string_view name, Reals fallback) const {
  return or_else(*this, name, std::move(fallback));
}

Strings Attributes::texts(std::string_view name, Strings fallback) const {
  return or_else(*this, name, std::move(fallback));
}

}  // namespace symport
