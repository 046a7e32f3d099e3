#include "exporter/resolve/branches/other_side.h"

#include <algorithm>
#include <ranges>

#include "exporter/resolve/witness.h"
#include "exporter/trace/ancestors.h"
#include "exporter/trace/difference.h"
#include "passes/aten/mutation.h"
#include "passes/aten/rolled_loops.h"

namespace symport {
namespace {

constexpr int kMostRuns = 32;
constexpr size_t kMostWitnesses = 3;

struct Trial {
  Probe probe;
  Forced forced;
  bool is_witness;
};

OtherSide kind_of_stop(const Trace& trace) {
  return trace.loop_stop == LoopStop::Leaves    ? OtherSide::Leaves
         : trace.loop_stop == LoopStop::Repeats ? OtherSide::Repeats
                                                : OtherSide::Rejects;
}

// Of a side that ends in one of the two ways, by its further tests.
OtherSide either(OtherSide a, OtherSide b) {
  using enum OtherSide;
  const auto has = [&](OtherSide kind) { return a == kind || b == kind; };
  // No run goes the way that repeats.
  if (a == b || has(Repeats)) return a == Repeats ? b : a;
  if (has(Unknown) || (has(Leaves) && !has(Rejects))) return Unknown;
  // The step that leaves is in the file again, with the checks that it makes.
  return has(Leaves) ? Leaves : has(Raises) ? Raises : Rejects;
}

class Search {
 public:
  explicit Search(Workbench& bench) : bench_(bench) {}

  SideRun turn(GuardedPath& path, const std::vector<Standing>& standings, size_t index) {
    const Escape& branch = *path.guards[index].escape;
    std::optional<Path> failed;
    std::optional<Probe> failed_witness;
    const auto attempt = [&](const Trial& trial) -> std::optional<SideRun> {
      if (runs_left_-- <= 0 || bench_.needs_other_plan()) return SideRun{};
      Path other{bench_.trace(trial.probe, trial.forced), trial.probe};
      const Escape* twin = branch_at(other.trace, branch.ordinal);
      // Forced answers can roll a loop that this path has written out. Its tests are then others.
      const bool is_turned = twin && twin->place == branch.place &&
                             twin->answer() != branch.answer() && twin->loops == branch.loops;
      if (!is_turned && !other.trace.error) return {};
      if (trial.is_witness && other.trace.error && !failed_witness) failed_witness = trial.probe;
      if (!is_turned) return {};
      if (!other.trace.error)
        return SideRun{OtherSide::Joinable, std::make_unique<Path>(std::move(other)),
                       trial.is_witness};
      if (other.trace.is_rejected)
        return past_error(other, branch.ordinal, kind_of_stop(other.trace));
      if (!failed) failed = std::move(other);
      return {};
    };
    for (const Trial& trial : trials(path, standings, index)) {
      if (std::optional<SideRun> run = attempt(trial)) return *std::move(run);
    }
    // A lookup raises for each key nearby, and not for those that its further tests name.
    if (failed) {
      SideRun run = past_error(*failed, branch.ordinal, OtherSide::Unknown);
      if (run.path) return run;
    }
    if (path.guards[index].follows == Follows::Data) {
      Forced before = path.path.route();
      before.first.resize(branch.ordinal);
      for (const Probe& probe : guess_witnesses(bench_, path, path.guards[index])) {
        std::optional<SideRun> run = attempt({probe, before, false});
        if (run && run->path) return *std::move(run);
      }
    }
    return {failed_witness && bench_.eager_raises(*failed_witness) ? OtherSide::Raises
                                                                   : OtherSide::Unknown};
  }

 private:
  // Sizes that flip the branch come first, since a forced answer may not suit the path's own.
  std::vector<Trial> trials(GuardedPath& path, const std::vector<Standing>& standings,
                            size_t index) {
    const Guard& guard = path.guards[index];
    Forced on_data = path.path.route();
    on_data.first.resize(guard.escape->ordinal);
    on_data.first.push_back(!guard.escape->answer());
    Forced on_all = on_data;
    Knowledge turned{facts_before(path, standings, index)};
    turned.add(guard.value, guard.expected == 0,
               guard.condition ? std::optional(!*guard.condition) : std::nullopt);
    for (size_t i = index + 1; i < standings.size(); ++i) {
      const Guard& later = path.guards[i];
      if (!later.is_branch()) continue;
      const bool is_tied =
          later.value == guard.value ||
          (standings[i].kind == Standing::Kind::Open && turned.decide(later) == false);
      if (is_tied) {
        const bool answer =
            later.value == guard.value ? !guard.escape->answer() : !later.escape->answer();
        on_all.later[later.escape->place] = answer;
        if (later.follows == Follows::Data) on_data.later[later.escape->place] = answer;
      } else {
        if (standings[i].kind != Standing::Kind::Proved || later.follows == Follows::Data)
          on_all.later[later.escape->point] = later.escape->answer();
        if (later.follows == Follows::Data)
          on_data.later[later.escape->point] = later.escape->answer();
      }
    }

    std::vector<Trial> near;
    std::vector<Trial> far;
    const auto flips_others = [&](const AxisSizes& sizes) {
      return std::ranges::any_of(path.guards | std::views::drop(index + 1), [&](const Guard& x) {
        return x.is_branch() && on_all.later.contains(x.escape->point) && path.flips(x, sizes);
      });
    };
    size_t count = 0;
    for (const AxisSizes& sizes : guard.follows == Follows::Sizes
                                      ? find_witnesses(bench_, path, standings, index)
                                      : std::vector<AxisSizes>()) {
      const bool is_empty = std::ranges::count(sizes | std::views::values, 0) > 0;
      if (is_empty && !survives_empty_tensors(path.path.trace)) continue;
      if (count < kMostWitnesses && is_affordable(bench_, path, sizes)) {
        if (count++ == 0 && flips_others(sizes)) near.push_back({{sizes}, on_all, false});
        near.push_back({{sizes}, on_data, true});
      } else if (far.size() < kMostWitnesses && is_affordable(bench_, path, sizes, true)) {
        far.push_back({{sizes}, on_data, true});
      }
    }
    near.push_back({path.path.probe, on_all, false});
    near.insert(near.end(), far.begin(), far.end());
    return near;
  }

