// Holds the reference kernels, the shape rules and the rewrites for older opsets to the node tests
// that the onnx package ships.
#include <ATen/ops/allclose.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>

#include "exporter/proto/writer.h"
#include "ir/builder.h"
#include "kernels/interpreter.h"
#include "kernels/onnx/kernel.h"
#include "passes/onnx/passes.h"
#include "tests/cpp/onnx_reader.h"

namespace symport {
namespace {

namespace fs = std::filesystem;

struct Excuse {
  std::regex names;
  std::string reason;
};

const std::vector<Excuse> kExcuses{
    {std::regex(".*_expanded.*"), "it repeats another case's data"},
    {std::regex("bernoulli.*|training_dropout(_default)?(_mask)?"),
     "it depends on NumPy's generator"},
    {std::regex("dft.*_opset19|loop11"), "it has the spelling of an older opset"},
    {std::regex("attention.*_padded_kv"), "it uses an input that opset 24 adds"},
    {std::regex("resize_downsample_scales_.*_align_corners"),
     "it takes a fractional length, where the specification and ONNX Runtime take the output's"},
    {std::regex("maxunpool_export_with_output_shape"),
     "it counts indices in another shape than the output's, unlike ONNX Runtime"},
};

// The operators that only tests/cpp/kernels/kernels_test.cpp covers.
const std::set<std::string> kTestedByHand{
    "Bernoulli",         "ConcatFromSequence", "Constant",          "MaxRoiPool",
    "Multinomial",       "RandomNormal",       "RandomNormalLike",  "RandomUniform",
    "RandomUniformLike", "SequenceAt",         "SequenceConstruct", "SequenceEmpty",
    "SequenceErase",     "SequenceInsert",     "SequenceLength",    "SplitToSequence"};

struct Case {
  std::string name;
  std::unique_ptr<Model> model;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

std::vector<Tensor> read_tensors(const fs::path& folder, const std::string& kind, size_t count) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < count; ++i) {
    tensors.push_back(read_tensor(folder / "test_data_set_0" / fmt::format("{}_{}.pb", kind, i)));
  }
  return tensors;
}

// Raises Unsupported, with the reason, for a case that says nothing about the kernels.
Case read_case(const fs::path& folder) {
  const std::string name = folder.filename().string().substr(std::strlen("test_"));
  for (const Excuse& excuse : kExcuses) {
    if (std::regex_match(name, excuse.names)) unsupported("{}", excuse.reason);
  }
  std::unique_ptr<Model> model = read_model(folder / "model.onnx");
  const Graph& graph = model->graph();
  walk(graph, [](const Node& node) {
    if (!reference::standard_kernels().contains(node.op()) && !node.is("If") && !node.is("Loop")) {
      unsupported("{} is never emitted", node.op());
    }
  });
  for (const Values& values : {graph.inputs(), graph.outputs()}) {
    if (std::ranges::any_of(values, [](Value value) { return value.type().is_sequence; })) {
      unsupported("no exported graph takes or gives a sequence");
    }
  }
  return {name, std::move(model), read_tensors(folder, "input", graph.inputs().size()),
          read_tensors(folder, "output", graph.outputs().size())};
}

const std::vector<Case>& cases() {
  static const std::vector<Case> all = [] {
    std::vector<Case> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(SYMPORT_ONNX_NODE_TESTS)) {
      try {
        if (entry.is_directory()) found.push_back(read_case(entry.path()));
      } catch (const Unsupported& reason) {
        testing::Test::RecordProperty(entry.path().filename().string(), reason.what());
      }
    }
    std::ranges::sort(found, {}, &Case::name);
    return found;
  }();
  return all;
}

