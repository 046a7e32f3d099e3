#include "symbolics/custom/operator_node.h"

#include <gtest/gtest.h>

#include "kernels/custom/dispatcher.h"
#include "kernels/host_kernel.h"
#include "symbolics/custom/stand_in.h"

namespace symport {
namespace {

class OperatorNode : public testing::Test {
 protected:
  Value reals(const Ints& sizes, const Reals& values) {
    return g.constant(Tensor::from_reals(DType::Float64, sizes, values));
  }

  Node& emit(std::string op, Signature signature, Operands arguments, size_t outputs = 1) {
    Node& source = model.new_subgraph().append(std::move(op), {});
    source.signature = std::make_shared<Signature>(std::move(signature));
    const Call call(context, source, std::move(arguments));
    return emit_operator_node(g, call, Types(outputs, Type::unknown()));
  }

  // The graph's input, if the node takes it, is 2.
  static std::vector<Reals> run(const Node& node) {
    const Tensor two = Tensor::from_integers(DType::Int64, {}, {2});
    AtenTensors inputs;
    for (const Value x : node.inputs()) {
      inputs.push_back(to_aten(x.constant() ? *x.constant() : two));
    }
    std::vector<Reals> results;
    for (const at::Tensor& result : dispatcher_kernel()->run(node, inputs)) {
      results.push_back(from_aten(result).reals());
    }
    return results;
  }

  using Results = std::vector<Reals>;
  Model model;
  Builder g{model.graph()};
  CallContext context{g};
  Value x = reals({2, 2}, {1, 2, 3, 4});
};

TEST_F(OperatorNode, KeepsEveryBitOfAFloat) {
  const Node& node = emit("aten::mul", {"Tensor", {"self", "other"}}, {x, Operand::real(0.1)});
  EXPECT_EQ(node.attributes.text("signature"), "self:tensor other:float");
  EXPECT_EQ(run(node), (Results{{0.1, 0.2, 3 * 0.1, 0.4}}));
}

TEST_F(OperatorNode, MixesConstantAndRunTimeSizes) {
  const Dim n = g.read_dims(model.graph().add_input({DType::Int64, {}})).front();
  const Node& node = emit("aten::repeat", {"", {"self", "repeats"}}, {x, Operand::sizes({1, n})});
  EXPECT_EQ(node.attributes.text("signature"), "self:tensor repeats:[int number]");
  EXPECT_EQ(run(node), (Results{{1, 2, 1, 2, 3, 4, 3, 4}}));
}

TEST_F(OperatorNode, TakesListsWithNoneAndGivesListsFlat) {
  const Operand indices = Operand::list({{}, g.integers({1})});
  EXPECT_EQ(run(emit("aten::index", {"Tensor", {"self", "indices"}}, {x, indices})),
            (Results{{2, 4}}));
  EXPECT_EQ(run(emit("aten::unbind", {"int", {"self"}}, {x}, 2)), (Results{{1, 2}, {3, 4}}));
  EXPECT_THROW(run(emit("aten::unbind", {"int", {"self"}}, {x}, 3)), ExportError);
}

TEST_F(OperatorNode, GivesWrittenArgumentsAfterResults) {
  const Node& node = emit("aten::neg_", {"", {"self"}}, {x}, 2);
  EXPECT_EQ(run(node), Results(2, {-1, -2, -3, -4}));
  EXPECT_EQ(x.constant()->reals(), (Reals{1, 2, 3, 4}));
  const Node& each = emit("aten::_foreach_neg_", {"", {"self"}}, {Values{x, x}}, 2);
  EXPECT_EQ(run(each), Results(2, {-1, -2, -3, -4}));
}

TEST_F(OperatorNode, CarriesComplexTensorsAsPairs) {
  const Node& node = emit("aten::conj", {"", {"self"}}, {Operand::complex(x)});
  EXPECT_EQ(run(node), (Results{{1, -2, 3, -4}}));
}

TEST_F(OperatorNode, TakesDevicesAndGivesNumbers) {
  const Node& ones = emit("aten::ones", {"", {"size", "dtype", "device"}},
                          {Operand::sizes({2}), Dim(4), Operand::text("cuda:0")});
  EXPECT_EQ(run(ones), (Results{{1, 1}}));
  EXPECT_EQ(run(emit("aten::equal", {"", {"self", "other"}}, {x, x})), (Results{{1}}));
}

TEST_F(OperatorNode, HoldsTheNodesThatItIsWrittenAs) {
  Node& node = emit("aten::neg", {"", {"self"}}, {x});
  write_as(g, node, [&] { return Values{g.op("vendor::Neg", {x})}; });
  EXPECT_EQ(model.graph().nodes(), std::vector{&node});
  EXPECT_EQ(node.subgraphs().at(0)->first()->op(), "vendor::Neg");
  EXPECT_THROW(write_as(g, node, [&] { return Values{x, x}; }), ExportError);
}

}  // namespace
}  // namespace symport
