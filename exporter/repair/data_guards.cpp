// Guards that no choice of sizes can flip. The trace is run again with another answer forced on it.
#include <algorithm>
#include <cmath>

#include "exporter/repair/resolver.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

using Kind = Escape::Kind;

constexpr int kVariations = 4;
// Far enough to cross any threshold that a model compares a number with.
constexpr double kFar = 1e6;
// Less, as the elements of an array may be the sizes of tensors that the model makes.
constexpr double kFarFactor = 1e3;

// Each number moves its own way, so that what follows one cannot be taken to follow another.
double varied(const Escape& escape, size_t group, int step) {
  const auto offset = static_cast<double>(std::abs(step) + (group * step * step) % 4);
  const double shift = step < 0 ? -offset : offset;
  return escape.is_real ? escape.number + shift * (0.37 + 0.11 * std::abs(escape.number))
                        : escape.number + shift;
}

}  // namespace

Trace Resolver::force(const Guard& guard, double answer) {
  return bench_.trace(path_.probe, with_answer(pinned(), *guard.escape, answer));
}

void Resolver::settle_data_guards() {
  std::vector<const Guard*> numbers;
  std::vector<const Guard*> arrays;
  std::vector<AxisSizes> larger;  // at which a count that follows the data may be large too
  const AxisSizes& base = path_.probe.sizes;
  for (const int64_t more : {1024, 8192}) {
    for (const std::string& axis : bench_.probes.free_axes())
      larger.push_back(bench_.probes.moving(base, axis, base.at(axis) * 8 + more).front());
  }
  for (const Guard& guard : guards()) {
    if (guard.follows != Guard::Follows::Data || verdict(guard) != Verdict::Open) continue;
    if (guard.is(Kind::Branch)) {
      settle_by_forcing(guard, larger);
    } else if (guard.escape) {
      (guard.is(Kind::Number) ? numbers : arrays).push_back(&guard);
    } else if (guard.node->is("aten::unbind")) {
      refuse_loop(*guard.node, "the data");
    } else {
      decide(guard, Verdict::Check);
    }
  }
  if (!numbers.empty()) settle_numbers(numbers);
  if (!arrays.empty()) settle_arrays(arrays);
}

std::optional<Trace> Resolver::vary(const std::vector<const Guard*>& numbers, int step) {
  Forced forced = pinned();
  for (const Guard* guard : numbers) {
    const auto first = std::ranges::find(numbers, guard->value, &Guard::value);
    forced[guard->escape->ordinal] = varied(*guard->escape, first - numbers.begin(), step);
  }
  if (std::optional<Trace> other = bench_.try_trace(path_.probe, forced)) return other;
  // The model may test the number against the tensor that it came from, and must not notice.
  for (const Escape& escape : path_.trace.escapes) {
    if (escape.kind == Kind::Branch) forced[escape.ordinal] = escape.number;
  }
  return bench_.try_trace(path_.probe, forced);
}

void Resolver::settle_numbers(const std::vector<const Guard*>& numbers) {
  std::vector<Trace> others;
  bool has_effect = false;
  for (int step = 1; step <= kVariations; ++step) {
    for (const int signed_step : {step, -step}) {
      std::optional<Trace> other = vary(numbers, signed_step);
      if (!other) continue;
      const Difference difference = compare(*other);
      if (difference.structure && numbers.size() == 1)
        refuse_loop(*numbers.front()->node, "the data");
      if (difference.structure) continue;
      has_effect = has_effect || !difference.empty();
      others.push_back(*std::move(other));
      break;
    }
    if (others.empty() || (!has_effect && others.size() == 2)) break;
  }

  if (others.empty() && numbers.size() > 1) {
    for (const Guard* guard : numbers) settle_numbers({guard});
    return;
  }
  for (const Guard* guard : numbers)
    decide(*guard, others.empty() ? Verdict::Check : Verdict::Harmless);
  if (has_effect) {
    // A constant may follow a size as well as a number.
    for (Trace& other : observe(Probe::Values::Scaled)) others.push_back(std::move(other));
    repair_from(std::move(others));
  }
  if (others.empty()) return;
  for (const Guard* guard : numbers) look_for_threshold(*guard);
}

