#include "exporter/repair/routes.h"

#include <algorithm>
#include <random>

#include "exporter/repair/difference.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// Up to this many forks, every route is tried. With more, as many routes are drawn.
constexpr int kMostForksEnumerated = 6;
constexpr int kMostRoutes = 1 << kMostForksEnumerated;

bool is_fork(const Node& node) { return node.is(aten::kIf) && node.attributes.has(kElseAxes); }

// `turns` says, for each fork that is met, whether to take its other side.
void follow(const Graph& graph, const std::function<bool()>& turns, Route& route) {
  for (Node* node : graph.nodes()) {
    if (node->attributes.has(kAnswer)) {
      route.tests.push_back(node);
      route.answers.push_back(node->attributes.integer(kAnswer) != 0);
    } else if (is_fork(*node)) {
      const bool is_turned = turns();
      if (is_turned) route.answers.back().flip();
      const Graph& side = node->attributes.graph(is_turned ? "else" : "then");
      route.sides[node] = &side;
      follow(side, turns, route);
    }
  }
}

// Only those with two turns or more, as the others were paths of their own.
std::vector<Route> choose_routes(const Graph& graph) {
  int forks = 0;
  walk(graph, [&](const Node& node) { forks += is_fork(node); });
  std::mt19937 random(forks);
  std::vector<Route> routes;
  for (unsigned number = 0; number < kMostRoutes; ++number) {
    int met = 0;
    int turns = 0;
    // Drawn routes go from few turns to all, since the model may count them.
    const auto turn = [&] {
      const bool is_turned = forks <= kMostForksEnumerated ? (number >> met++) % 2 == 1
                                                           : random() % kMostRoutes <= number;
      turns += is_turned;
      return is_turned;
    };
    Route route;
    follow(graph, turn, route);
    if (turns > 1 && !std::ranges::count(routes, route.answers, &Route::answers))
      routes.push_back(std::move(route));
  }
  return routes;
}

}  // namespace

void check_routes(Workbench& bench, const Trace& grafted, const std::vector<Probe>& probes) {
  for (const Route& route : choose_routes(grafted.model->graph())) {
    std::optional<Trace> run;
    for (auto probe = probes.begin(); probe != probes.end() && !run; ++probe)
      run = bench.try_route(*probe, route.answers);
    if (!run || !takes_route(grafted, route, *run)) throw KeepSidesApart{};
  }
}

}  // namespace symport
