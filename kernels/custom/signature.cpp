#include "kernels/custom/signature.h"

#include "ir/custom_format.h"
#include "ir/error.h"

namespace symport {
namespace {

constexpr int kDeepestList = 8;

Form constant(c10::IValue value) { return {Form::Kind::Constant, std::move(value)}; }

template <typename Number>
Form constants(const std::vector<Number>& values) {
  Form list{Form::Kind::List};
  for (const Number value : values) list.items.push_back(constant(value));
  return list;
}

class Parser {
 public:
  explicit Parser(const AttributeReader& attributes)
      : attributes_(attributes), text_(attributes.text(custom_format::kSignature)), rest_(text_) {}

  std::map<std::string, Form> read_arguments() {
    std::map<std::string, Form> arguments;
    while (!rest_.empty()) {
      const std::string name = read_word();
      if (!skip(':')) reject();
      if (!arguments.emplace(name, read_form(custom_format::attribute_of(name), 0)).second) {
        reject();
      }
    }
    return arguments;
  }

 private:
  Form read_form(const std::string& attribute, int depth) {
    if (skip('[')) return read_list(attribute, depth + 1);
    const std::string word = read_word();
    if (word == "tensor") return {Form::Kind::Tensor, {}, next_input_++};
    if (word == "complex") return {Form::Kind::Complex, {}, next_input_++};
    if (word == "number") return {Form::Kind::Number, {}, next_input_++};
    if (word == "none") return {};
    if (word == "bool") return constant(attributes_.integer(attribute) != 0);
    if (word == "int") return constant(attributes_.integer(attribute));
    if (word == "str") return constant(attributes_.text(attribute));
    if (word == "ints") return constants(attributes_.integers(attribute));
    if (word == "floats") return constants(attributes_.reals(attribute));
    if (word != "float") reject();
    const Reals values = attributes_.reals(attribute);
    if (values.size() != 1) fail("the attribute '{}' must hold one number", attribute);
    return constant(values.front());
  }

  Form read_list(const std::string& attribute, int depth) {
    if (depth > kDeepestList) reject();
    Form list{Form::Kind::List};
    while (!skip(']')) {
      list.items.push_back(read_form(fmt::format("{}.{}", attribute, list.items.size()), depth));
    }
    return list;
  }

  std::string read_word() {
    const std::string word(rest_.substr(0, rest_.find_first_of(" :[]")));
    if (word.empty()) reject();
    advance(word.size());
    return word;
  }

  bool skip(char mark) {
    if (!rest_.starts_with(mark)) return false;
    advance(1);
    return true;
  }

  void advance(size_t count) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', count), rest_.size()));
  }

  [[noreturn]] void reject() const { fail("the signature is malformed: {}", text_); }

  const AttributeReader& attributes_;
  std::string text_;
  std::string_view rest_;
  size_t next_input_ = 0;
};

}  // namespace

std::map<std::string, Form> read_signature(const AttributeReader& attributes) {
  return Parser(attributes).read_arguments();
}

}  // namespace symport