// Only this far, as the number may be the size of a tensor that the model makes.
std::optional<Trace> Resolver::with_far_numbers() {
  Forced forced = pinned();
  const size_t before = forced.size();
  for (const Guard& guard : guards()) {
    if (!guard.escape || guard.follows != Guard::Follows::Sizes) continue;
    if (guard.is(Kind::Number)) forced[guard.escape->ordinal] = guard.expected() * 4 + 1021;
    if (guard.is(Kind::Array)) forced[guard.escape->ordinal] = kFarFactor;
  }
  return forced.size() > before ? bench_.try_trace(path_.probe, forced) : std::nullopt;
}

bool Resolver::is_first_search(const Guard& guard) {
  const bool is_size = guard.follows == Guard::Follows::Sizes;
  return searched_
      .emplace(guard.escape->site.instruction,
               is_size ? Ingredients(guard).axes : std::set<std::string>{})
      .second;
}

// A number that changes nothing nearby may still be compared with one that is far away.
void Resolver::look_for_threshold(const Guard& guard) {
  if (!guard.escape || repaired_.contains(guard.escape) || !is_first_search(guard)) return;
  const bool is_size = guard.follows == Guard::Follows::Sizes;
  Reals answers{guard.is(Kind::Array) ? kFarFactor : kFar};
  if (!is_size) answers.push_back(-kFar);
  if (!is_size && guard.escape->is_real) answers.insert(answers.end(), {INFINITY, NAN});
  for (const double answer : answers) {
    const Trace other = force(guard, answer);
    if (other.raised && is_size) probe_far(guard);
    if (other.raised) continue;
    const Difference difference = compare(other);
    if (difference.empty()) continue;
    const auto is_handed_on = [&](const Difference::Constant& use) {
      return use.user->is(aten::kFunction) && literal_of(use.other)->reals() == Reals{answer};
    };
    if (!difference.structure && std::ranges::all_of(difference.constants, is_handed_on)) {
      return add_line(bench_.report.warnings,
                      fmt::format("In the file, {} always gets the example's number from {}. That "
                                  "changed none of its results on other inputs.",
                                  difference.constants.front().user->origin->op,
                                  to_string(guard.node->origin->location)));
    }
    Workbench::refuse(
        path_.trace, *guard.node,
        "the model does something else when the number read here is far from the example's, and a "
        "trace cannot see why. If Python tests the number, test the tensor or `x.shape` itself, as "
        "in `x.size(0) > 9` or `x.isnan().any()`, and both sides are exported. If it sets the "
        "steps of a loop, script the loop or leave the axis static.");
  }
}

void Resolver::settle_arrays(const std::vector<const Guard*>& arrays) {
  std::vector<Trace> others = observe(Probe::Values::Stirred);
  for (const Guard* guard : arrays) {
    const at::Tensor& array = guard->escape->array;
    const bool has_varied =
        !array.defined() || std::ranges::any_of(others, [&](const Trace& other) {
          const Escape* twin = counterpart(path_.trace, *guard->escape, other);
          return twin && !(twin->array.defined() && twin->array.equal(array));
        });
    decide(*guard, has_varied ? Verdict::Harmless : Verdict::Check);
  }
  // Python may clip the values, or compare them with a threshold, which nearby ones do not show.
  for (const Guard* guard : arrays) {
    const at::Tensor& array = guard->escape->array;
    // A kernel of the user's may trust its indices.
    const bool is_safe =
        !path_.trace.has_functions || (array.defined() && array.is_floating_point());
    if (verdict(*guard) != Verdict::Harmless || !is_safe || !is_first_search(*guard)) continue;
    for (const double factor : {kFarFactor, -kFarFactor, 0.0}) {
      Trace other = force(*guard, factor);
      if (other.raised) continue;
      if (compare(other).structure) {
        Workbench::refuse(path_.trace, *guard->node,
                          "the model does something else when the values read here are far from "
                          "the example's, and a trace cannot see how Python tests them. Test the "
                          "tensor itself, and both sides are exported.");
      }
      others.push_back(std::move(other));
    }
  }
  repair_if_different(std::move(others));
  for (const Guard* guard : arrays) {
    if (verdict(*guard) != Verdict::Harmless || repaired_.contains(guard->escape)) continue;
    add_line(bench_.report.warnings,
             fmt::format("The file ignores the values that Python reads at {}, as others changed "
                         "nothing. It is wrong if the model looks for particular ones there; test "
                         "the tensor itself then.",
                         to_string(guard->node->origin->location)));
  }
}

}  // namespace symport
