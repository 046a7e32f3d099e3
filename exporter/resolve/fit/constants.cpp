#include "exporter/resolve/fit/constants.h"

#include <algorithm>
#include <cmath>

#include "exporter/resolve/fit/formula.h"
#include "exporter/trace/difference.h"

#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

constexpr int64_t kMostElementsFitted = 64;
// How many of the tensors before a constant may have lent it a size.
constexpr size_t kMostTensorsSearched = 400;

// A number that the graph can compute, and its value in each run.
struct Feature {
  Reals values;
  std::function<Value(const aten::Writer&)> build;
};

Value binary(const aten::Writer& out, const char* op, Value a, Value b) {
  return out.call(op, {{"self", a}, {"other", b}});
}

Value unary(const aten::Writer& out, const char* op, Value a) {
  return out.call(op, {{"self", a}});
}

Value build_formula(const aten::Writer& out, const Formula& formula,
                    const std::vector<Feature>& features) {
  const auto number = [&](double x) {
    return x == std::round(x) && std::abs(x) < 1e15 ? out.integer(static_cast<int64_t>(x))
                                                    : out.real(x);
  };
  const auto times = [&](Value x, double a) {
    return a == 1 ? x : binary(out, "aten::mul", x, number(a));
  };
  const auto plus = [&](Value x, double b) {
    return b == 0 ? x : binary(out, "aten::add", x, number(b));
  };
  const Value f = features[formula.f].build(out);
  const auto g = [&] { return features[formula.g].build(out); };
  switch (formula.kind) {
    case Formula::Kind::Affine:
      return plus(times(f, formula.a), formula.b);
    case Formula::Kind::FloorDiv:
      return binary(out, "aten::floor_divide", plus(f, formula.b), number(formula.a));
    case Formula::Kind::Power:
      return times(out.call("aten::pow", {{"self", f}, {"exponent", out.real(formula.b)}}),
                   formula.a);
    case Formula::Kind::Sum:
      return plus(binary(out, "aten::add", f, times(g(), formula.a)), formula.b);
    case Formula::Kind::Product:
      return times(binary(out, "aten::mul", f, g()), formula.a);
    case Formula::Kind::Quotient:
      return binary(out, "aten::div", times(f, formula.a), g());
    default:
      return unary(out, "aten::floor", times(f, formula.a));
  }
}

class Repairer {
 public:
  Repairer(Trace& trace, const std::vector<Trace>& others) : trace_(trace), others_(others) {
    for (const Trace& other : others) differences_.push_back(compare_runs(trace, other));
    size_t next = 0;
    walk(trace.model->graph(), [&](const Node& node) { places_[&node] = next++; });
    places_[&trace.model->graph().end()] = next;
  }

  const Node* run(Strings& repairs) && {
    // Each use of a constant that differs anywhere, with its value in every run.
    std::map<std::pair<size_t, size_t>, std::pair<Node*, std::vector<Tensor>>> uses;
    for (size_t run = 0; run < differences_.size(); ++run) {
      for (const auto& [user, index, other] : differences_[run].constants) {
        auto& [node, values] = uses[{places_[user], index}];
        if (!node) values.assign(others_.size() + 1, *literal_of(user->input(index)));
        node = user;
        values[run + 1] = *literal_of(other);
      }
    }
    for (const auto& [key, use] : uses) {
      Node& user = *use.first;
      const Node* const before = user.previous();
      const Value repaired = repair(user, user.input(key.second), use.second);
      if (!repaired) return &user;
      for (Node* added = user.previous(); added != before; added = added->previous())
        added->attributes.set({kRepair, true});
      user.set_input(key.second, repaired);
      if (user.origin)
        add_line(repairs, fmt::format("a number that the trace had fixed is computed again ({})",
                                      to_string(user.origin->location)));
    }
    return nullptr;
  }

 private:
  // Absent if no formula fits.
  Value repair(Node& user, Value constant, const std::vector<Tensor>& values) {
    const aten::Writer out(user, user.origin);
    // Python's 1 and 0.5 may take turns.
    const bool is_mixed =
        std::ranges::count(values, values.front().dtype(), &Tensor::dtype) < std::ssize(values);
    const DType dtype = is_mixed ? DType::Float64 : values.front().dtype();
    const auto stored = [&](Value value) {
      return out.node(aten::kStoredAs, {value, constant}).add_output();
    };
    const auto is_alike = [&](const Tensor& other) {
      return other.sizes() == values.front().sizes();
    };
    if (!std::ranges::all_of(values, is_alike) || values.front().count() > kMostElementsFitted ||
        is_complex(dtype) || (is_mixed && !values.front().sizes().empty())) {
      return {};
    }
    const std::vector<Feature> features = features_before(user);
    Values elements;
    for (int64_t i = 0; i < values.front().count(); ++i) {
      Reals target;
      for (const Tensor& value : values) target.push_back(value.reals()[i]);
      elements.push_back(explain(out, target, features, dtype));
      if (!elements.back()) return {};
    }
    if (!constant.constant() || is_mixed) return elements.front();
    for (Value& element : elements) element = stored(element);
    const Value flat =
        out.call("aten::stack", {{"tensors", out.list(elements)}, {"dim", out.integer(0)}});
    return out.call("aten::reshape_as", {{"self", flat}, {"other", constant}});
  }

