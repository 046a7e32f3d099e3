#include "exporter/resolve/fit/result_types.h"

#include <algorithm>

#include "exporter/resolve/fit/formula.h"
#include "exporter/trace/difference.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// The rules stay on the node, since it may be lowered again as part of another path's graph.
constexpr const char* kRules = "result_axes";
enum Rule : int64_t { kFresh = -1, kFixed = -2, kClaimed = -3 };  // otherwise a Formula::Kind
constexpr size_t kRuleLength = 5;  // the rule, f (or the claim), g, a, b

// A size of the call's arguments: an axis of a tensor, or an integer.
struct SizeFeature {
  Dim dim;
  Value traced;  // absent for an integer
  int64_t axis;
};

void collect_features(const Operand& operand, Value traced, std::vector<SizeFeature>& features) {
  if (operand.is(Operand::Kind::Int)) {
    features.push_back({operand.dim(), {}, 0});
  } else if (const Node* list = traced.producer(aten::kList)) {
    for (size_t i = 0; i < list->inputs().size(); ++i)
      collect_features(operand.items()[i], list->input(i), features);
  } else if (operand.value() && operand.value().type().is_known_tensor() && !operand.is_number()) {
    const int64_t rank = operand.value().rank() - operand.is(Operand::Kind::Complex);
    for (int64_t axis = 0; axis < rank; ++axis)
      features.push_back({operand.value().dim(axis), traced, axis});
  }
}

std::vector<std::pair<Probe, Trace>> take_samples(Workbench& bench, const Path& path) {
  std::vector<std::pair<Probe, Trace>> samples;
  const auto sample = [&](const AxisSizes& sizes, Probe::Values values) {
    const Probe probe{sizes, values, static_cast<int>(samples.size()) + 1};
    std::optional<Trace> trace = bench.try_trace(probe, path.route());
    if (trace) samples.emplace_back(probe, *std::move(trace));
    return trace.has_value();
  };
  const auto sample_any = [&](const AxisSizes& sizes) {
    return sample(sizes, Probe::Values::Perturbed) || sample(sizes, Probe::Values::Scaled);
  };
  const AxisSizes& base = path.probe.sizes;
  for (int i = 0; i < 2; ++i) {
    sample_any(base);
    sample(base, Probe::Values::Sparsified);
  }
  if (bench.probes.free_axes().empty()) return samples;
  int moved = 0;
  for (int round = 0; round < 4; ++round) moved += sample_any(bench.probes.moving_all(base, round));
  for (const std::string& axis : bench.probes.free_axes()) {
    // A far size shows a rule that holds only nearby.
    for (const int64_t factor : moved >= 3 ? Ints{4} : Ints{2, 3, 4}) {
      std::ranges::any_of(bench.probes.moving(base, axis, base.at(axis) * factor), sample_any);
    }
  }
  return samples;
}

class Observations {
 public:
  Observations(Workbench& bench, Path& path, const Node& node, bool samples, DimTable& dims) {
    runs_.push_back({dims.example(), {}});
    if (!samples) return;
    if (!path.samples) path.samples = take_samples(bench, path);
    const Value first = aten::traced_results(node).front();
    for (const auto& [probe, trace] : *path.samples) {
      Difference difference = compare_traces(path.trace, trace);
      if (!difference.counterparts.contains(first)) continue;
      Sizes sizes;
      for (const auto& [name, size] : probe.sizes) sizes[dims.named(name).symbol()->id] = size;
      runs_.push_back({std::move(sizes), std::move(difference.counterparts)});
    }
  }

  size_t count() const { return runs_.size(); }

  // Nothing if some run does not show it.
  std::optional<Reals> of(const SizeFeature& feature) const {
    Reals values;
    for (const Run& run : runs_) {
      const auto twin = run.counterparts.find(feature.traced);
      const Value seen = &run == &runs_.front()           ? feature.traced
                         : twin == run.counterparts.end() ? Value()
                                                          : twin->second;
      std::optional<int64_t> size = feature.dim.evaluate(run.sizes);
      if (seen && seen.type().has_shape && seen.rank() == feature.traced.rank())
        size = seen.dim(feature.axis).constant();
      if (!size) return std::nullopt;
      values.push_back(static_cast<double>(*size));
    }
    return values;
  }

 private:
  struct Run {
    Sizes sizes;
    std::unordered_map<Value, Value> counterparts;
  };
  std::vector<Run> runs_;
};

// An axis of one of the call's results.
struct Axis {
  size_t result;
  int64_t rank;
  int64_t index;

  std::optional<Dim> claimed_by(const Claim& claim) const {
    const Type& type = claim.types.at(result);
    if (!type.has_shape || std::ssize(type.shape) != rank || type.shape[index] == Type::kVaries) {
      return std::nullopt;
    }
    return type.shape[index];
  }
};

std::vector<Axis> axes_of(const Values& results) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < results.size(); ++i) {
    for (int64_t axis = 0; axis < results[i].rank(); ++axis)
      axes.push_back({i, results[i].rank(), axis});
  }
  return axes;
}