  // A side that raises after further tests may not raise when those go the other way.
  SideRun past_error(Path& raised, size_t ordinal, OtherSide kind) {
    if (!branch_at(raised.trace, ordinal + 1)) return {kind};
    remove_mutation(raised.trace.model->graph());
    GuardedPath path(bench_, raised);
    const std::vector<Standing> standings =
        prove(path, {}, [](const Guard& guard) { return guard.is_branch(); });
    const Node* own_loop = owner_of(branch_at(raised.trace, ordinal)->node->graph());
    for (size_t i = standings.size(); i-- > 0;) {
      const Guard& test = path.guards[i];
      if (!test.is_branch() || test.escape->ordinal <= ordinal ||
          standings[i].kind == Standing::Kind::Proved)
        continue;
      SideRun further = turn(path, standings, i);
      if (further.path) return further;
      // To leave a later loop is to come to its last step, whose tests are among these unless the
      // run ended before.
      const Node* loop = test.owners.empty() ? nullptr : test.owners.back();
      if (further.kind == OtherSide::Leaves && loop != own_loop)
        further.kind = !loop || loop->attributes.has(aten::kUnfinished) ? OtherSide::Unknown : kind;
      kind = either(kind, further.kind);
    }
    return {kind};
  }

  Workbench& bench_;
  int runs_left_ = kMostRuns;
};

bool computes_a_tensor_between(const Node* first, const Node* last) {
  for (const Node* node = first; node && node != last; node = node->next()) {
    const auto is_tensor = [](Value x) { return x.type().has_shape && x.rank() > 0; };
    if (std::ranges::any_of(node->outputs(), is_tensor)) return true;
  }
  return false;
}

// How often a trace comes to the instruction of a branch, in one call of its module.
struct Visits {
  int64_t tests = 0;
  int64_t rounds = 0;  // comparing two shapes tests one size after another, which is one round
  bool last_answer = false;

  Visits(const Trace& trace, const Escape& branch) {
    const Escape* previous = nullptr;
    for (const Escape& each : trace.escapes) {
      if (!each.is_branch() || each.site.instruction != branch.site.instruction ||
          each.node->origin->module != branch.node->origin->module)
        continue;
      rounds += !previous || computes_a_tensor_between(previous->node, each.node);
      ++tests;
      last_answer = each.answer();
      previous = &each;
    }
  }
};

}  // namespace

SideRun find_other_side(Workbench& bench, GuardedPath& path, const std::vector<Standing>& standings,
                        size_t index) {
  return Search(bench).turn(path, standings, index);
}

bool leaves_long_loop(const Trace& trace, const Escape& branch, const Trace& other) {
  constexpr int kMostWrittenOut = 3;
  const int64_t ours = Visits(trace, branch).rounds;
  const int64_t theirs = Visits(other, branch).rounds;
  return ours != theirs && std::max(ours, theirs) > kMostWrittenOut;
}

bool ends_open_loop(const Trace& trace, const Escape& branch, const Trace& other, bool is_nested) {
  constexpr int kMostAxes = 8;
  const Visits ours(trace, branch);
  const Visits theirs(other, branch);
  if (theirs.tests <= ours.tests) return false;
  // A `for` loop that is left early has an end, at which its test still says to go on.
  if (theirs.last_answer != branch.answer()) return false;
  // `while n < size: n *= 2` computes no tensor, and each other side has one test more.
  const bool is_lookup = static_cast<bool>(branch.node->input(0).producer("aten::eq"));
  return theirs.rounds > ours.rounds || (is_nested && !is_lookup && theirs.tests > kMostAxes);
}

}  // namespace symport
