#include "passes/aten/sharing.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "passes/aten/refusal.h"

namespace symport::aten {
namespace {

using Root = std::function<Value(Value)>;
using Ids = std::set<size_t>;
using Pairs = std::set<std::pair<size_t, size_t>>;

// A write to a tensor shows in whatever holds its memory, and an edit only in the very same list.
enum class Subject : uint8_t { Tensors, Lists };

bool takes_item(const Node& node) {
  return node.is("aten::__getitem__") || node.is("aten::get") || node.is("prim::TupleIndex");
}

Values from(const Values& values, int64_t first) { return {values.begin() + first, values.end()}; }

// Numbers the nodes in the order of execution, and finds when each root is made and last read.
class Lifetimes {
 public:
  Lifetimes(Graph& graph, const Root& root) : root_(root), spans_(graph.model().value_count() + 1) {
    spans_.back().last = SIZE_MAX;
    walk(graph, [&](const Node& node) {
      if (node.attributes.has(kEdits)) edited_.insert(root(node.input(0)));
    });
    note(graph);
    for (auto list = fixed_lists_.rbegin(); list != fixed_lists_.rend(); ++list) {
      for (const Value item : (*list)->inputs()) read(item, spans_[(*list)->output().id()].last);
    }
  }

  // An id of no value, which counts as made first and read for ever.
  size_t eternal() const { return spans_.size() - 1; }
  bool is_edited(Value value) const { return edited_.contains(root_(value)); }
  // Such a list is built again wherever it is read, so it stands for its items.
  bool is_fixed_list(Value value) const { return value.producer(kList) && !is_edited(value); }
  bool is_read_after(size_t id, const Node& node) const { return spans_[id].last > at_.at(&node); }
  bool is_read_from(size_t id, const Node& node) const { return spans_[id].last >= at_.at(&node); }
  bool is_made_before(size_t id, const Node& node) const { return spans_[id].made < at_.at(&node); }

 private:
  struct Span {
    size_t made = 0;
    size_t last = 0;
  };

  void read(Value value, size_t time) {
    if (!value) return;
    size_t& last = spans_[root_(value).id()].last;
    last = std::max(last, time);
  }

  void note(Graph& graph) {
    for (const Value input : graph.inputs()) spans_[input.id()].made = now_;
    for (Node* node : graph.nodes()) note(*node);
    note(graph.end());
  }

  void note(const Node& node) {
    at_[&node] = ++now_;
    for (const Value input : node.inputs()) read(input, now_);
    for (const Value output : node.outputs()) spans_[output.id()].made = now_;
    if (node.is(kList) && is_fixed_list(node.output())) fixed_lists_.push_back(&node);
    for (Graph* body : node.subgraphs()) note(*body);
    if (!node.is(kLoop)) return;
    // The next iteration reads them again.
    for (const Value captured : captured_values(node)) read(captured, now_);
  }

  const Root& root_;
  std::vector<Span> spans_;  // by Value::id()
  std::unordered_map<const Node*, size_t> at_;
  std::unordered_set<Value> edited_;
  std::vector<const Node*> fixed_lists_;
  size_t now_ = 0;
};

// Walks the graph as it would run, and keeps for each root the others that may share with it.
class Sharing {
 public:
  Sharing(Subject subject, const Lifetimes& lifetimes, const Root& root)
      : subject_(subject), lifetimes_(lifetimes), root_(root) {}

  std::unordered_set<Node*> uncertain_writes(Graph& graph) && {
    for (Node* node : graph.nodes()) visit(*node);
    return std::move(uncertain_);
  }

 private:
  void visit(Node& node) {
    if (node.is(kIf)) return visit_branch(node);
    if (node.is(kLoop)) return visit_loop(node);
    if (node.attributes.has(kEdits) == (subject_ == Subject::Lists)) {
      for (const int64_t index : node.attributes.integers(kWrites, {})) check(node, index);
    }
    if (subject_ == Subject::Tensors) {
      link_tensors(node);
    } else if (takes_item(node) && lifetimes_.is_edited(node.output())) {
      link(node.output(), sharers(node.input(0), node));
    }
  }