void expect_outputs(const Case& c, const Model& model) {
  AtenTensors inputs;
  for (size_t i = 0; i < model.graph().inputs().size(); ++i) {
    inputs.push_back(to_aten(c.inputs[i]).clone());
  }
  const AtenTensors outputs = interpret(model.graph(), inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType dtype = c.outputs[i].dtype();
    // 1e-3 is the tolerance of ONNX's own runner, and some cases state only four digits.
    const double tolerance = !is_floating(dtype) ? 0 : size_of(dtype) == 2 ? 1e-2 : 1e-3;
    const at::Tensor wanted = to_aten(c.outputs[i]).to(at::kDouble);
    const double scale =
        wanted.numel() > 0 ? wanted.nan_to_num(0, 0, 0).abs().mean().item<double>() : 0;
    if (type_of(outputs[i]) != c.outputs[i].type()) {
      ADD_FAILURE() << c.name << " gives " << to_string(type_of(outputs[i])) << " for "
                    << to_string(c.outputs[i].type());
    } else if (!at::allclose(outputs[i].to(at::kDouble), wanted, tolerance, tolerance * scale / 10,
                             true)) {
      ADD_FAILURE() << c.name << " has wrong values in output " << i;
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(from_aten(inputs[i]) == c.inputs[i]) << c.name << " writes to input " << i;
  }
}

// The case's only node, typed by its shape rule. The first input stays an input, and has a dynamic
// first axis if that is asked for. The others become constants.
std::unique_ptr<Model> rebuild(const Case& c, bool is_dynamic) {
  const Graph& source = c.model->graph();
  const Node& node = *source.first();
  auto model = std::make_unique<Model>();
  std::unordered_map<Value, Value> values;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    Type type = c.inputs[i].type();
    if (i == 0 && is_dynamic && !type.shape.empty()) {
      type.shape[0] = model->dims.named("n");
      model->dims.set_example(*type.shape[0].symbol(), c.inputs[i].sizes()[0]);
    }
    values[source.inputs()[i]] =
        i == 0 ? model->graph().add_input(type, "x") : model->constant(c.inputs[i]);
  }
  Values inputs;
  for (const Value input : node.inputs()) inputs.push_back(values[input]);
  const Values outputs =
      Builder(model->graph())
          .op(node.op(), inputs, node.attributes, Outputs{node.outputs().size()});
  for (const Value output : source.outputs()) {
    model->graph().add_output(outputs[output.output_index()]);
    model->output_names.push_back(output.name());
  }
  return model;
}

// Runs a check on each case that is one node without subgraphs.
void for_single_nodes(const std::function<void(const Case&)>& check) {
  for (const Case& c : cases()) {
    const std::vector<Node*> nodes = c.model->graph().nodes();
    if (nodes.size() != 1 || !nodes[0]->subgraphs().empty()) continue;
    EXPECT_NO_THROW(check(c)) << c.name;
  }
}

TEST(OnnxNodeTests, KernelsGiveTheExpectedOutputs) {
  for (const Case& c : cases()) EXPECT_NO_THROW(expect_outputs(c, *c.model)) << c.name;
}

TEST(OnnxNodeTests, EveryKernelIsCovered) {
  std::set<std::string> uncovered;
  for (const auto& [op, kernel] : reference::standard_kernels()) uncovered.insert(op);
  for (const Case& c : cases()) {
    walk(c.model->graph(), [&](const Node& node) { uncovered.erase(node.op()); });
  }
  EXPECT_EQ(uncovered, kTestedByHand);
}

TEST(OnnxNodeTests, ShapeRulesClaimNothingFalse) {
  for_single_nodes([](const Case& c) {
    for (const bool is_dynamic : {false, true}) {
      const std::unique_ptr<Model> model = rebuild(c, is_dynamic);
      for (size_t i = 0; i < c.outputs.size(); ++i) {
        Type claimed = model->graph().outputs()[i].type();
        const Type actual = c.outputs[i].type();
        if (!claimed.has_shape) claimed = {claimed.dtype, actual.shape};
        for (size_t axis = 0; axis < std::min(claimed.shape.size(), actual.shape.size()); ++axis) {
          const std::optional<int64_t> size = claimed.shape[axis].evaluate(model->dims.example());
          claimed.shape[axis] = size ? *size : actual.shape[axis];
        }
        EXPECT_EQ(to_string(claimed), to_string(actual)) << c.name;
      }
    }
  });
}

class OnnxNodeTestsAtOpset : public testing::TestWithParam<int> {};

TEST_P(OnnxNodeTestsAtOpset, LegalGraphsGiveTheSameOutputsAndPassTheChecker) {
  size_t written = 0;
  for_single_nodes([&](const Case& c) {
    const std::unique_ptr<Model> model = rebuild(c, true);
    try {
      legalize(*model, GetParam());
    } catch (const Unsupported& error) {
      EXPECT_TRUE(std::regex_search(error.what(), std::regex("needs opset|only up to opset")))
          << c.name << ": " << error.what();
      return;
    }
    expect_outputs(c, *model);
    spell_for_opset(*model, GetParam());
    write_model(*model, [](std::span<const std::byte>) {}, {});
    ++written;
  });
  EXPECT_GT(written, cases().size() * 3 / 4);
}

INSTANTIATE_TEST_SUITE_P(, OnnxNodeTestsAtOpset,
                         testing::Values(kOldestOpset, 13, 17, kDefaultOpset, kNewestOpset),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace symport
