#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "passes/onnx/legalize/compositions.h"
#include "passes/onnx/loops/loops.h"
#include "passes/onnx/passes.h"
#include "passes/onnx/rewriter.h"
#include "passes/onnx/steady/forms.h"
#include "passes/onnx/targets/detours.h"
#include "passes/onnx/targets/onnxruntime.h"

namespace symport {
namespace legal {
namespace {

// Compositions build on one another, but never this deeply.
constexpr int kMostSweeps = 16;
constexpr size_t kMostProblemsShown = 20;

// The types that hold every value of this one, best first. Only its bits fit a uint64 into int64.
std::vector<DType> wider_types(DType dtype) {
  using enum DType;
  switch (dtype) {
    case Float16:
    case BFloat16:
      return {Float32};
    case Bool:
      return {UInt8, Int32, Int64, Float32};
    case Int8:
    case UInt8:
    case Int16:
    case UInt16:
      return {Int32, Int64, is_unsigned(dtype) ? UInt32 : Int64, Float32};
    case Int32:
    case UInt32:
    case UInt64:
      return {Int64};
    default:
      return {};
  }
}

std::optional<DType> first_with_kernel(const Site& site, const std::vector<DType>& types) {
  const auto found = std::ranges::find_if(
      types, [&](DType dtype) { return has_kernel(site.node, dtype, site.opset); });
  return found == types.end() ? std::nullopt : std::optional(*found);
}

bool is_comparison(const Node& node) {
  return node.is("Equal") || node.op().starts_with("Less") || node.op().starts_with("Greater");
}

// Runtimes mishandle empty tensors in many ways, and a result that is always empty needs no node.
Values empty_results(const Site& site) {
  Values results;
  for (const Value output : site.node.outputs()) {
    if (!output.type().is_known_tensor() || product(output.shape()) != 0) return {};
    const std::optional<Ints> sizes = constant_sizes(output.shape());
    if (!sizes) return {};
    results.push_back(site.g.constant(Tensor::from_integers(output.dtype(), *sizes, {})));
  }
  return results;
}

// ONNX Runtime takes arithmetic with an empty constant for a step that changes nothing.
Values without_empty_operand(const Site& site) {
  const Node& node = site.node;
  if (!node.is("Add") && !node.is("Sub") && !node.is("Mul") && !node.is("Div")) return {};
  for (size_t i = 0; i < 2; ++i) {
    const Tensor* constant = node.input(i).constant();
    if (constant && constant->count() == 0)
      return {site.g.op("Expand", {node.input(1 - i), site.g.integers(constant->sizes())})};
  }
  return {};
}

class Legalizer {
 public:
  Legalizer(const Model& model, int opset, Fused fused)
      : opset_(opset),
        least_sizes_(model),
        target_(Target::of(model)),
        keeps_fused_(fused == Fused::Stay && is_for(model, Target::Runtime::OnnxRuntime)) {}

  bool rewrite(Rewriter& g, Node& node) {
    if (failures_.contains(&node)) return false;
    Values results;
    try {
      results = replacement({g, node, node.attributes, opset_, least_sizes_});
    } catch (const ExportError& error) {
      failures_[&node] = fmt::format("cannot be written for opset {}: {}", opset_, error.what());
    }
    if (results.empty()) return false;
    // Later compositions may need to know what this value holds.
    const std::optional<Shape>& contents = node.output().as_dims();
    if (contents && results[0].producer() && &results[0].producer()->graph() == &node.graph()) {
      results[0].set_dims(*contents);
      g.note_sizes(results[0]);
    }
    return g.replace(node, results);
  }

  // Empty if the node is legal.
  std::string problem(const Node& node) const {
    // What follows a user's custom node has no types to judge by. The ONNX checker has the last
    // word.
    const auto is_untyped = [](Value input) {
      return input &&
             (!input.type().has_shape || (input.producer() && !input.producer()->is_standard()));
    };
    if (!node.is_standard()) return {};
    if (is_pinned(node) && std::ranges::any_of(node.inputs(), is_untyped)) return {};
    if (const auto found = failures_.find(&node); found != failures_.end()) return found->second;
    if (const int needed = first_opset(node); needed > opset_for(node)) {
      return fmt::format("needs opset {} or later", needed);
    }
    if (has_kernel(node, operand_type(node), opset_for(node))) return {};
    return fmt::format("has no kernel for {}", name_of(operand_type(node)));
  }

  const std::set<std::string>& rounded() const { return rounded_; }

 private:
  int opset_for(const Node& node) const {
    const bool stays = keeps_fused_ && targets::may_become_fused(node);
    return stays ? std::max(opset_, Model::kCanonicalOpset) : opset_;
  }

