#include "exporter/resolve/path_resolver.h"

#include <algorithm>

#include "exporter/resolve/edits.h"
#include "exporter/resolve/fixed_values.h"
#include "exporter/trace/ancestors.h"

namespace symport {
namespace {

bool has_broadcast(const Dim& size) {
  return std::ranges::any_of(size.terms(), [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const Atom& atom) {
      return atom.kind == Atom::Kind::Broadcast ||
             std::ranges::any_of(atom.operands, has_broadcast);
    });
  });
}

}  // namespace

void Findings::add(const Findings& other) {
  for (const Report::Guard& guard : other.report.guards) add_line(report.guards, guard);
  for (Strings Report::* lines : {&Report::repairs, &Report::preconditions, &Report::checks}) {
    for (const std::string& line : other.report.*lines) add_line(report.*lines, line);
  }
  sides.insert(sides.end(), other.sides.begin(), other.sides.end());
  has_ifs = has_ifs || other.has_ifs;
}

bool PathResolver::is_inherited(const Guard& guard) const {
  if (!inherited_) return false;
  if (forked_loop_ && !std::ranges::count(guard.owners, forked_loop_)) return true;
  if (guard.is_branch()) return guard.escape->ordinal <= inherited_->fork;
  return std::any_of(&guard, guards().data() + guards().size(), [&](const Guard& later) {
    return later.is_branch() && later.escape->ordinal == inherited_->fork;
  });
}

bool PathResolver::is_open(size_t index) const {
  return !verdicts_[index] && standings_[index].kind != Standing::Kind::Proved &&
         !is_inherited(guards()[index]);
}

bool PathResolver::is_vouched(const Guard& guard) const {
  return symport::is_vouched(path_.trace, *guard.node, bench_.options.vouched);
}

void PathResolver::end(size_t index, Verdict verdict, const std::string& why) {
  const Guard& guard = guards()[index];
  verdicts_[index] = verdict;
  mark(guard, verdict);
  is_edited_ = is_edited_ || is_checked(verdict) || verdict == Verdict::BecomesIf ||
               verdict == Verdict::EndsLoop;
  // What only the other side of a branch needs is not asked of all inputs.
  std::string text = guard.text;
  if (inherited_ && verdict > Verdict::BecomesIf) {
    text += ", on the other side of the branch at " +
            without_folder(branch_at(path_.trace, inherited_->fork)->node->origin->location);
  }
  report_verdict(findings.report, text, guard.place(), verdict, why);
}

void PathResolver::analyse() {
  guarded_.emplace(bench_, path_);
  const Node* fork = inherited_ ? branch_at(path_.trace, inherited_->fork)->node : nullptr;
  forked_loop_ = fork ? owner_of(fork->graph()) : nullptr;
  standings_ = prove(*guarded_, bench_.options.axis_rules, [&](const Guard& guard) {
    if (!guard.is_branch()) return !guard.escape;
    return !inherited_ || !inherited_->joined.contains(guard.escape->ordinal);
  });
  verdicts_.assign(guards().size(), {});
}

// A forced answer may decide a later branch, which must then go that way too.
std::optional<Refusal> PathResolver::straighten() {
  constexpr int kMostCorrections = 64;
  for (int corrections = 0;; ++corrections) {
    analyse();
    const Escape* wrong = guarded_->contradicted;
    for (size_t i = 0; i < standings_.size(); ++i) {
      const Guard& guard = guards()[i];
      if (standings_[i].kind == Standing::Kind::Contradicted && guard.is_branch() &&
          (!wrong || guard.escape < wrong))
        wrong = guard.escape;
    }
    if (!wrong) return {};
    Forced forced = path_.route();
    forced.first.resize(wrong->ordinal);
    forced.first.push_back(!wrong->answer());
    for (const Guard& guard : guards()) {
      if (guard.is_branch() && guard.escape > wrong)
        forced.later[guard.escape->point] = guard.escape->answer();
    }
    const bool may_correct =
        corrections < kMostCorrections && !(inherited_ && wrong->ordinal <= inherited_->fork);
    std::optional<Trace> trace = may_correct ? bench_.try_trace(path_.probe, forced) : std::nullopt;
    if (!trace) {
      // What follows a count that is not the example's need not make sense.
      for (size_t i = 0; i < standings_.size(); ++i) {
        if (guards()[i].is(Escape::Kind::Count) && is_open(i)) return loop_refusal(guards()[i]);
      }
      return refusal_at(path_.trace, *wrong->node,
                        "the sizes say that this test goes the other way, and the model cannot be "
                        "traced so. Give an example that takes this path.");
    }
    guarded_.reset();
    path_ = {*std::move(trace), path_.probe};
  }
}