  static Value explain(const aten::Writer& out, const Reals& target,
                       const std::vector<Feature>& features, DType dtype) {
    if (is_constant(target)) {
      return is_floating(dtype) ? out.real(target.front())
                                : out.integer(static_cast<int64_t>(target.front()));
    }
    std::vector<Reals> columns;
    for (const Feature& feature : features) columns.push_back(feature.values);
    const bool is_whole = std::ranges::all_of(target, [](double x) { return x == std::round(x); });
    std::optional<Formula> formula = is_whole ? fit(target, columns, true) : std::nullopt;
    if (!formula && is_floating(dtype)) formula = fit(target, columns, false);
    if (!formula || dtype == DType::Bool) return {};
    const Value number = build_formula(out, *formula, features);
    // The arithmetic gives an int or a float by its operands, and the constant was one of the two.
    if (is_floating(dtype)) return binary(out, "aten::mul", number, out.real(1));
    return out.node("aten::Int", {number}).add_output();
  }

  static void add_number(std::vector<Feature>& features, Feature feature) {
    if (!is_constant(feature.values)) features.push_back(std::move(feature));
  }

  void add_escape(std::vector<Feature>& features, size_t index, const Node& user) const {
    const Escape& escape = trace_.escapes[index];
    const Graph& graph = escape.node->graph();
    const bool is_visible = (&graph == &user.graph() || &graph == &trace_.model->graph()) &&
                            places_.at(escape.node) < places_.at(&user);
    if (!is_visible || !escape.node->attributes.has(kNumber)) return;
    Feature feature{{escape.number},
                    [value = escape.node->input(0)](const aten::Writer&) { return value; }};
    for (const Trace& other : others_) {
      if (other.escapes.size() != trace_.escapes.size()) return;
      feature.values.push_back(other.escapes[index].number);
    }
    add_number(features, std::move(feature));
  }

  void add_sizes(std::vector<Feature>& features, Value tensor) const {
    if (!tensor.type().is_known_tensor() || tensor.constant()) return;
    Values runs{tensor};
    for (const Difference& difference : differences_) {
      const auto twin = difference.counterparts.find(tensor);
      if (twin == difference.counterparts.end() ||
          twin->second.type().shape.size() != tensor.shape().size())
        return;
      runs.push_back(twin->second);
    }
    for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
      Feature feature{{}, [tensor, axis](const aten::Writer& out) {
                        return out.call("aten::size",
                                        {{"self", tensor}, {"dim", out.integer(axis)}}, "int");
                      }};
      for (const Value run : runs)
        feature.values.push_back(static_cast<double>(*run.dim(axis).constant()));
      add_number(features, feature);
    }
  }

  // What escaped explains most. Then come sizes, which autograd keeps unseen. The nearest first.
  std::vector<Feature> features_before(const Node& user) const {
    std::vector<Feature> features;
    for (size_t i = trace_.escapes.size(); i-- > 0;) add_escape(features, i, user);
    size_t searched = 0;
    for (const Node* node = user.previous(); node && searched < kMostTensorsSearched;
         node = node->previous()) {
      for (const Value output : node->outputs()) {
        searched += output.type().is_known_tensor();
        add_sizes(features, output);
      }
    }
    for (const Value input : trace_.model->graph().inputs()) add_sizes(features, input);
    return features;
  }

  Trace& trace_;
  const std::vector<Trace>& others_;
  std::vector<Difference> differences_;
  std::unordered_map<const Node*, size_t> places_;
};

}  // namespace

Difference compare_runs(const Trace& trace, const Trace& other) {
  Tests tests;
  const auto is_branch = [](const Escape& escape) { return escape.is_branch(); };
  auto theirs = other.escapes.begin();
  for (const Escape& ours : trace.escapes) {
    if (!ours.is_branch()) continue;
    theirs = std::find_if(theirs, other.escapes.end(), is_branch);
    if (theirs == other.escapes.end() || theirs->place != ours.place) return {ours.node, {}, {}};
    tests.emplace_back(ours.node, (theirs++)->node);
  }
  if (std::any_of(theirs, other.escapes.end(), is_branch))
    return {&trace.model->graph().end(), {}, {}};
  return compare_traces(trace, other, tests);
}

const Node* repair_constants(Trace& trace, const std::vector<Trace>& others, Strings& repairs) {
  return Repairer(trace, others).run(repairs);
}

}  // namespace symport
