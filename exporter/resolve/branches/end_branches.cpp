// The part of PathResolver that ends branches. It goes from the last to the first, since the other
// side of one shares the endings of those after it, and no If may end within a later one.
#include <algorithm>
#include <ranges>

#include "exporter/resolve/branches/same_graph.h"
#include "exporter/resolve/branches/turn_together.h"
#include "exporter/resolve/edits.h"
#include "exporter/resolve/fixed_values.h"
#include "exporter/resolve/path_resolver.h"

namespace symport {
namespace {

// The last branch that a side has only in trust, and that its If would take in; null if none is.
const Node* last_shared_fork(const Node& fork, const Node* tail) {
  const Node* found = nullptr;
  const auto is_fork = [](const Node& node) { return node.attributes.has(kFork); };
  for (const Node* node = fork.next(); node && node != tail; node = node->next()) {
    if (find_node(*node, is_fork)) found = node;
  }
  return found;
}

// The side's own way out does not apply to the branch.
std::string first_sentence(const std::string& message) {
  return message.substr(0, std::min(message.find(". "), message.find(".\n")));
}

}  // namespace

void PathResolver::share_branches() {
  for (size_t i = 0; inherited_ && i < guards().size(); ++i) {
    const Guard& guard = guards()[i];
    if (!guard.is_branch() || is_inherited(guard)) continue;
    const auto twin = inherited_->shared.find(guard.escape->point);
    if (twin == inherited_->shared.end() || twin->second->answer() != guard.escape->answer() ||
        twin->second->loops != guard.escape->loops)
      continue;
    const Node& marked = *twin->second->node;
    copy_marks(marked, *guard.node);
    verdicts_[i] = marked.attributes.has(kFork)          ? Verdict::BecomesIf
                   : marked.attributes.has(kRequire)     ? Verdict::Limit
                   : marked.attributes.has(aten::kStays) ? Verdict::EndsLoop
                                                         : Verdict::ProvedSameGraph;
    is_edited_ = exploration_.shares_branches = true;
  }
}

void PathResolver::end_short_branches() {
  if (inherited_ || !bench_.plan.joins_sides || !bench_.plan.turns_together) return;
  std::map<size_t, Fork> forks = turn_together(bench_, *guarded_, standings_);
  if (forks.empty()) return;
  bench_.has_turned_together = exploration_.shares_branches = true;
  const Path& other = *forks.begin()->second.other;
  findings.sides.push_back({other.probe, other.route(), false, 0});
  for (auto& [i, fork] : forks) {
    const bool is_same = fork.join.carried.empty();
    standings_[i] = {};
    end(i, decide({.other_side = is_same ? OtherSide::SameGraph : OtherSide::Joinable}, true));
    is_same ? guards()[i].node->attributes.set({kSameGraph, true}) : add_fork(std::move(fork));
  }
}

void PathResolver::add_fork(Fork fork) {
  for (const Node* node = fork.escape->node->next(); node && node != fork.join.tail;
       node = node->next())
    within_forks_.insert(node);
  forks_.insert(std::ranges::upper_bound(forks_, fork.escape, {}, &Fork::escape), std::move(fork));
}

std::optional<Refusal> PathResolver::find_sides() {
  share_branches();
  end_short_branches();
  std::set<std::pair<const Location*, bool>> rejecting;
  bool has_later = false;
  for (size_t i = guards().size(); i-- > 0 && !bench_.needs_other_plan();) {
    const Guard& guard = guards()[i];
    if (!guard.is_branch() || !is_open(i)) continue;
    const bool is_declared = standings_[i].kind == Standing::Kind::Declared;
    // A line that only raises does so in every layer, and to check it is right in any case.
    const auto line = std::pair(guard.escape->site.location, guard.escape->answer());
    const bool is_known = bench_.options.check_assertions && guard.follows == Follows::Data &&
                          rejecting.contains(line);
    SideRun& side = sides_[i] =
        is_known ? SideRun{OtherSide::Rejects} : find_other_side(bench_, *guarded_, standings_, i);
    if (side.kind == OtherSide::Rejects) rejecting.insert(line);
    const bool was_last = !std::exchange(has_later, true);
    if (side.kind == OtherSide::Unknown && !is_declared && !is_vouched(guard) &&
        learn_of_loop(guard, LoopSign::Untraced))
      return {};
    if (!side.path) continue;
    if (!was_last && bench_.plan.joins_sides) bench_.next_plan.notes_state = true;
    const Escape* fork = inherited_ ? branch_at(path_.trace, inherited_->fork) : nullptr;
    const bool is_nested = fork && fork->site.instruction == guard.escape->site.instruction;
    const Trace& other = side.path->trace;
    const bool is_rolled = bench_.plan.rolling != Rolling::None &&
                           bench_.program.is_rolled_at(guard.escape->site.instruction);
    const bool is_open_loop =
        !is_rolled && ends_open_loop(path_.trace, *guard.escape, other, is_nested);
    if (!is_declared && !is_vouched(guard) &&
        (is_open_loop || leaves_long_loop(path_.trace, *guard.escape, other)) &&
        learn_of_loop(guard, LoopSign::Left))
      return {};
    if (is_open_loop) {
      if (!is_declared && !is_vouched(guard)) return loop_refusal(guard);
      side = {OtherSide::Loop};
    } else if (exploration_.sides_left-- <= 0) {
      // Checks of such counts would leave the file hardly any input.
      if (!is_declared && std::ranges::any_of(guards(), tests_a_count))
        return refusal_of(path_.trace, guard, Obstacle::TooManySides);
      bench_.next_plan.keeps_few_sides = bench_.plan.keeps_few_sides || !is_declared;
      side = {is_declared ? OtherSide::Loop : OtherSide::Unjoinable};
    }
  }
  return {};
}

size_t PathResolver::last_dependant(size_t index) const {
  size_t last = index;
  for (size_t i = index + 1; i < standings_.size(); ++i) {
    if (std::ranges::count(standings_[i].premises, index)) last = i;
  }
  return last;
}

Inheritance PathResolver::inheritance_for(size_t index, size_t first_shared) const {
  Inheritance inheritance{guards()[index].escape->ordinal, {}, {}};
  if (!bench_.plan.joins_sides) return inheritance;
  if (inherited_) inheritance.joined = inherited_->joined;
  for (size_t i = 0; i < index; ++i) {
    // An If lasts at least as long as its condition decides other tests.
    const bool may_be_if =
        verdicts_[i] == Verdict::BecomesIf || (sides_.contains(i) && sides_.at(i).path);
    if (may_be_if && last_dependant(i) < index)
      inheritance.joined.insert(guards()[i].escape->ordinal);
  }
  for (size_t i = first_shared; bench_.plan.notes_state && i < guards().size(); ++i) {
    if (guards()[i].is_branch() && verdicts_[i])
      inheritance.shared[guards()[i].escape->point] = guards()[i].escape;
  }
  return inheritance;
}

OtherSide PathResolver::join_side(size_t index, std::optional<Refusal>& obstacle) {
  const Guard& guard = guards()[index];
  SideRun& side = sides_.at(index);
  Path& other = *side.path;
  const auto unjoinable = [&](std::string why) {
    obstacle = Refusal{std::move(why)};
    return OtherSide::Unjoinable;
  };
  if (const auto why = unlike_results(path_.trace, other.trace)) return unjoinable(*why);
  for (size_t first_shared = last_dependant(index) + 1;;) {
    PathResolver inner(bench_, exploration_, other, inheritance_for(index, first_shared));
    try {
      obstacle = inner.run();
    } catch (const ExportError& error) {
      return unjoinable(error.what());
    }
    if (obstacle || bench_.needs_other_plan()) return OtherSide::Unjoinable;
    const SideProbe probe{other.probe, other.route(), side.is_natural,
                          guard.escape->site.instruction};
    const bool is_same = is_same_after(path_.trace, other.trace, guard.escape->ordinal);
    if (!is_same) {
      if (!std::ranges::all_of(guard.owners, [](const Node* x) { return aten::is_rolled(*x); }))
        return unjoinable("it is inside the body of torch.cond or torch.while_loop");
      // A join does not look at checks, so only an If outdates the side's own translation.
      const Lowered theirs =
          inner.forks_.empty() ? std::move(inner.guarded_->lowered) : bench_.lower(other);
      mark_caveats(theirs);
      mark_caveats(guarded_->lowered);
      const Node& twin = *branch_at(other.trace, guard.escape->ordinal)->node;
      std::optional<Join> found =
          find_join({path_.trace, *guard.node, guarded_->lowered}, {other.trace, twin, theirs},
                    within_forks_, bench_.plan.joins_sides);
      if (!found) return unjoinable("the loop around it is not the same on that side");
      Join& join = *found;
      if (last_shared_fork(twin, join.other_tail)) {
        // The side must settle for itself all that its If takes in.
        const size_t before = first_shared;
        for (const Node* node = guard.node->next(); node && node != join.tail;
             node = node->next()) {
          while (first_shared < guards().size() &&
                 (guards()[first_shared].node == node ||
                  std::ranges::count(guards()[first_shared].owners, node)))
            ++first_shared;
        }
        if (first_shared == before) first_shared = guards().size();
        std::optional<Trace> again = bench_.try_trace(probe.probe, probe.route);
        if (!again) return unjoinable("it does not run the same way twice");
        other = {*std::move(again), probe.probe};
        continue;
      }
      add_fork({guard.escape, std::move(side.path), std::move(join)});
      findings.add(inner.findings);
    }
    findings.sides.push_back(probe);
    return is_same ? OtherSide::SameGraph : OtherSide::Joinable;
  }
}

std::optional<Refusal> PathResolver::end_branches() {
  for (size_t i = guards().size(); i-- > 0;) {
    const Guard& guard = guards()[i];
    if (!guard.is_branch() || !is_open(i)) continue;
    Evidence evidence;
    std::optional<Refusal> obstacle;
    evidence.follows_from_declared_ranges = standings_[i].kind == Standing::Kind::Declared;
    if (sides_.contains(i))
      evidence.other_side = sides_.at(i).path ? join_side(i, obstacle) : sides_.at(i).kind;
    if (bench_.needs_other_plan()) return {};
    evidence.is_vouched = is_vouched(guard);
    const bool is_endless = obstacle && (obstacle->endless_at == 0U ||
                                         obstacle->endless_at == guard.escape->site.instruction);
    if (is_endless && !evidence.is_vouched && !evidence.follows_from_declared_ranges)
      return obstacle;
    evidence.pins_inputs = evidence.other_side != OtherSide::Joinable &&
                           evidence.other_side != OtherSide::SameGraph &&
                           pins_axis(bench_, *guarded_, standings_, i);
    const Verdict verdict = decide(evidence, bench_.options.check_assertions);
    if ((verdict == Verdict::Limit || verdict == Verdict::Refused) && guard.is_in_rolled_loop() &&
        learn_of_loop(guard, LoopSign::Irregular))
      return {};
    // As one node, a Function answers for all inputs.
    const std::string function = obstacle && !obstacle->function.empty()
                                     ? obstacle->function
                                     : path_.trace.function_of(*guard.node);
    if (verdict == Verdict::Limit && obstacle && !function.empty() &&
        bench_.options.allow_custom_nodes) {
      bench_.next_plan.whole.insert(function);
      return {};
    }
    const std::string why =
        obstacle ? first_sentence(obstacle->message)
        : evidence.other_side == OtherSide::Unjoinable
            ? "too many branches depend on each other; torch.where or torch.cond would avoid that"
            : "the model could not be traced there";
    if (verdict == Verdict::Refused) return refusal_of(path_.trace, guard, Obstacle::Fixed, why);
    end(i, verdict, why);
    if (evidence.other_side == OtherSide::Rejects) guard.node->attributes.set({kRaises, true});
    if (verdict == Verdict::ProvedSameGraph && last_dependant(i) == i)
      guard.node->attributes.set({kSameGraph, true});
    sides_.erase(i);
  }
  return {};
}

}  // namespace symport
