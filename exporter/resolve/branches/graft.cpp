#include "exporter/resolve/branches/graft.h"

#include <algorithm>

#include <span>
#include "passes/aten/rolled_loops.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// What the values of one trace are at the place that grafting has come to.
class Scope {
 public:
  explicit Scope(const Trace& trace) : graph_(trace.model->graph()) {
    const auto note = [&](Value value) {
      if (value.constant() && seen_.insert(value).second) constants_.emplace(value.name(), value);
    };
    for (const State& state : trace.states) note(state.before);
    walk(graph_, [&](const Node& node) { std::ranges::for_each(node.inputs(), note); });
  }

  Value constant_like(Value value) {
    for (auto [known, end] = constants_.equal_range(value.name()); known != end; ++known) {
      if (*known->second.constant() == *value.constant()) return known->second;
    }
    const Value added = graph_.model().constant(*value.constant(), value.name());
    return constants_.emplace(value.name(), added)->second;
  }

  void note_chosen(Value value, Value result_of_if) { chosen_.emplace(value, result_of_if); }

  // A later branch is taken to read the variable that an earlier one assigns, and not a copy of its
  // old value. No single path tells the two apart, so find_other_route does.
  Value latest(Value value) {
    const Value first = value;
    Value visible;
    while (value) {
      if (!value.producer() || std::ranges::count(open_, &value.producer()->graph()))
        visible = value;
      const auto next = chosen_.find(value);
      value = next == chosen_.end() ? Value() : next->second;
    }
    has_all_ = has_all_ && visible;
    return visible ? visible : first;
  }

  // What is chosen in a loop's body means nothing after it.
  void within(const Graph& body, const std::function<void()>& visit) {
    const std::unordered_map<Value, Value> outer = chosen_;
    open_.push_back(&body);
    visit();
    open_.pop_back();
    chosen_ = outer;
  }

  // Whether each value that was asked for could be seen.
  bool has_all() const { return has_all_; }

 private:
  Graph& graph_;
  std::vector<const Graph*> open_;
  std::unordered_set<Value> seen_;
  std::multimap<std::string, Value> constants_;
  std::unordered_map<Value, Value> chosen_;
  bool has_all_ = true;
};

// Copies nodes of a fork's other path into the trace, onto its inputs and weights.
class Copier {
 public:
  Copier(const Join& join, Scope& scope) : join_(join), scope_(scope) {}

  void copy_nodes(const Node* first, const Node* end, Graph& target) {
    for (const Node* node = first; node && node != end; node = node->next()) {
      Node& copy = aten::copy_node(*node, target.end(), copies_of(node->inputs()));
      for (const Attribute& attribute : node->attributes) {
        if (Graph* const* body = std::get_if<Graph*>(&attribute.content))
          copy.attributes.set({attribute.name, &copy_body(**body, target.model())});
      }
      for (size_t i = 0; i < node->outputs().size(); ++i) copies_[node->output(i)] = copy.output(i);
    }
  }

  Value copy_of(Value value) {
    Value& copy = copies_[value];
    if (!copy)
      copy = scope_.latest(value.constant() ? scope_.constant_like(value) : join_.common.at(value));
    return copy;
  }

 private:
  Graph& copy_body(const Graph& source, Model& model) {
    Graph& body = model.new_subgraph();
    for (const Value input : source.inputs()) copies_[input] = body.add_input(input.type());
    copy_nodes(source.first(), nullptr, body);
    body.set_outputs(copies_of(source.outputs()));
    return body;
  }

  Values copies_of(Values values) {
    for (Value& value : values) value = copy_of(value);
    return values;
  }

  const Join& join_;
  Scope& scope_;
  std::unordered_map<Value, Value> copies_;
};

// A fork whose other side has been copied. The forks within its own side become Ifs before it does.
struct OpenFork {
  const Fork& fork;
  Graph& untaken;
  Values others;  // for each of the join's reads, or of its carried variables
  Values carried = {};
};

