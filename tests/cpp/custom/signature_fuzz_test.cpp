#include <gtest/gtest.h>

#include <random>

#include "ir/error.h"
#include "kernels/custom/signature.h"

namespace symport {
namespace {

class AnyAttributes final : public AttributeReader {
 public:
  explicit AnyAttributes(std::string signature) : signature_(std::move(signature)) {}

  std::string text(const std::string& /*name*/) const override { return signature_; }
  int64_t integer(const std::string& /*name*/) const override { return 1; }
  Ints integers(const std::string& /*name*/) const override { return {1, 2}; }
  Reals reals(const std::string& name) const override { return Reals(name.size() % 3); }

 private:
  std::string signature_;
};

void collect_inputs(const Form& form, std::vector<size_t>& inputs) {
  if (form.kind != Form::Kind::Constant && form.kind != Form::Kind::List) {
    inputs.push_back(form.input);
  }
  for (const Form& item : form.items) collect_inputs(item, inputs);
}

TEST(Signatures, AreReadOrRefusedWhenMutated) {
  const std::vector<std::string> pieces{"",        " ",      ":",  "[",    "]",     {'\0'},
                                        "tensor ", "floats", "x:", "\xff", "[[[[[["};
  std::mt19937 random(0);
  int read = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = "x:tensor bias:none size:[int [number complex] str] gain:float on:bool";
    for (int edit = 0; edit <= round % 3; ++edit) {
      const size_t at = random() % text.size();
      const size_t count = random() % 4;
      text.replace(at, count, pieces[random() % pieces.size()]);
    }
    try {
      std::vector<size_t> inputs;
      for (const auto& [name, form] : read_signature(AnyAttributes(text))) {
        collect_inputs(form, inputs);
      }
      std::ranges::sort(inputs);
      for (size_t i = 0; i < inputs.size(); ++i) ASSERT_EQ(inputs[i], i) << text;
      ++read;
    } catch (const ExportError&) {
      continue;
    }
  }
  EXPECT_GT(read, 100);
}

TEST(Signatures, AreRefusedWhenNestedTooDeeply) {
  EXPECT_THROW(read_signature(AnyAttributes("x:" + std::string(1000000, '['))), ExportError);
}

}  // namespace
}  // namespace symport
