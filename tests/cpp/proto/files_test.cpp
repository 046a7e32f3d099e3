#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <set>

#include <numeric>
#include "exporter/proto/writer.h"
#include "ir/custom_format.h"
#include "tests/cpp/onnx_reader.h"

namespace symport {
namespace {

namespace fs = std::filesystem;

Tensor ramp(int64_t count) {
  Reals values(count);
  std::iota(values.begin(), values.end(), 1.0);
  return Tensor::from_reals(DType::Float32, {count}, values);
}

Value add(Graph& graph, std::string op, const Values& inputs, Attributes attributes = {}) {
  return graph.append(std::move(op), inputs, std::move(attributes)).add_output(inputs[0].type());
}

Strings ops_of(const Graph& graph) {
  Strings ops;
  for (const Node* node : graph.nodes()) ops.push_back(node->op());
  return ops;
}

std::string contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class Loader final : public TensorSource {
 public:
  explicit Loader(std::function<Bytes()> load) : load_(std::move(load)) {}
  Bytes load() const override { return load_(); }

 private:
  std::function<Bytes()> load_;
};

class Files : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "symport-XXXXXX";
    folder = mkdtemp(pattern.data());
    path = folder / "model.onnx";
    x = graph.add_input({DType::Float32, {2 * model.dims.named("n") + 1, 300}}, "x");
  }
  void TearDown() override { fs::remove_all(folder); }

  void add_two_weights() {
    const Value sum = add(graph, "Add", {x, model.constant(ramp(300), "bias")});
    graph.add_output(add(graph, "Mul", {sum, model.constant(ramp(300), "gain")}));
  }
  std::unique_ptr<Model> round_trip(const WriteOptions& options = {}) {
    write_model(model, path, options);
    return read_model(path);
  }
  std::set<std::string> listing() const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
    return names;
  }
  static WriteOptions external() {
    WriteOptions options;
    options.external_data = true;
    return options;
  }

  fs::path folder;
  fs::path path;
  Model model;
  Graph& graph = model.graph();
  Value x;
};

TEST_F(Files, KeepNamesTypesAndWeights) {
  graph.add_input({DType::Bool, {}}, "unused");
  model.constant(ramp(500), "never_used");
  add_two_weights();
  graph.first()->origin = std::make_shared<Origin>(Origin{{}, "layer.0", "aten::add"});
  graph.last()->metadata["name"] = "chosen";
  model.output_names = {"y"};
  const auto read = round_trip();
  const Node& first = *read->graph().first();
  EXPECT_EQ(read->graph().inputs().at(1).name(), "unused");
  EXPECT_EQ(read->output_names, Strings{"y"});
  EXPECT_EQ(first.metadata.at("name"), "layer.0/Add");
  EXPECT_EQ(read->graph().last()->metadata, graph.last()->metadata);
  EXPECT_EQ(first.input(1).name(), "bias");
  EXPECT_EQ(*first.input(1).constant(), ramp(300));
  EXPECT_EQ(to_string(read->graph().outputs().front().type()), to_string(x.type()));
  EXPECT_EQ(first.output().type(), Type::unknown());  // a runtime can infer it
  EXPECT_EQ(read->metadata.at("symport.format"), "1");
  EXPECT_EQ(contents(path).find("never_used"), std::string::npos);
  EXPECT_EQ(listing(), std::set<std::string>{"model.onnx"});
}

TEST_F(Files, GiveEachOutputANodeOfItsOwn) {
  const Value y = add(graph, "Relu", {x});
  graph.set_outputs({y, y, x, model.constant(ramp(2))});
  EXPECT_EQ(ops_of(round_trip()->graph()), (Strings{"Relu", "Identity", "Identity", "Identity"}));
}

TEST_F(Files, LetOtherNamesGiveWayToInputsAndOutputs) {
  const Value sum = add(graph, "Add", {x, model.constant(ramp(1), "x")});
  graph.add_output(add(graph, "Relu", {sum}));
  model.output_names = {"Add_output_0"};
  const auto read = round_trip();
  EXPECT_EQ(read->graph().first()->input(1).name(), "x_1");
  EXPECT_EQ(read->graph().outputs()[0].producer()->op(), "Relu");
  model.output_names = {"x"};
  EXPECT_THROW(round_trip(), ExportError);
}

