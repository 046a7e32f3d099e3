#include "exporter/resolve/branches/routes.h"

#include <algorithm>
#include <random>

#include "exporter/trace/difference.h"
#include "passes/aten/rolled_loops.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// Up to this many branches on a route, every route is tried.
int most_enumerated(const Model& model) {
  constexpr size_t kSmallTrace = 1024;
  constexpr size_t kLargeTrace = 8192;
  return model.value_count() <= kSmallTrace ? 7 : model.value_count() <= kLargeTrace ? 6 : 4;
}

struct RouteTrial {
  Route route;
  int turns = 0;
  const Node* last_turned = nullptr;
  bool raises = false;
};

// Says whether the branch at this node is to go its other way.
using Turn = std::function<bool(const Node&)>;

bool is_fork(const Node& node) { return node.is(aten::kIf) && node.attributes.has(kElseAxes); }

bool may_turn(const Node& node) {
  return is_fork(node) || node.attributes.has(kSameGraph) || node.attributes.has(kRaises);
}

void follow(const Graph& graph, const Turn& turn, RouteTrial& trial) {
  Route& route = trial.route;
  for (Node* node = graph.first(); node && !trial.raises; node = node->next()) {
    if (node->attributes.has(kAnswer)) {
      route.tests.push_back(node);
      route.answers.push_back(node->attributes.integer(kAnswer) != 0);
    }
    const bool is_turned = may_turn(*node) && turn(*node);
    if (is_turned) {
      ++trial.turns;
      route.answers.back().flip();
      trial.raises = node->attributes.has(kRaises);
      trial.last_turned = node;
    }
    if (aten::is_rolled(*node)) follow(node->attributes.graph("body"), turn, trial);
    if (!is_fork(*node)) continue;
    const Graph& side = node->attributes.graph(is_turned ? "else" : "then");
    route.sides[node] = &side;
    follow(side, turn, trial);
  }
}

// The most branches that may turn on one route.
int depth_of(const Graph& graph) {
  int depth = 0;
  for (const Node* node = graph.first(); node; node = node->next()) {
    depth += may_turn(*node);
    if (aten::is_rolled(*node)) depth += depth_of(node->attributes.graph("body"));
    if (is_fork(*node))
      depth += std::max(depth_of(node->attributes.graph("then")),
                        depth_of(node->attributes.graph("else")));
  }
  return depth;
}

// `fewest`: how many turns make a route that no trace has shown yet.
std::vector<RouteTrial> choose_trials(const Graph& graph, int fewest) {
  const int depth = depth_of(graph);
  const int most = most_enumerated(graph.model());
  const unsigned count = 1U << most;
  std::vector<RouteTrial> trials;
  std::set<std::vector<bool>> seen;
  int met = 0;
  const auto add = [&](const Turn& turn) {
    RouteTrial trial;
    met = 0;
    follow(graph, turn, trial);
    if (trial.turns >= fewest && seen.insert(trial.route.answers).second)
      trials.push_back(std::move(trial));
  };
  for (unsigned number = 0; depth <= most && number < count; ++number)
    add([&](const Node&) { return (number >> met++) % 2 == 1; });
  if (depth <= most) return trials;
  // Any two branches differ in some bit of their numbers, so these turn each without the other.
  const auto goes_on = [](const Node& node) { return !node.attributes.has(kRaises); };
  add(goes_on);
  for (int bit = 0; depth >> bit > 0; ++bit) {
    for (const int side : {0, 1})
      add([&](const Node& node) { return goes_on(node) && (met++ >> bit) % 2 == side; });
  }
  // From few turns to all, since the model may count them. Few routes end early.
  std::mt19937 random(depth);
  for (unsigned number = 0; number < count; ++number) {
    add([&](const Node& node) {
      return goes_on(node) ? random() % count <= number : number % 2 == 0 && random() % depth == 0;
    });
  }
  return trials;
}

// A route that no probe can take shows nothing.
bool passes(Workbench& bench, const Trace& finished, const std::vector<Probe>& probes,
            const RouteTrial& trial) {
  for (const Probe& probe : probes) {
    const Trace run = bench.trace(probe, {trial.route.answers});
    if (!run.error) return !trial.raises && takes_route(finished, trial.route, run);
    if (run.is_rejected) return trial.raises;
  }
  return true;
}

}  // namespace

const Node* find_other_route(Workbench& bench, const Trace& finished,
                             const std::vector<Probe>& probes) {
  for (const RouteTrial& trial :
       choose_trials(finished.model->graph(), bench.has_turned_together ? 1 : 2)) {
    if (bench.needs_other_plan() || !passes(bench, finished, probes, trial))
      return trial.last_turned;
  }
  return nullptr;
}

}  // namespace symport