class RuleFinder {
 public:
  RuleFinder(Observations seen, const std::vector<SizeFeature>& features,
             const std::vector<Claim>& claims)
      : seen_(std::move(seen)),
        features_(features),
        claims_(claims),
        all_moved_(seen_.count() > 1) {
    for (const SizeFeature& feature : features) {
      columns_.push_back(seen_.of(feature).value_or(Reals(seen_.count())));
      all_moved_ = all_moved_ && (feature.dim.is_constant() || !is_constant(columns_.back()));
    }
  }

  Ints find(const Axis& axis, Value result, DimTable& dims) const {
    const std::optional<Reals> target = seen_.of({dims.fresh(), result, axis.index});
    for (size_t i = 0; i < claims_.size(); ++i) {
      const std::optional<Dim> claimed = axis.claimed_by(claims_[i]);
      if (!claimed) continue;
      const std::optional<Reals> said = values_of(*claimed);
      if (!said || !target || said == target) return {kClaimed, static_cast<int64_t>(i), 0, 0, 0};
      if (!claims_[i].is_binding) continue;
      const auto [wrong, right] = std::ranges::mismatch(*said, *target);
      fail(
          "its shape rule gives {} for axis {} of result {}, which is {} in a run where PyTorch "
          "gives {}",
          to_string(*claimed), axis.index, axis.result, *wrong, *right);
    }
    if (target && is_constant(*target)) {
      if (all_moved_) return {kFixed, 0, 0, 0, static_cast<int64_t>(target->front())};
    } else if (const auto formula = target ? fit(*target, columns_, true) : std::nullopt;
               formula && formula->kind != Formula::Kind::Floor) {
      return {static_cast<int64_t>(formula->kind), static_cast<int64_t>(formula->f),
              static_cast<int64_t>(formula->g), static_cast<int64_t>(formula->a),
              static_cast<int64_t>(formula->b)};
    }
    return {kFresh, 0, 0, 0, 0};
  }

 private:
  // A size that depends on data can be followed only in the argument that has it.
  std::optional<Reals> values_of(const Dim& dim) const {
    const auto same = std::ranges::find(features_, dim, &SizeFeature::dim);
    return seen_.of(same == features_.end() ? SizeFeature{dim, {}, 0} : *same);
  }

  Observations seen_;
  const std::vector<SizeFeature>& features_;
  const std::vector<Claim>& claims_;
  std::vector<Reals> columns_;
  bool all_moved_;  // a size that never moved proves nothing about what follows it
};

Dim apply_rule(std::span<const int64_t> rule, const std::vector<SizeFeature>& features,
               DimTable& dims) {
  if (rule[0] == kFresh) return dims.fresh();
  if (rule[0] == kFixed) return rule[4];
  const Dim& f = features.at(rule[1]).dim;
  const Dim& g = features.at(rule[2]).dim;
  switch (static_cast<Formula::Kind>(rule[0])) {
    case Formula::Kind::FloorDiv:
      return floor_div(f + rule[4], rule[3]);
    case Formula::Kind::Sum:
      return f + g * rule[3] + rule[4];
    case Formula::Kind::Product:
      return f * g * rule[3];
    default:
      return f * rule[3] + rule[4];
  }
}

}  // namespace

Types observe_result_types(Workbench& bench, Path& path, const Call& call,
                           const std::vector<Claim>& claims, DimTable& dims) {
  Node& node = *call.node().output().producer();
  const Values results = aten::traced_results(node);
  const std::vector<Axis> axes = axes_of(results);
  std::vector<SizeFeature> features;
  for (size_t i = 0; i < node.inputs().size(); ++i)
    collect_features(call.at(i), node.input(i), features);
  if (!node.attributes.has(kRules)) {
    const auto is_open = [&](const Axis& axis) {
      return std::ranges::none_of(claims,
                                  [&](const Claim& x) { return axis.claimed_by(x).has_value(); });
    };
    const bool samples = bench.options.verify || std::ranges::any_of(axes, is_open);
    const RuleFinder finder(Observations(bench, path, node, samples, dims), features, claims);
    Ints rules;
    for (const Axis& axis : axes) {
      std::ranges::copy(finder.find(axis, results[axis.result], dims), std::back_inserter(rules));
    }
    node.attributes.set({kRules, rules});
  }
  Types types;
  for (const Value result : results) types.push_back(result.type());
  std::span<const int64_t> rules = node.attributes.integers(kRules);
  for (const Axis& axis : axes) {
    types[axis.result].shape[axis.index] =
        rules[0] == kClaimed ? axis.claimed_by(claims.at(rules[1])).value_or(dims.fresh())
                             : apply_rule(rules.first(kRuleLength), features, dims);
    rules = rules.subspan(kRuleLength);
  }
  for (Type& type : types) type = aten::as_stored(type);
  return types;
}

}  // namespace symport
