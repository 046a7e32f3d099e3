#include "exporter/driver/steadying.h"

#include <algorithm>

#include "exporter/options.h"
#include "ir/copy.h"

namespace symport {
namespace {

// Each loads the model. When they are spent, more nodes are steadied than need be.
constexpr int kMostRuns = 48;

struct Change {
  size_t node;  // in the order of a walk
  Steadying how;
};
using Changes = std::vector<Change>;

std::vector<Node*> all_nodes(const Model& model) {
  std::vector<Node*> nodes;
  walk(model.graph(), [&](Node& node) { nodes.push_back(&node); });
  return nodes;
}

class Search {
 public:
  Search(const Model& model, int opset, const std::function<bool(const Model&)>& agrees)
      : model_(model), nodes_(all_nodes(model)), opset_(opset), agrees_(agrees) {}

  Steadied run() {
    using enum Steadying;
    for (const std::vector<Steadying>& ways :
         {std::vector{Unfused}, {Precise}, {Precise, Unfused}}) {
      Changes changes;
      for (size_t i = 0; i < nodes_.size(); ++i) {
        for (const Steadying how : ways) {
          if (has_steady_form(*nodes_[i], how, opset_)) changes.push_back({i, how});
        }
      }
      if (changes.empty() || !agrees_(*applied(changes))) continue;
      // Whole operators go first, as a fault is most often one kernel's.
      changes = fewest(changes, [&](const Change& x) { return nodes_[x.node]->op(); });
      changes = fewest(changes, [&](const Change& x) { return fmt::format("{:09}", x.node); });
      return {applied(changes), described(changes)};
    }
    return {};
  }

 private:
  std::unique_ptr<Model> applied(const Changes& changes) const {
    std::unique_ptr<Model> copy = copy_of(model_);
    const std::vector<Node*> nodes = all_nodes(*copy);
    std::vector<std::pair<Node*, Steadying>> chosen;
    for (const auto& [node, how] : changes) chosen.emplace_back(nodes[node], how);
    steady(*copy, opset_, chosen);
    return copy;
  }

  // Leaves out ever smaller runs of the groups, wherever the rest still agree.
  Changes fewest(const Changes& changes,
                 const std::function<std::string(const Change&)>& group_of) {
    std::map<std::pair<Steadying, std::string>, Changes> by_name;
    for (const Change& change : changes) by_name[{change.how, group_of(change)}].push_back(change);
    std::vector<Changes> groups;
    for (auto& [name, group] : by_name) groups.push_back(std::move(group));
    const auto without = [&](size_t first, size_t end) {
      Changes rest;
      for (size_t i = 0; i < groups.size(); ++i) {
        if (i < first || i >= end) rest.insert(rest.end(), groups[i].begin(), groups[i].end());
      }
      return rest;
    };
    for (size_t length = groups.size(); length > 1;) {
      length = (length + 1) / 2;
      for (size_t first = 0; first < groups.size() && runs_left_ > 0;) {
        const size_t end = std::min(first + length, groups.size());
        const Changes rest = without(first, end);
        if (!rest.empty() && runs_left_-- > 0 && agrees_(*applied(rest))) {
          groups.erase(groups.begin() + static_cast<ptrdiff_t>(first),
                       groups.begin() + static_cast<ptrdiff_t>(end));
        } else {
          first = end;
        }
      }
    }
    return without(0, 0);
  }

  Strings described(const Changes& changes) const {
    Strings lines;
    for (const auto& [index, how] : changes) {
      const Node& node = *nodes_[index];
      const bool has_line = node.origin && !node.origin->location.file.empty();
      add_line(lines,
               fmt::format("{}{} {}", node.op(),
                           has_line ? " at " + to_string(node.origin->location) : "",
                           how == Steadying::Precise
                               ? "is written in a slower form, as the runtime's kernel is off"
                               : "is kept from being fused, as the runtime's fusion is off"));
    }
    return lines;
  }

  const Model& model_;
  const std::vector<Node*> nodes_;
  int opset_;
  const std::function<bool(const Model&)>& agrees_;
  int runs_left_ = kMostRuns;
};

}  // namespace

Steadied find_steady_forms(const Model& model, int opset,
                           const std::function<bool(const Model&)>& agrees) {
  return Search(model, opset, agrees).run();
}

}  // namespace symport