OpenFork open(const Fork& fork, Scope& scope) {
  const Join& join = fork.join;
  OpenFork opened{fork, fork.escape->node->graph().model().new_subgraph(), {}};
  Copier copier(join, scope);
  copier.copy_nodes(join.other_first, join.other_fork, opened.untaken);
  // The model asks these once, before the branch.
  for (Node* repeated : opened.untaken.nodes()) {
    for (const char* mark : {kAnswer, kSameGraph, kRaises}) repeated->attributes.erase(mark);
    if (repeated->is(aten::kEscape)) repeated->attributes.set({kEnded, true});
  }
  if (join.other_first != join.other_fork) {
    const Value condition = copier.copy_of(join.other_fork->input(0));
    aten::Writer(opened.untaken.end(), join.other_fork->origin)
        .node(aten::kEscape, {condition}, {{kEnded, true}, {kGiven, !fork.escape->answer()}});
  }
  copier.copy_nodes(join.other_fork->next(), join.other_tail, opened.untaken);
  for (const Join::Read& read : join.reads) {
    opened.others.push_back(read.is_common ? read.user->input(read.index)
                                           : copier.copy_of(read.other));
  }
  for (const Join::Carried& each : join.carried) {
    opened.carried.push_back(scope.latest(each.ours));
    opened.others.push_back(copier.copy_of(each.other));
  }
  for (Node* node = fork.escape->node->next(); !join.carried.empty() && node && node != join.tail;
       node = node->next()) {
    for (size_t i = 0; i < node->inputs().size(); ++i)
      node->set_input(i, scope.latest(node->input(i)));
  }
  return opened;
}

Node& add_if(const Fork& fork, Graph& taken, Graph& untaken) {
  const Escape& escape = *fork.escape;
  const aten::Writer out(*fork.join.tail, escape.node->origin);
  Value condition = escape.node->input(0);
  if (escape.number == 0) condition = out.call("aten::__not__", {{"self", condition}});
  Strings axes;
  Ints sizes;
  for (const auto& [axis, size] : fork.other->probe.sizes) {
    axes.push_back(axis);
    sizes.push_back(size);
  }
  escape.node->attributes.erase(kFork);
  return out.node(aten::kIf, {condition},
                  {{"then", &taken}, {"else", &untaken}, {kElseAxes, axes}, {kElseSizes, sizes}});
}

void close(const OpenFork& opened, Scope& scope) {
  const Join& join = opened.fork.join;
  const Node& fork = *opened.fork.escape->node;
  Graph& taken = fork.graph().model().new_subgraph();
  while (fork.next() && fork.next() != join.tail) fork.next()->move_before(taken.end());
  Node& node = add_if(opened.fork, taken, opened.untaken);
  std::map<std::pair<size_t, size_t>, Value> results;
  const auto choose = [&](Value ours, Value theirs) {
    if (ours == theirs) return ours;
    Value& result = results[{ours.id(), theirs.id()}];
    if (!result) {
      taken.add_output(ours);
      opened.untaken.add_output(theirs);
      result = node.add_output(ours.type());
      scope.note_chosen(ours, result);
    }
    return result;
  };
  for (size_t i = 0; i < join.reads.size(); ++i) {
    const Join::Read& read = join.reads[i];
    read.user->set_input(read.index, choose(read.user->input(read.index), opened.others[i]));
  }
  for (size_t i = 0; i < join.carried.size(); ++i) {
    const Value result = choose(opened.carried[i], opened.others[i]);
    for (const Use& use : join.carried[i].uses) use.node->set_input(use.index, result);
  }
}

// Takes the forks that are in the graph from the front of `forks`.
void graft_in(Graph& graph, std::span<const Fork>& forks, Scope& scope) {
  std::vector<Node*> nodes = graph.nodes();
  nodes.push_back(&graph.end());
  scope.within(graph, [&] {
    std::vector<OpenFork> opened;
    for (const Node* node : nodes) {
      for (; !opened.empty() && opened.back().fork.join.tail == node; opened.pop_back())
        close(opened.back(), scope);
      if (aten::is_rolled(*node)) graft_in(node->attributes.graph("body"), forks, scope);
      if (forks.empty() || forks.front().escape->node != node) continue;
      opened.push_back(open(forks.front(), scope));
      forks = forks.subspan(1);
    }
  });
}

}  // namespace

std::optional<std::string> unlike_results(const Trace& trace, const Trace& other) {
  if (trace.results.size() != other.results.size())
    return fmt::format("it gives {} results, not {}", other.results.size(), trace.results.size());
  for (size_t i = 0; i < trace.results.size(); ++i) {
    const Type& ours = trace.results[i];
    const Type& theirs = other.results[i];
    if (ours.shape.size() != theirs.shape.size())
      return fmt::format("result {} has rank {} there, not {}", i, theirs.shape.size(),
                         ours.shape.size());
    if (ours.dtype != theirs.dtype)
      return fmt::format("result {} has another element type there", i);
  }
  if (std::ranges::equal(trace.states, other.states, {}, &State::name, &State::name)) return {};
  return "it writes to other buffers";
}

bool graft(Trace& trace, const std::vector<Fork>& forks) {
  Scope scope(trace);
  std::span<const Fork> left = forks;
  graft_in(trace.model->graph(), left, scope);
  return scope.has_all();
}

}  // namespace symport