void PathResolver::ask_to_follow() {
  if (!bench_.plan.may_follow) return;
  std::vector<Location>& followed = bench_.next_plan.followed;
  for (const Location& function : bench_.program.functions_to_follow())
    add_line(followed, function);
  for (size_t i = 0; i < guards().size(); ++i) {
    if (is_open(i) && may_be_followed(guards()[i], bench_.program))
      add_line(followed, *guards()[i].escape->site.function);
  }
}

bool PathResolver::learn_of_loop(const Guard& guard, LoopSign sign) {
  return bench_.learn_of_loop(site_of(path_.trace, guard), sign);
}

Refusal PathResolver::loop_refusal(const Guard& guard) const {
  return refusal_of(path_.trace, guard, Obstacle::Loop,
                    bench_.program.loop_obstacle(site_of(path_.trace, guard).instruction));
}

// `x[:, -1:]` has one element only if x has any, and each size that grows by it follows that. Nor
// has `mask[:, -n:]` a formula if n may be 0, and each size that is broadcast with it follows that.
void PathResolver::ask_for_positive_axes() {
  const auto needs_formula = [&](const Guard& guard) {
    if (!guard.condition || !is_open(&guard - guards().data())) return false;
    return guard.is_in_rolled_loop() ||
           (tests_a_count(guard) && has_broadcast(guard.condition->dim));
  };
  if (inherited_ || !survives_empty_tensors(path_.trace) ||
      std::ranges::none_of(guards(), needs_formula))
    return;
  // Few steps are enough to show that the model takes an empty axis.
  constexpr int64_t kShort = 64;
  const ProbeMaker& probes = bench_.probes;
  AxisSizes shortened = path_.probe.sizes;
  for (const std::string& axis : probes.free_axes()) {
    if (shortened.at(axis) > kShort) shortened = probes.moving(shortened, axis, kShort).front();
  }
  for (const std::string& axis : probes.free_axes()) {
    const auto raises = [&](const AxisSizes& sizes) {
      const AxisSizes emptied = probes.moving(sizes, axis, 0).front();
      // The model may only need another axis to shrink with it, as a mask does with a cache.
      const auto raises_with = [&](const std::string& other) {
        const int64_t rest = emptied.at(other) - sizes.at(axis);
        return rest <= 0 || bench_.eager_raises({probes.moving(emptied, other, rest).front()});
      };
      return bench_.eager_raises({emptied}) && std::ranges::all_of(probes.free_axes(), raises_with);
    };
    if (!bench_.plan.positive_axes.contains(axis) &&
        (shortened == path_.probe.sizes || raises(shortened)) && raises(path_.probe.sizes))
      bench_.next_plan.positive_axes.insert(axis);
  }
}

void PathResolver::ask_to_roll() {
  const bool may_be_followed = bench_.needs_other_plan();
  for (size_t i = 0; i < guards().size(); ++i) {
    const Guard& guard = guards()[i];
    if (!is_open(i) || standings_[i].kind != Standing::Kind::Open || is_vouched(guard)) continue;
    if (counts_steps(guard) || guard.node->is("aten::chunk"))
      learn_of_loop(guard, LoopSign::Counted);
    if (!may_be_followed && guard.is_in_rolled_loop() &&
        (!guard.is_branch() || tests_a_count(guard)))
      learn_of_loop(guard, LoopSign::Indexed);
  }
}

