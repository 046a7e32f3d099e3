#include <gtest/gtest.h>

#include <random>

#include "ir/error.h"
#include "kernels/custom/operator_call.h"

namespace symport {
namespace {

class AnyAttributes final : public AttributeReader {
 public:
  explicit AnyAttributes(std::string signature, std::string op = {}, std::string overload = {})
      : signature_(std::move(signature)), op_(std::move(op)), overload_(std::move(overload)) {}

  std::string text(const std::string& name) const override {
    return name == "operator" ? op_ : name == "overload" ? overload_ : signature_;
  }
  int64_t integer(const std::string& /*name*/) const override { return 1; }
  Ints integers(const std::string& /*name*/) const override { return {1, 2}; }
  Reals reals(const std::string& name) const override { return Reals(name.size() % 3); }

 private:
  std::string signature_;
  std::string op_;
  std::string overload_;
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

TEST(Signatures, AreRunOrRefusedWhateverFormsTheyGiveAnOperator) {
  struct Operator {
    std::string name;
    std::string overload;
    std::vector<std::string> arguments;
  };
  const std::vector<Operator> operators{{"aten::add", "Tensor", {"self", "other", "alpha"}},
                                        {"aten::sum", "dim_IntList", {"self", "dim", "keepdim"}},
                                        {"aten::cat", "", {"tensors", "dim"}},
                                        {"aten::gelu", "", {"self", "approximate"}}};
  const std::vector<std::string> forms{"tensor", "complex", "number",  "none",
                                       "bool",   "int",     "ints",    "floats",
                                       "str",    "[]",      "[[int]]", "[tensor tensor]"};
  const AtenTensors inputs(2, to_aten(Tensor::from_reals(DType::Float32, {1, 2}, {1, 2})));
  std::mt19937 random(0);
  int ran = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto& [name, overload, arguments] = operators[random() % operators.size()];
    std::string text;
    for (const std::string& argument : arguments) {
      if (random() % 4 > 0) text += argument + ":" + forms[random() % forms.size()] + " ";
    }
    try {
      ran += std::ssize(OperatorCall(AnyAttributes(text, name, overload)).run(inputs, 1));
    } catch (const std::runtime_error&) {
      continue;
    } catch (const c10::Error&) {
      continue;  // the operator's own refusal
    }
  }
  EXPECT_GT(ran, 20);
}

TEST(Signatures, AreRefusedWhenNestedTooDeeply) {
  EXPECT_THROW(read_signature(AnyAttributes("x:" + std::string(1000000, '['))), ExportError);
}

}  // namespace
}  // namespace symport