  void check(Node& write, int64_t index) {
    const Value target = root_(write.input(index));
    Ids others = peers_[target.id()];
    if (const Value list = list_that_gets_it_back(write)) others.erase(root_(list).id());
    const auto is_read = [&](size_t id) { return lifetimes_.is_read_after(id, write); };
    if (std::ranges::any_of(others, is_read)) uncertain_.insert(&write);
  }

  // As in `items[i] += x`. Absent for any other write.
  static Value list_that_gets_it_back(const Node& write) {
    const Node* get = write.input(0) ? write.input(0).producer("aten::__getitem__") : nullptr;
    const Node* set = write.next();
    // A static index is made anew for each use.
    while (set && set->is(kConstant)) set = set->next();
    const bool is_set = get && set && set->is("aten::_set_item") && !write.outputs().empty() &&
                        set->input(0) == get->input(0) && set->input(2) == write.output() &&
                        are_one_key(set->input(1), get->input(1));
    return is_set ? get->input(0) : Value();
  }

  static bool are_one_key(Value a, Value b) {
    return a == b || (a.producer(kConstant) && b.producer(kConstant) &&
                      a.producer()->attributes == b.producer()->attributes);
  }

  // Whether the two nodes take items of one list at different constant places.
  static bool take_other_items(const Node& a, const Node* b) {
    if (!b || !takes_item(a) || !takes_item(*b) || a.input(0) != b->input(0)) return false;
    const int64_t first = constant_integer(a.input(1)).value_or(-1);
    const int64_t second = constant_integer(b->input(1)).value_or(-1);
    return first >= 0 && second >= 0 && first != second;
  }

  void link_tensors(const Node& node) {
    if (node.is(kList)) {
      if (lifetimes_.is_fixed_list(node.output())) return;
      for (const Value item : node.inputs()) put(item, node.output(), node);
      return;
    }
    const auto is_root = [&](Value value) { return root_(value) == value; };
    const bool edits = node.attributes.has(kEdits);
    if (!edits && std::ranges::none_of(node.outputs(), is_root)) return;
    // A list of pieces that is edited is no view any more, but its pieces still are.
    const bool are_pieces =
        node.is(kUnpack) || (node.attributes.has(kAliases) && lifetimes_.is_edited(node.output()));
    const Ints shared = node.attributes.integers(kMayShare, are_pieces ? Ints{0} : Ints{});
    if (shared.empty()) return;
    Ids sources;
    for (const int64_t index : shared) {
      sources.merge(sharers(node.input(index), node));
      if (edits && index > 0) put(node.input(index), node.input(0), node);
    }
    if (node.is("aten::pop")) sources.erase(root_(node.input(0)).id());
    std::erase_if(sources, [&](size_t id) { return take_other_items(node, makers_[id]); });
    for (const Value output : node.outputs()) {
      makers_[output.id()] = &node;
      if (is_root(output)) link(output, sources);
    }
  }

  // A write to one item of a list that holds a tensor twice changes another, which has no value.
  void put(Value item, Value list, const Node& node) {
    Ids ids = sharers(item, node);
    const Node* write = item ? item.producer() : nullptr;
    const bool is_put_back = write && write->attributes.has(kWrites) &&
                             list_that_gets_it_back(*write) == list && node.is("aten::_set_item");
    if (ids.contains(root_(list).id()) && !is_put_back) ids.insert(lifetimes_.eternal());
    link(list, ids);
  }

  void visit_branch(const Node& node) {
    Pairs results;
    for (Graph* body : node.subgraphs()) {
      for (Node* inner : body->nodes()) visit(*inner);
      results.merge(handed_over(body->outputs(), node.outputs(), node));
      forget(*body);
    }
    link(results);
  }