TEST_F(Files, CopyOuterValuesThatASubgraphReturns) {
  Graph& outer = model.new_subgraph();
  outer.add_output(x);
  Graph& inner = model.new_subgraph();
  inner.add_output(add(inner, "Add", {x, model.constant(ramp(1))}));
  const Value flag = graph.add_input({DType::Bool, {}}, "flag");
  Node& branch = graph.append("If", {flag}, {{"then_branch", &outer}, {"else_branch", &inner}});
  graph.add_output(branch.add_output(x.type()));
  const auto read = round_trip();
  const Attributes& bodies = read->graph().first()->attributes;
  EXPECT_EQ(ops_of(bodies.graph("then_branch")), Strings{"Identity"});
  EXPECT_EQ(ops_of(bodies.graph("else_branch")), Strings{"Add"});
}

TEST_F(Files, KeepAttributesAndDomains) {
  const Attributes attributes{{"i", 3},       {"f", 0.5},         {"s", "text"},
                              {"is", Ints{}}, {"fs", Reals{1.5}}, {"ss", Strings{"a"}},
                              {"t", ramp(3)}};
  graph.add_output(add(graph, "other::B", {add(graph, "vendor::A", {x}, attributes)}));
  model.custom_opsets = {{"vendor", 3}, {"unused", 2}};
  const auto read = round_trip();
  EXPECT_EQ(read->graph().first()->attributes, attributes);
  EXPECT_EQ(read->custom_opsets, (std::map<std::string, int>{{"other", 1}, {"vendor", 3}}));
}

TEST_F(Files, HaveTheLowestIrVersion) {
  graph.add_output(add(graph, "Relu", {x}));
  const auto version_at = [&](int opset) {
    model.opset = opset;
    write_model(model, path, {});
    return contents(path).at(1);
  };
  EXPECT_EQ(version_at(11), 6);
  EXPECT_EQ(version_at(18), 8);
  EXPECT_EQ(version_at(20), 9);
  EXPECT_EQ(version_at(23), 11);
  EXPECT_EQ(version_at(25), 13);
  graph.first()->metadata["symport.check"] = "n > 1";
  EXPECT_EQ(version_at(18), 8);
  graph.first()->metadata["note"] = "text";
  EXPECT_EQ(version_at(18), 10);
}

TEST_F(Files, HoldAStandInAsMetadata) {
  Graph& body = model.new_subgraph();
  body.add_output(add(body, "vendor::B", {add(body, "vendor::A", {x})}));
  graph.add_output(add(graph, custom_format::kFunctionNode, {x}, {{"written_as", &body}}));
  const auto read = round_trip();
  ASSERT_EQ(ops_of(read->graph()), (Strings{"vendor::A", "vendor::B"}));
  EXPECT_EQ(read->graph().first()->metadata.at("symport.group"), "Function");
  EXPECT_EQ(read->graph().last()->metadata.at("symport.stand_in"),
            R"({"input":["x"],"output":["output"],"name":"Function","opType":"Function",)"
            R"("domain":"ai.symport"})");
}

TEST_F(Files, TurnWeightsIntoInputsOnRequest) {
  add_two_weights();
  WriteOptions options;
  options.export_params = false;
  EXPECT_EQ(round_trip(options)->graph().inputs().at(2).name(), "gain");
}

TEST_F(Files, AlignExternalDataToPages) {
  add_two_weights();
  EXPECT_EQ(*round_trip(external())->graph().last()->input(1).constant(), ramp(300));
  EXPECT_EQ(fs::file_size(folder / "model.onnx.data"), 4096 + 1200);
}