std::optional<Refusal> PathResolver::end_fixed_values() {
  std::map<size_t, Evidence> evidence;
  std::map<Value, size_t, decltype([](Value a, Value b) { return a.id() < b.id(); })> examined;
  std::vector<size_t> to_fit;
  std::set<std::string> to_sweep;
  for (size_t i = 0; i < guards().size(); ++i) {
    const Guard& guard = guards()[i];
    if (guard.is_branch() || standings_[i].kind == Standing::Kind::Proved) continue;
    const bool is_repeat = guard.escape && guard.value &&
                           !examined.emplace(guard.value, i).second &&
                           guards()[examined[guard.value]].escape->kind == guard.escape->kind;
    Evidence& found = evidence[i] = is_repeat
                                        ? evidence[examined[guard.value]]
                                        : examine_fixed_value(bench_, *guarded_, standings_, i);
    if (may_be_fitted(guard) && decide(found, true) == Verdict::Refused) {
      to_fit.push_back(i);
      found.is_fitted = true;
      // PyTorch's own derivatives do the same at all sizes above 1.
      if (!guard.is(Escape::Kind::Autograd) && !is_vouched(guard))
        to_sweep.merge(Ingredients(guard).axes);
    }
    found.is_vouched = is_vouched(guard) && !guard.is(Escape::Kind::Captured);
    if (decide(found, true) == Verdict::Refused) {
      return found.other_side == OtherSide::Loop ? loop_refusal(guard)
                                                 : refusal_of(path_.trace, guard, Obstacle::Fixed);
    }
    if (decide(found, true) == Verdict::Limit && guard.is_in_rolled_loop() &&
        learn_of_loop(guard, LoopSign::Irregular))
      return {};
  }
  if (!to_fit.empty()) {
    const auto is_free = [&](const std::string& axis) {
      return std::ranges::count(bench_.probes.free_axes(), axis) > 0;
    };
    const Fit fit = std::ranges::all_of(to_sweep, is_free)
                        ? fit_constants(bench_, *guarded_, to_sweep)
                        : Fit{guards()[to_fit.front()].node};
    if (fit.obstacle) {
      // The last that the obstacle can have come from.
      size_t culprit = to_fit.front();
      for (const size_t i : to_fit) {
        if (is_earlier(*guards()[i].node->input(0).producer(), *fit.obstacle)) culprit = i;
      }
      return refusal_of(path_.trace, guards()[culprit], Obstacle::Unfitted);
    }
    for (const auto& [axis, range] : fit.swept) {
      auto& [least, most] = exploration_.swept.try_emplace(axis, range).first->second;
      std::tie(least, most) = std::pair(std::max(least, range.first), std::min(most, range.second));
    }
  }
  for (const auto& [i, found] : evidence) {
    const Verdict verdict = decide(found, true);
    is_inherited(guards()[i]) ? mark(guards()[i], verdict) : end(i, verdict);
  }
  if (to_fit.empty()) return {};
  is_edited_ = true;
  analyse();
  for (size_t i = 0; i < guards().size(); ++i) {
    if (!guards()[i].is_branch()) verdicts_[i] = Verdict::Fitted;
  }
  return {};
}

std::optional<Refusal> PathResolver::run() {
  using Step = std::optional<Refusal> (PathResolver::*)();
  for (const Step step : {&PathResolver::straighten, &PathResolver::end_fixed_values,
                          &PathResolver::find_sides, &PathResolver::end_branches}) {
    std::optional<Refusal> refusal = (this->*step)();
    if (!refusal && step == &PathResolver::straighten) {
      ask_to_follow();
      ask_to_roll();
      ask_for_positive_axes();
    }
    if (bench_.needs_other_plan()) return {};
    if (refusal) return refusal;
  }
  bool is_unconditional = true;
  for (size_t i = 0; i < guards().size(); ++i) {
    const Guard& guard = guards()[i];
    is_unconditional = is_unconditional && verdicts_[i] != Verdict::BecomesIf;
    if (is_unconditional && guard.owners.empty() && verdicts_[i] && is_checked(*verdicts_[i]) &&
        guard.condition)
      required.push_back(*guard.condition);
    if (standings_[i].kind != Standing::Kind::Proved || is_inherited(guard)) continue;
    report_verdict(findings.report, guard.text, guard.place(), Verdict::ProvedBySizes);
    // Without a check or an If, a premise is not in the file for a later audit to find.
    const auto is_in_file = [&](size_t premise) {
      return !verdicts_[premise] || is_checked(*verdicts_[premise]) ||
             verdicts_[premise] == Verdict::BecomesIf || verdicts_[premise] == Verdict::EndsLoop;
    };
    if (!std::ranges::all_of(standings_[i].premises, is_in_file))
      mark(guard, Verdict::ProvedBySizes);
  }
  if (forks_.empty()) return {};
  findings.has_ifs = true;
  if (!graft(path_.trace, forks_)) bench_.next_plan.joins_sides = false;
  return {};
}

std::optional<Lowered> PathResolver::take_lowered() {
  return is_edited_ ? std::nullopt : std::optional(std::move(guarded_->lowered));
}

}  // namespace symport
