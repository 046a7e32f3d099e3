// Sums, powers and quotients stay float32, as under autocast. So does whatever no layer has
// touched: a position is exact on the samples, and is not beyond 2048.
#include "exporter/precision/narrowing.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "passes/onnx/rewriter.h"
#include "passes/onnx/simplify/match.h"

namespace symport::precision {
namespace {

using enum DType;

// A quarter of the greatest float16, since other inputs will give larger numbers than the samples.
constexpr double kSafeReach = 16376;
constexpr double kLeastNormal = 0x1p-14;

// Narrow if any operand is.
const std::set<std::string_view> kLeaders{"Attention", "MatMul", "RotaryEmbedding"};
// Narrow if all operands are.
const std::set<std::string_view> kFollowers{"Abs",         "Add",
                                            "AveragePool", "Clip",
                                            "Concat",      "DepthToSpace",
                                            "Elu",         "Erf",
                                            "Expand",      "Flatten",
                                            "Gather",      "GatherElements",
                                            "Gelu",        "GlobalAveragePool",
                                            "HardSigmoid", "HardSwish",
                                            "Identity",    "LayerNormalization",
                                            "LeakyRelu",   "MaxPool",
                                            "Mish",        "Mul",
                                            "Neg",         "PRelu",
                                            "Pad",         "RMSNormalization",
                                            "Relu",        "Reshape",
                                            "Resize",      "Selu",
                                            "Sigmoid",     "Slice",
                                            "Softmax",     "Split",
                                            "Squeeze",     "Sub",
                                            "Tanh",        "Tile",
                                            "Transpose",   "Unsqueeze",
                                            "Where"};

bool is_zero_or_one(Value x) {
  const Node* node = x.producer();
  if (!node) return false;
  if (node->is("Cast")) return node->input(0).dtype() == Bool;
  return (node->is("Reshape") || node->is("Squeeze") || node->is("Unsqueeze") ||
          node->is("Identity")) &&
         is_zero_or_one(node->input(0));
}

bool underflows(Value constant) {
  const std::optional<double> number = simplify::uniform_literal(constant);
  return number && *number != 0 && std::abs(*number) < kLeastNormal;
}

class Narrowing {
 public:
  Narrowing(Model& model, const std::vector<const Layer*>& layers, const Sights& sights)
      : model_(model), sights_(sights) {
    for (const Layer* layer : layers) {
      for (const Layer::User& user : layer->users) layer_nodes_.insert(user.node);
    }
  }

  std::vector<const Node*> run() && {
    Graph& graph = model_.graph();
    const size_t results = graph.outputs().size() - model_.caches.size();
    Values caches;
    std::ranges::copy_if(graph.inputs(), std::back_inserter(caches), [&](Value x) {
      return x.dtype() == Float32 && std::ranges::count(model_.caches, x.name());
    });
    // The runtimes want one type for all of a cache.
    const auto fits = [&](Value x) {
      return !x.producer() || sights_.at(x.producer())->output.reach() < kSafeReach;
    };
    const bool has_narrow_caches =
        std::ranges::all_of(std::span(graph.outputs()).subspan(results), fits);
    if (has_narrow_caches) std::ranges::for_each(caches, [this](Value x) { retype(x); });
    visit(graph);
    for (size_t i = 0; i < graph.outputs().size(); ++i)
      give(graph.end(), i, i >= results && has_narrow_caches ? Float16 : Float32);
    erase_dead_nodes(graph);
    return std::move(overflowing_);
  }

 private:
  void retype(Value x) {
    Type type = x.type();
    type.dtype = Float16;
    x.set_type(std::move(type));
    narrowed_.insert(x);
  }

  bool was_float(Value x) const {
    return x && !x.type().is_sequence && (x.dtype() == Float32 || narrowed_.contains(x));
  }

  Value converted(Value x, DType dtype, Node& user) {
    if (x.dtype() == dtype) return x;
    Value& copy = copies_[{x.constant() ? nullptr : &user.graph(), x.id()}];
    if (copy) return copy;
    if (const Tensor* wide = x.constant()) {
      const auto recipe = [wide = *wide] { return to_aten(wide).to(at::kHalf); };
      return copy = model_.constant(from_recipe(Float16, wide->sizes(), recipe), x.name());
    }
    // So that a tied weight is stored once.
    const Node* turn = x.producer("Transpose");
    const bool is_tied = turn && turn->input(0).constant();
    Node& node =
        is_tied ? user.graph().insert(user, "Transpose", {converted(turn->input(0), dtype, user)},
                                      turn->attributes)
                : user.graph().insert(user, "Cast", {x}, {{"to", dtype}});
    node.origin = user.origin;
    Type type = x.type();
    type.dtype = dtype;
    return copy = node.add_output(type);
  }

  void give(Node& user, size_t place, DType dtype) {
    if (was_float(user.input(place)))
      user.set_input(place, converted(user.input(place), dtype, user));
  }

  static size_t data_count(const Node& node) {
    return node.is("Resize") ? 1 : node.inputs().size();
  }

  bool may_be_narrow(const Node& node) {
    const Seen& seen = *sights_.at(&node);
    const bool is_layer = layer_nodes_.contains(&node);
    if (is_layer && seen.reach >= kSafeReach) overflowing_.push_back(&node);
    if (is_pinned(node) || !seen.has_run || seen.reach >= kSafeReach) return false;
    if (is_layer) return true;
    const auto data = std::span(node.inputs()).first(data_count(node));
    if (std::ranges::none_of(data, [&](Value x) { return narrowed_.contains(x); })) return false;
    if (kLeaders.contains(node.op())) return true;
    const bool gives_statistics = node.is("LayerNormalization") && node.outputs().size() > 1;
    return kFollowers.contains(node.op()) && !gives_statistics &&
           std::ranges::all_of(data, [&](Value x) {
             return !x || x.dtype() != Float32 ||
                    (x.constant() ? !underflows(x) : is_zero_or_one(x));
           });
  }

  // A result of an If is narrow if both sides give it so. What a Loop carries stays float32.
  void visit_bodies(Node& node) {
    const std::vector<Graph*> bodies = node.subgraphs();
    for (Graph* body : bodies) visit(*body);
    for (size_t i = 0; i < bodies.front()->outputs().size(); ++i) {
      const bool is_narrow = node.is("If") && std::ranges::all_of(bodies, [&](const Graph* body) {
                               return narrowed_.contains(body->outputs()[i]);
                             });
      if (is_narrow) retype(node.output(i));
      for (Graph* body : bodies) give(body->end(), i, is_narrow ? Float16 : Float32);
    }
  }

  void visit(Graph& graph) {
    for (Node* node : graph.nodes()) {
      if (node->is("Shape") || node->is("Size")) continue;
      const bool is_narrow = may_be_narrow(*node);
      for (size_t i = 0; i < data_count(*node); ++i) give(*node, i, is_narrow ? Float16 : Float32);
      if (!node->subgraphs().empty()) visit_bodies(*node);
      for (const Value output : node->outputs()) {
        if (is_narrow && output.dtype() == Float32) retype(output);
      }
    }
  }

  Model& model_;
  const Sights& sights_;
  std::unordered_set<const Node*> layer_nodes_;
  std::unordered_set<Value> narrowed_;
  std::map<std::pair<const Graph*, size_t>, Value> copies_;  // in the other type
  std::vector<const Node*> overflowing_;
};

}  // namespace

std::vector<const Node*> narrow(Model& model, const std::vector<const Layer*>& layers,
                                const Sights& sights) {
  return Narrowing(model, layers, sights).run();
}

}  // namespace symport::precision
