#include "exporter/resolve/branches/turn_together.h"

#include <algorithm>
#include <ranges>

#include "exporter/resolve/branches/alignment.h"

namespace symport {
namespace {

// With fewer, a trace for each costs no more than those that confirm the joins.
constexpr size_t kFewest = 4;
// Each try leaves out the branches of one more line.
constexpr int kMostTries = 4;

bool always_holds(const Standing& standing) {
  return standing.kind == Standing::Kind::Proved && standing.premises.empty();
}

std::vector<const Escape*> branches_of(const Trace& trace) {
  std::vector<const Escape*> branches;
  for (const Escape& escape : trace.escapes) {
    if (escape.is_branch()) branches.push_back(&escape);
  }
  return branches;
}

std::unordered_set<const Node*> guarded_nodes(const GuardedPath& path,
                                              const std::vector<Standing>& standings) {
  std::unordered_set<const Node*> nodes;
  for (size_t i = 0; i < standings.size(); ++i) {
    if (!always_holds(standings[i])) nodes.insert(path.guards[i].node);
  }
  return nodes;
}

bool has_any_between(const Node& branch, const Node* tail,
                     const std::unordered_set<const Node*>& nodes) {
  for (const Node* node = branch.next(); node && node != tail; node = node->next()) {
    if (nodes.contains(node)) return true;
  }
  return false;
}

class Group {
 public:
  Group(Workbench& bench, GuardedPath& path, const std::vector<Standing>& standings)
      : bench_(bench), path_(path), guards_(path.guards), standings_(standings) {
    std::map<std::pair<size_t, std::string>, size_t> questions;
    std::vector<size_t> repeated;
    for (size_t i = 0; i < guards_.size(); ++i) {
      const Guard& guard = guards_[i];
      if (!guard.is_branch() || !guard.value || always_holds(standings[i])) continue;
      members_.insert(i);
      // One If serves all that ask the same.
      const auto [first, is_new] = questions.try_emplace(
          guard.condition ? std::pair(size_t{0}, to_string(guard.condition->dim))
                          : std::pair(guard.value.id(), std::string()),
          i);
      if (!is_new) repeated.insert(repeated.end(), {first->second, i});
    }
    for (const size_t index : repeated) leave_out(index);
  }

  std::map<size_t, Fork> run() && {
    for (int tries = 0; tries < kMostTries && !bench_.needs_other_plan(); ++tries) {
      leave_out_entangled();
      if (members_.size() < kFewest) break;
      const std::optional<size_t> obstacle = turn();
      if (!obstacle) break;
      leave_out(*obstacle);
    }
    return std::move(forks_);
  }

 private:
  // And all at its line, which are likely to be alike.
  void leave_out(size_t index) {
    if (!members_.contains(index)) return;
    std::erase_if(members_, [&](size_t i) { return guards_[i].place() == guards_[index].place(); });
  }

  // An If lasts as long as its condition decides other tests, unless those get their own.
  void leave_out_entangled() {
    for (size_t before = SIZE_MAX; members_.size() < std::exchange(before, members_.size());) {
      for (size_t i = 0; i < standings_.size(); ++i) {
        for (const size_t premise : standings_[i].premises) {
          if (members_.contains(i) != members_.contains(premise))
            leave_out(members_.contains(i) ? i : premise);
        }
      }
    }
  }

  size_t last_member_before(size_t ordinal) const {
    size_t last = *members_.begin();
    for (const size_t i : members_) {
      if (guards_[i].escape->ordinal < ordinal) last = i;
    }
    return last;
  }

  // The branch that stands in the way, if one does.
  std::optional<size_t> turn() {
    const Trace& trace = path_.path.trace;
    Forced forced = path_.path.route();
    for (const size_t i : members_) forced.first[guards_[i].escape->ordinal].flip();
    const auto other =
        std::make_shared<Path>(bench_.trace(path_.path.probe, forced), path_.path.probe);
    if (bench_.needs_other_plan()) return {};
    const std::vector<const Escape*> ours = branches_of(trace);
    const std::vector<const Escape*> theirs = branches_of(other->trace);
    const auto [a, b] = std::ranges::mismatch(ours, theirs, {}, &Escape::point, &Escape::point);
    if (a != ours.end() || b != theirs.end() || other->trace.error ||
        unlike_results(trace, other->trace))
      return last_member_before(a - ours.begin());
    bench_.next_plan.notes_state = true;
    if (bench_.needs_other_plan()) return {};
    try {
      return join(other, theirs);
    } catch (const ExportError&) {
      return *members_.begin();
    }
  }

  std::optional<size_t> join(const std::shared_ptr<Path>& other,
                             const std::vector<const Escape*>& twins) {
    const GuardedPath theirs(bench_, *other);
    mark_caveats(theirs.lowered);
    mark_caveats(path_.lowered);
    std::vector<Turned> turned;
    for (const size_t i : members_)
      turned.push_back({guards_[i].node, twins[guards_[i].escape->ordinal]->node});
    std::vector<Join> joins = align({path_.path.trace, *turned.front().ours, path_.lowered},
                                    {other->trace, *turned.front().theirs, theirs.lowered}, turned);
    // A side with a guard of its own needs a resolver of its own.
    std::unordered_set<const Node*> guarded = guarded_nodes(path_, standings_);
    guarded.merge(guarded_nodes(theirs, prove(theirs, {}, [](const Guard&) { return false; })));
    std::map<size_t, Fork> forks;
    for (const size_t i : members_) {
      const size_t next = forks.size();
      if (next == joins.size() || has_any_between(*turned[next].ours, joins[next].tail, guarded) ||
          has_any_between(*turned[next].theirs, joins[next].other_tail, guarded))
        return i;
      forks.emplace(i, Fork{guards_[i].escape, other, std::move(joins[next])});
    }
    forks_ = std::move(forks);
    return {};
  }

  Workbench& bench_;
  GuardedPath& path_;
  const std::vector<Guard>& guards_;
  const std::vector<Standing>& standings_;
  std::set<size_t> members_;
  std::map<size_t, Fork> forks_;
};

}  // namespace

std::map<size_t, Fork> turn_together(Workbench& bench, GuardedPath& path,
                                     const std::vector<Standing>& standings) {
  const auto has_body = [](const Node& node) { return !node.subgraphs().empty(); };
  if (find_node(path.path.trace.model->graph(), has_body)) return {};
  return Group(bench, path, standings).run();
}

}  // namespace symport
