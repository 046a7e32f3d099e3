#pragma once

#include "exporter/resolve/branches/graft.h"
#include "exporter/resolve/branches/other_side.h"
#include "exporter/resolve/resolver.h"

namespace symport {

// What all paths of one attempt share.
struct Exploration {
  int sides_left;
  std::map<std::string, std::pair<int64_t, int64_t>> swept = {};  // the range of each such axis
  bool shares_branches = false;  // some path left the other side of a branch to another
};

// What a path adds to the export, once it is sure to be part of it.
struct Findings {
  Report report;
  std::vector<SideProbe> sides;
  bool has_ifs = false;

  void add(const Findings& other);
};

// What the other side of a branch takes over from the path that it leaves.
struct Inheritance {
  size_t fork;  // the branch's ordinal
  // Earlier branches whose Ifs may have ended by then, so that the file may come from either side.
  std::set<size_t> joined;
  // Later branches that have their endings already, by Escape::point.
  std::map<uint64_t, const Escape*> shared;
};

// Makes one path's trace right for all the inputs that come to it, or refuses. The other side of
// each branch is a path with a resolver of its own. That takes the later branches as this one does
// and shares their endings, so paths add up and do not multiply.
class PathResolver {
 public:
  PathResolver(Workbench& bench, Exploration& exploration, Path& path,
               std::optional<Inheritance> inherited = {})
      : bench_(bench), exploration_(exploration), path_(path), inherited_(std::move(inherited)) {}

  // Nothing if all is well, or if the bench needs another plan.
  std::optional<Refusal> run();

  Findings findings;
  std::vector<Condition> required;
  // The trace as it was lowered, if nothing has changed it since.
  std::optional<Lowered> take_lowered();

 private:
  const std::vector<Guard>& guards() const { return guarded_->guards; }
  // Whether it is for the path that this one leaves to end: it comes before their fork, or after
  // the loop that has the fork.
  bool is_inherited(const Guard& guard) const;
  bool is_open(size_t index) const;
  bool is_vouched(const Guard& guard) const;
  void end(size_t index, Verdict verdict, const std::string& why = {});

  // path_resolver.cpp
  void analyse();
  std::optional<Refusal> straighten();
  void ask_to_follow();
  void ask_to_roll();
  void ask_for_positive_axes();
  // Whether the loop around the guard will be traced in another way for it.
  bool learn_of_loop(const Guard& guard, LoopSign sign);
  Refusal loop_refusal(const Guard& guard) const;
  std::optional<Refusal> end_fixed_values();

  // branches/end_branches.cpp
  void share_branches();
  void end_short_branches();
  void add_fork(Fork fork);
  std::optional<Refusal> find_sides();
  std::optional<Refusal> end_branches();
  size_t last_dependant(size_t index) const;
  Inheritance inheritance_for(size_t index, size_t first_shared) const;
  // Resolves the other side. It is the same graph, or has become a fork, or has an obstacle.
  OtherSide join_side(size_t index, std::optional<Refusal>& obstacle);

  Workbench& bench_;
  Exploration& exploration_;
  Path& path_;
  const std::optional<Inheritance> inherited_;
  std::optional<GuardedPath> guarded_;
  std::vector<Standing> standings_;
  std::vector<std::optional<Verdict>> verdicts_;
  std::map<size_t, SideRun> sides_;
  std::vector<Fork> forks_;
  std::unordered_set<const Node*> within_forks_;
  const Node* forked_loop_ = nullptr;  // the innermost around the inherited fork
  bool is_edited_ = false;
};

}  // namespace symport