TEST_F(Files, EqualTheStream) {
  add_two_weights();
  std::string streamed;
  const ByteSink sink = [&](std::span<const std::byte> bytes) {
    streamed.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  write_model(model, sink, {});
  write_model(model, path, {});
  EXPECT_EQ(streamed, contents(path));
}

TEST_F(Files, AreWrittenWithOneWeightInMemory) {
  std::weak_ptr<const void> last;
  int loads = 0;
  const auto source = std::make_shared<Loader>([&] {
    EXPECT_TRUE(last.expired());
    ++loads;
    Bytes bytes = ramp(300).load();
    last = bytes.owner;
    return bytes;
  });
  for (const char* name : {"a", "b", "c"}) {
    graph.add_output(add(graph, "Add", {x, model.constant({DType::Float32, {300}, source}, name)}));
  }
  write_model(model, path, {});
  EXPECT_EQ(loads, 3);
}

TEST_F(Files, SurviveAFailedWrite) {
  add_two_weights();
  write_model(model, path, external());
  const std::string before = contents(path) + contents(folder / "model.onnx.data");
  const auto broken = std::make_shared<Loader>([]() -> Bytes { fail("no weight"); });
  graph.add_output(add(graph, "Add", {x, model.constant({DType::Float32, {300}, broken}, "w")}));
  EXPECT_THROW(write_model(model, path, external()), ExportError);
  EXPECT_EQ(contents(path) + contents(folder / "model.onnx.data"), before);
  EXPECT_EQ(listing(), (std::set<std::string>{"model.onnx", "model.onnx.data"}));
}

TEST_F(Files, AreAbandonedAtAnyCheckpoint) {
  add_two_weights();
  for (int stop = 1; stop <= 3; ++stop) {
    WriteOptions options = external();
    options.checkpoint = [left = stop]() mutable {
      if (--left == 0) fail("interrupted");
    };
    EXPECT_THROW(write_model(model, path, options), ExportError);
    EXPECT_TRUE(listing().empty());
  }
}

TEST_F(Files, AreNotWrittenIfInvalidOrTooLarge) {
  const auto unread = std::make_shared<Loader>([]() -> Bytes { throw std::logic_error("read"); });
  graph.add_output(model.constant({DType::Float32, {1 << 30}, unread}, "huge"));
  WriteOptions inside;
  inside.external_data = false;
  EXPECT_THROW(write_model(model, path, inside), ExportError);
  graph.set_outputs({add(graph, "NoSuchOperator", {x})});
  EXPECT_THROW(write_model(model, path, {}), ExportError);
  EXPECT_TRUE(listing().empty());
}

TEST_F(Files, NeedAPlaceThatCanHoldThem) {
  add_two_weights();
  EXPECT_THROW(write_model(model, folder / "missing" / "model.onnx", {}), fs::filesystem_error);
  EXPECT_THROW(write_model(model, folder, external()), fs::filesystem_error);
  EXPECT_TRUE(listing().empty());
}

TEST_F(Files, AreWrittenThroughLinksAndKeepTheirPermissions) {
  add_two_weights();
  const fs::path real = folder / "real.onnx";
  std::ofstream(real) << "old";
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(real, owner_only);
  fs::create_symlink(real, path);
  write_model(model, path, {});
  EXPECT_TRUE(fs::is_symlink(path));
  EXPECT_EQ(fs::status(real).permissions(), owner_only);
  EXPECT_EQ(ops_of(read_model(real)->graph()), (Strings{"Add", "Mul"}));
}

TEST_F(Files, CanBeLoadedWhileTheyAreStaged) {
  add_two_weights();
  std::ofstream(path) << "old";
  for (const WriteOptions& options : {WriteOptions(), external()}) {
    const StagedModel staged(model, path, options);
    EXPECT_EQ(*read_model(*staged.path())->graph().last()->input(1).constant(), ramp(300));
    EXPECT_EQ(contents(path), "old");
  }
  EXPECT_EQ(listing(), std::set<std::string>{"model.onnx"});
}

TEST_F(Files, ReachAPipeOnlyOnCommit) {
  add_two_weights();
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
  StagedModel staged(model, fmt::format("/dev/fd/{}", ends[1]), external());
  EXPECT_FALSE(staged.path());
  std::string received(1 << 16, '\0');
  EXPECT_EQ(read(ends[0], received.data(), received.size()), -1);
  staged.commit();
  received.resize(read(ends[0], received.data(), received.size()));
  write_model(model, path, {});
  EXPECT_EQ(received, contents(path));
  std::ranges::for_each(ends, close);
}

// Stops a process that replaces the model at each of its system calls, as a kill would.
TEST_F(Files, AreTheOldOnesOrTheNewOnesAtEveryMoment) {
  add_two_weights();
  write_model(model, path, external());
  const Tensor other = Tensor::from_reals(DType::Float32, {300}, Reals(300, 7.0));
  Value sum = x;
  for (const char* name : {"a", "b", "c"})
    sum = add(graph, "Add", {sum, model.constant(other, name)});
  graph.set_outputs({sum});
  erase_dead_nodes(graph);

  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
    raise(SIGSTOP);
    write_model(model, path, external());
    _exit(0);
  }
  std::set<size_t> seen;
  int status = 0;
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    const auto read = read_model(path);
    const std::vector<Node*> nodes = read->graph().nodes();
    for (const Node* node : nodes) {
      EXPECT_EQ(*node->input(1).constant(), nodes.size() == 2 ? ramp(300) : other);
    }
    seen.insert(nodes.size());
    ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
  }
  if (seen.empty()) GTEST_SKIP() << "this system does not let a process trace its child";
  EXPECT_EQ(status, 0);
  EXPECT_EQ(seen, (std::set<size_t>{2, 3}));
  EXPECT_EQ(listing(), (std::set<std::string>{"model.onnx", "model.onnx.data"}));
  EXPECT_EQ(fs::hard_link_count(folder / "model.onnx.data"), 1);
}

}  // namespace
}  // namespace symport
