#include "exporter/repair/constants.h"

#include <algorithm>
#include <cmath>

#include "exporter/ancestors.h"
#include "exporter/repair/difference.h"
#include "exporter/repair/fit.h"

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
  const Escape* escape = nullptr;
  bool is_real = false;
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
  Repairer(Trace& trace, const std::vector<Trace>& others, const Escape* index)
      : trace_(trace), others_(others), index_(index) {
    for (const Trace& other : others) differences_.push_back(compare_traces(trace, other));
    size_t next = 0;
    walk(trace.model->graph(), [&](const Node& node) { places_[&node] = next++; });
    places_[&trace.model->graph().end()] = next;
  }

  std::set<const Escape*> run(Strings& repairs) && {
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
      for (Node* added = user.previous(); added != before; added = added->previous())
        added->attributes.set({kRepair, true});
      user.set_input(key.second, repaired);
      if (user.origin)
        add_line(repairs, fmt::format("a number that the trace had fixed is computed again ({})",
                                      to_string(user.origin->location)));
    }
    return std::move(used_);
  }

 private:
  Value repair(Node& user, Value constant, const std::vector<Tensor>& values) {
    const aten::Writer out(user, user.origin);
    // Python's 1 and 0.5 may take turns.
    const bool is_mixed =
        std::ranges::count(values, values.front().dtype(), &Tensor::dtype) < std::ssize(values);
    const DType dtype = is_mixed ? DType::Float64 : values.front().dtype();
    const auto stored = [&](Value value) {
      return out.node(aten::kStoredAs, {value, constant}).add_output();
    };
    if (constant.constant()) {
      if (const Escape* same = find_array(user, values)) return stored(same->node->input(0));
    }
    const auto is_alike = [&](const Tensor& other) {
      return other.sizes() == values.front().sizes();
    };
    if (!std::ranges::all_of(values, is_alike) || values.front().count() > kMostElementsFitted ||
        is_complex(dtype) || (is_mixed && !values.front().sizes().empty())) {
      refuse(user);
    }
    const std::vector<Feature> features = features_before(user);
    Values elements;
    for (int64_t i = 0; i < values.front().count(); ++i) {
      Reals target;
      for (const Tensor& value : values) target.push_back(value.reals()[i]);
      elements.push_back(explain(out, user, target, features, dtype));
    }
    if (!constant.constant() || is_mixed) return elements.front();
    for (Value& element : elements) element = stored(element);
    const Value flat =
        out.call("aten::stack", {{"tensors", out.list(elements)}, {"dim", out.integer(0)}});
    return out.call("aten::reshape_as", {{"self", flat}, {"other", constant}});
  }

  Value explain(const aten::Writer& out, const Node& user, const Reals& target,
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
    const Value number =
        formula ? build_formula(out, *formula, features) : look_up(out, target, features);
    if (!number || dtype == DType::Bool) refuse(user);
    if (formula) used_.insert({features[formula->f].escape, features[formula->g].escape});
    // The arithmetic gives an int or a float by its operands, and the constant was one of the two.
    if (is_floating(dtype)) return binary(out, "aten::mul", number, out.real(1));
    return out.node("aten::Int", {number}).add_output();
  }

  // From a table, if the runs have each value of the index in some range.
  Value look_up(const aten::Writer& out, const Reals& target,
                const std::vector<Feature>& features) {
    const auto index = std::ranges::find(features, index_, &Feature::escape);
    if (!index_ || index == features.end()) return {};
    const auto [least, most] = std::ranges::minmax(index->values);
    Reals table;
    for (auto i = static_cast<int64_t>(least); i <= static_cast<int64_t>(most); ++i) {
      const auto run = std::ranges::find(index->values, static_cast<double>(i));
      if (run == index->values.end()) return {};
      table.push_back(target[run - index->values.begin()]);
    }
    used_.insert(index_);
    const Value items =
        out.model().constant(Tensor::from_reals(DType::Float64, {std::ssize(table)}, table));
    const Value place =
        binary(out, "aten::sub", index->build(out), out.integer(static_cast<int64_t>(least)));
    return unary(out, "aten::item",
                 out.call("aten::select",
                          {{"self", items}, {"dim", out.integer(0)}, {"index", place}}, "int"));
  }

  [[noreturn]] void refuse(const Node& user) const {
    const Node* culprit = &user;
    std::string how = "outside PyTorch, from the inputs or at random";
    for (const Escape* escape : escapes_before(user)) {
      const std::optional<std::vector<const Escape*>> runs = in_every_run(*escape);
      const auto differs = [&](const Escape* other) {
        return other->number != escape->number ||
               (escape->array.defined() && other->array.defined() &&
                !other->array.equal(escape->array));
      };
      if (!runs || std::ranges::none_of(*runs, differs)) continue;
      how = fmt::format("in Python or NumPy, from what is read at {}",
                        to_string(escape->node->origin->location));
      if (!trace_.function_of(*escape->node).empty()) culprit = escape->node;
      break;
    }
    Workbench::refuse(
        trace_, *culprit,
        fmt::format(
            "a value used here is computed {}, so a trace would fix it at the example's. Compute "
            "it with tensor operators, or wrap the computation with symport.opaque to get a "
            "custom node.",
            how));
  }

  // As `torch.tensor(shape).tolist()` is. It may differ between runs, but not in the graph.
  bool is_fixed(const Escape& escape) const {
    const auto [known, is_new] = fixed_.try_emplace(&escape);
    if (is_new) known->second = !follows_inputs(escape.node->input(0));
    return known->second;
  }

  // The nearest first.
  std::vector<const Escape*> escapes_before(const Node& user) const {
    std::vector<const Escape*> found;
    for (auto escape = trace_.escapes.rbegin(); escape != trace_.escapes.rend(); ++escape) {
      const Graph& graph = escape->node->graph();
      const bool is_visible = &graph == &user.graph() || &graph == &trace_.model->graph();
      if (is_visible && places_.at(escape->node) < places_.at(&user) && !is_fixed(*escape))
        found.push_back(&*escape);
    }
    return found;
  }

  std::optional<std::vector<const Escape*>> in_every_run(const Escape& escape) const {
    std::vector<const Escape*> runs{&escape};
    for (const Trace& other : others_) runs.push_back(counterpart(trace_, escape, other));
    return std::ranges::count(runs, nullptr) ? std::nullopt : std::optional(runs);
  }

  // A tensor that went through a list or an array and came back unchanged.
  const Escape* find_array(const Node& user, const std::vector<Tensor>& values) {
    for (const Escape* escape : escapes_before(user)) {
      const auto runs = escape->kind == Escape::Kind::Array ? in_every_run(*escape) : std::nullopt;
      const auto is_same = [](const Escape* run, const Tensor& value) {
        return run->array.defined() &&
               from_aten(run->array.to(to_scalar_type(value.dtype()))) == value;
      };
      if (runs && std::ranges::equal(*runs, values, is_same)) return *used_.insert(escape).first;
    }
    return nullptr;
  }

  void add_number(std::vector<Feature>& features, Feature feature) const {
    if (is_constant(feature.values)) return;
    features.push_back(feature);
    if (!feature.is_real) return;
    using Rounding = std::pair<const char*, double (*)(double)>;
    for (const auto& [op, round] :
         {Rounding{"aten::trunc", std::trunc}, Rounding{"aten::floor", std::floor},
          Rounding{"aten::ceil", std::ceil}, Rounding{"aten::round", std::nearbyint}}) {
      Feature& rounded = features.emplace_back(feature);
      std::ranges::transform(feature.values, rounded.values.begin(), round);
      rounded.build = [op, inner = feature.build](const aten::Writer& out) {
        return out.node("aten::Int", {unary(out, op, inner(out))}).add_output();
      };
    }
  }

  void add_escape(std::vector<Feature>& features, const Escape& escape) const {
    const std::optional<std::vector<const Escape*>> runs = in_every_run(escape);
    if (!runs || escape.kind == Escape::Kind::Branch) return;
    const Value value = escape.node->input(0);
    if (escape.kind == Escape::Kind::Number) {
      Feature feature{{}, [value](const aten::Writer&) { return value; }, &escape, escape.is_real};
      for (const Escape* run : *runs) feature.values.push_back(run->number);
      return add_number(features, feature);
    }
    const auto is_alike = [&](const Escape* run) {
      return run->array.defined() && run->array.sizes() == escape.array.sizes();
    };
    if (!std::ranges::all_of(*runs, is_alike) || escape.array.numel() > kMostElementsFitted ||
        escape.array.is_complex())
      return;
    for (int64_t i = 0; i < escape.array.numel(); ++i) {
      const auto element = [value, i](const aten::Writer& out) {
        const Value flat =
            out.call("aten::reshape", {{"self", value}, {"shape", out.list({out.integer(-1)})}});
        return unary(
            out, "aten::item",
            out.call("aten::select",
                     {{"self", flat}, {"dim", out.integer(0)}, {"index", out.integer(i)}}, "int"));
      };
      Feature feature{{}, element, &escape, escape.array.is_floating_point()};
      for (const Escape* run : *runs) feature.values.push_back(from_aten(run->array).reals()[i]);
      add_number(features, feature);
    }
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

  // What escaped explains most. Then come sizes, which C++ reads unseen: the nearest tensors'
  // first.
  std::vector<Feature> features_before(const Node& user) const {
    std::vector<Feature> features;
    for (const Escape* escape : escapes_before(user)) add_escape(features, *escape);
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
  const Escape* index_;
  std::vector<Difference> differences_;
  std::unordered_map<const Node*, size_t> places_;
  std::set<const Escape*> used_;
  mutable std::map<const Escape*, bool> fixed_;
};

}  // namespace

std::set<const Escape*> repair_constants(Trace& trace, const std::vector<Trace>& others,
                                         Strings& repairs, const Escape* index) {
  return Repairer(trace, others, index).run(repairs);
}

}  // namespace symport