  Values replacement(const Site& site) {
    const Node& node = site.node;
    const int opset = opset_for(node);
    if (Values empty = node.is("Identity") ? Values() : empty_results(site); !empty.empty()) {
      return empty;
    }
    if (Values spread = without_empty_operand(site); !spread.empty()) return spread;
    const DType own = operand_type(node);
    const bool is_half = own == DType::Float16 || own == DType::BFloat16;
    const bool lacks_kernel = !has_kernel(node, own, opset);
    const Composition* composition = find_composition(node.op());
    if (lacks_kernel) {
      if (const auto wider = first_with_kernel(site, wider_types(own)))
        return computed_in(*wider, site);
    }
    if (composition && (lacks_kernel || first_opset(node) > opset ||
                        (composition->trips_runtime && composition->trips_runtime(site)))) {
      // Each step of a composition would round, where the operator rounds once.
      if (is_half && first_opset(node.op()) > opset && !node.is("CastLike") && !is_random(node)) {
        return computed_in(DType::Float32, site);
      }
      if (Values composed = composition->compose(site); !composed.empty()) return composed;
    }
    if (!lacks_kernel) return target_ ? detour(site, *target_) : Values();
    const auto carrier = first_with_kernel(site, {DType::Float64, DType::Float32});
    if (!carrier) return {};
    if (size_of(*carrier) <= size_of(own)) rounded_.insert(node.op());
    return computed_in(*carrier, site);
  }

  int opset_;
  LeastSizes least_sizes_;
  std::optional<Target> target_;
  bool keeps_fused_;
  std::unordered_map<const Node*, std::string> failures_;
  std::set<std::string> rounded_;
};

}  // namespace

std::string describe(const Node& node) {
  if (!node.origin || node.origin->op.empty()) return node.op();
  const auto& [location, module, op] = *node.origin;
  return fmt::format("{}, from {}{}{},", node.op(), op, module.empty() ? "" : " in " + module,
                     location.file.empty() ? "" : " at " + to_string(location));
}

const Composition* find_composition(const std::string& op) {
  static const Compositions compositions = [] {
    Compositions all;
    for (const auto add :
         {add_activations, add_transcendentals, add_integer_arithmetic, add_layout, add_reductions,
          add_layers, add_convolutions, add_pools, add_products, add_einsum, add_fourier,
          add_recurrent, add_sampling, add_detection, add_random}) {
      add(all);
    }
    return all;
  }();
  const auto found = compositions.find(op);
  return found == compositions.end() ? nullptr : &found->second;
}

Values computed_in(DType carrier, const Site& site) {
  const Node& node = site.node;
  const DType own = operand_type(node);
  // After the first place, int64 is the type of sizes and indices.
  const auto is_data = [&](Value value, size_t place) {
    return value && value.dtype() == own && (own != DType::Int64 || place == 0);
  };
  Values inputs = node.inputs();
  for (size_t i = node.is("Where") ? 1 : 0; i < inputs.size(); ++i) {
    if (is_data(inputs[i], i)) inputs[i] = cast(site.g, inputs[i], carrier);
  }
  const bool gives_data = !is_comparison(node) && !node.op().starts_with("Arg");
  Types types;
  for (const Value output : node.outputs()) {
    types.push_back(output.type());
    if (gives_data && is_data(output, types.size() - 1)) types.back().dtype = carrier;
  }
  Values outputs = site.g.typed_op(node.op(), inputs, node.attributes, types).outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = cast(site.g, outputs[i], node.output(i).dtype());
  }
  return outputs;
}

bool Site::may_be_empty(const Shape& shape) const {
  return std::ranges::any_of(shape, [&](const Dim& size) { return may_be_zero(size); });
}

Attributes Site::without(std::initializer_list<std::string_view> names) const {
  Attributes rest = attributes;
  for (const std::string_view name : names) rest.erase(name);
  return rest;
}

void replace_once(Model& model, int opset, const std::function<Values(const Site&)>& form) {
  const LeastSizes least_sizes(model);
  const auto replace = [&](Rewriter& g, Node& node) {
    const Values results = form({g, node, node.attributes, opset, least_sizes});
    return !results.empty() && g.replace(node, results);
  };
  rewrite(model, replace, 1);
}

void make_legal(Model& model, int opset, Fused fused) {
  Legalizer legalizer(model, opset, fused);
  rewrite(model, [&](Rewriter& g, Node& node) { return legalizer.rewrite(g, node); }, kMostSweeps);

  Strings problems;
  walk(model.graph(), [&](const Node& node) {
    const std::string problem = legalizer.problem(node);
    if (problem.empty() || problems.size() == kMostProblemsShown) return;
    const std::string line = describe(node) + " " + problem;
    if (std::ranges::find(problems, line) == problems.end()) problems.push_back(line);
  });
  if (!problems.empty()) {
    unsupported("the model cannot be written at opset {}:\n  {}", opset,
                fmt::join(problems, "\n  "));
  }
  if (!legalizer.rounded().empty()) {
    model.metadata["symport.reduced_precision"] =
        fmt::to_string(fmt::join(legalizer.rounded(), ","));
  }
}

}  // namespace legal

void legalize(Model& model, int target_opset) {
  if (target_opset < kOldestOpset || target_opset > kNewestOpset) {
    unsupported("opset {} cannot be written: choose one from {} to {}", target_opset, kOldestOpset,
                kNewestOpset);
  }
  loops::restore_scan_sizes(model);
  legal::expose_ignored_lengths(model, target_opset);
  legal::make_legal(model, target_opset);
  if (legal::refine_sensitive_nodes(model, target_opset)) legal::make_legal(model, target_opset);
  legal::round_where_it_shows(model);
  const std::optional<Target> target = Target::of(model);
  if (!target || target->runtime() == Target::Runtime::OnnxRuntime)
    legal::fence_wrong_fusions(model);
}

}  // namespace symport