  // Goes round until an iteration shows nothing new.
  void visit_loop(const Node& node) {
    Graph& body = node.attributes.graph("body");
    const Values carried = from(body.inputs(), 1);
    const Values next = from(body.outputs(), 1);
    Pairs entering = handed_over(from(node.inputs(), 2), carried, node);
    Pairs results = handed_over(from(node.inputs(), 2), node.outputs(), node);
    for (bool has_grown = true; has_grown;) {
      const size_t known = entering.size() + link_count_;
      link(entering);
      for (Node* inner : body.nodes()) visit(*inner);
      entering.merge(handed_over(next, carried, node));
      results.merge(handed_over(next, node.outputs(), node));
      forget(body);
      has_grown = entering.size() + link_count_ > known;
    }
    link(results);
  }

  // What the values `to` share, with each other and with what precedes the node, once they have all
  // taken the places of `given`.
  Pairs handed_over(const Values& given, const Values& to, const Node& node) {
    Pairs pairs;
    std::unordered_map<size_t, std::vector<size_t>> takers;
    std::vector<Ids> shared;
    for (size_t i = 0; i < to.size(); ++i) {
      for (const size_t id : holders(given.at(i))) takers[id].push_back(to[i].id());
      shared.push_back(sharers(given[i], node));
    }
    for (size_t i = 0; i < to.size(); ++i) {
      for (const size_t id : shared[i]) {
        if (lifetimes_.is_made_before(id, node)) pairs.emplace(to[i].id(), id);
        for (const size_t taker : takers[id]) pairs.emplace(to[i].id(), taker);
      }
    }
    return pairs;
  }

  // The roots that the value stands for.
  Ids holders(Value value) const {
    if (!value || value.producer(kConstant)) return {};
    value = root_(value);
    if (!lifetimes_.is_fixed_list(value)) return {value.id()};
    Ids ids;
    if (subject_ == Subject::Lists) ids.insert(value.id());
    for (const Value item : value.producer()->inputs()) {
      if (subject_ == Subject::Tensors || item.producer(kList)) ids.merge(holders(item));
    }
    return ids;
  }

  // Those roots, and their peers but for those that nothing reads any more.
  Ids sharers(Value value, const Node& node) {
    Ids ids = holders(value);
    for (const size_t holder : Ids(ids)) {
      for (const size_t peer : peers_[holder]) {
        if (lifetimes_.is_read_from(peer, node)) ids.insert(peer);
      }
    }
    return ids;
  }

  void link(size_t a, size_t b) {
    if (a != b && peers_[a].insert(b).second) link_count_ += peers_[b].insert(a).second;
  }
  void link(Value value, const Ids& others) {
    for (const size_t other : others) link(root_(value).id(), other);
  }
  void link(const Pairs& pairs) {
    for (const auto& [a, b] : pairs) link(a, b);
  }

  // The body's values end with it, and are other tensors in the next iteration.
  void forget(const Graph& body) {
    Values own = body.inputs();
    for (const Node* node : body.nodes())
      std::ranges::copy(node->outputs(), std::back_inserter(own));
    for (const Value value : own) {
      for (const size_t peer : std::exchange(peers_[value.id()], {})) {
        link_count_ -= peers_[peer].erase(value.id());
      }
    }
  }

  Subject subject_;
  const Lifetimes& lifetimes_;
  const Root& root_;
  std::unordered_map<size_t, Ids> peers_;  // symmetric
  std::unordered_map<size_t, const Node*> makers_;
  size_t link_count_ = 0;
  std::unordered_set<Node*> uncertain_;
};

}  // namespace

void refuse_uncertain_writes(Graph& graph, const Root& root) {
  const Lifetimes lifetimes(graph, root);
  const auto refuse_all = [&](Subject subject, const std::string& reason) {
    for (Node* write : Sharing(subject, lifetimes, root).uncertain_writes(graph)) {
      refuse({*write, write->origin}, reason);
    }
  };
  refuse_all(Subject::Tensors,
             "it writes in place to a tensor that may share its memory with another that is read "
             "later, through a branch, a loop, a list or a conversion. Write out of place, as in "
             "`y = y + 1`, or to a clone");
  refuse_all(Subject::Lists,
             "it edits a list that may also be reached by another name that is read later. Edit a "
             "copy of the list");
}

}  // namespace symport::aten
