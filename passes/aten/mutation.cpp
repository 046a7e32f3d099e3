#include "passes/aten/mutation.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "passes/aten/inverse_views.h"
#include "passes/aten/rolled_loops.h"
#include "passes/aten/sharing.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// "aten::add_" becomes "aten::add", and "aten::__iand__" becomes "aten::__and__".
std::string functional_name(std::string op) {
  if (op.ends_with("__")) {
    if (const size_t at = op.find("::__i"); at != std::string::npos) op.erase(at + 4, 1);
  } else if (op.ends_with('_')) {
    op.pop_back();
  }
  return op;
}

bool is_list_edit(const Node& node) {
  return node.is("aten::append") || node.is("aten::extend") || node.is("aten::insert") ||
         node.is("aten::_set_item") || node.is("aten::reverse");
}

Ints written_inputs(const Node& node) {
  return node.is(aten::kMayWrite) ? Ints{0} : node.attributes.integers(aten::kWrites, {});
}

// What is known before any node changes: which value is a view of which.
class Aliases {
 public:
  explicit Aliases(const Graph& graph) {
    walk(graph, [&](const Node& node) {
      if (node.attributes.has(aten::kEdits)) edited_.insert(node.input(0));
    });
    walk(graph, [&](const Node& node) { note(node); });
  }

  bool has_writes() const { return !written_.empty(); }

  // The value that this one is a view of; absent for a root, which owns its memory.
  Value parent(Value value) const { return find(parents_, value, Value()); }
  // The results of in-place operators are other names of what they wrote to.
  Value canonical(Value value) const { return find(same_, value, value); }
  Value root(Value value) const { return find(roots_, canonical(value), canonical(value)); }
  bool may_change(Value value) const { return written_.contains(root(value)); }

  // The roots that nodes inside this one write to, in a fixed order.
  Values roots_written_inside(const Node& node) const {
    std::map<size_t, Value> written;
    std::set<size_t> inner;
    for (const Graph* graph : node.subgraphs()) {
      for (const Value input : graph->inputs()) inner.insert(input.id());
      walk(*graph, [&](const Node& nested) {
        for (const Value output : nested.outputs()) inner.insert(output.id());
        for (const Graph* body : nested.subgraphs()) {
          for (const Value input : body->inputs()) inner.insert(input.id());
        }
        for (const int64_t index : written_inputs(nested)) {
          const Value target = root(nested.input(index));
          written[target.id()] = target;
        }
      });
    }
    Values outer;
    for (const auto& [id, value] : written) {
      if (!inner.contains(id)) outer.push_back(value);
    }
    return outer;
  }

 private:
  using Links = std::unordered_map<Value, Value>;

  static Value find(const Links& links, Value value, Value otherwise) {
    const auto found = links.find(value);
    return found == links.end() ? otherwise : found->second;
  }

  void note(const Node& node) {
    const Ints writes = written_inputs(node);
    const Ints aliases = node.attributes.integers(aten::kAliases, {});
    for (const int64_t index : writes) written_.insert(root(node.input(index)));
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      const int64_t index = i < aliases.size() ? aliases[i] : -1;
      if (node.is(aten::kUnpack)) {
        note_piece(node.output(i), node.input(0));
      } else if (const Value item = known_item(node)) {
        same_[node.output(i)] = canonical(item);
      } else if (index >= 0 && std::ranges::count(writes, index)) {
        same_[node.output(i)] = canonical(node.input(index));
      } else if (index >= 0 && !edited_.contains(node.output(i))) {
        // Editing a list of pieces does not change the tensor that they were cut from.
        note_view(node.output(i), node.input(index));
      }
    }
  }

  // What `items[2]` gives, if that is no list and `items` is never edited. Otherwise absent.
  Value known_item(const Node& node) const {
    if (!node.is("aten::__getitem__") || !node.signature || node.signature->overload != "t")
      return {};
    const Node* list = node.input(0).producer(aten::kList);
    const std::optional<int64_t> index = aten::constant_integer(node.input(1));
    if (!list || !index || edited_.contains(node.input(0))) return {};
    const Value item = list->input(*index < 0 ? *index + std::ssize(list->inputs()) : *index);
    return item && !item.producer(aten::kList) ? item : Value();
  }

  void note_view(Value view, Value base) {
    parents_[view] = canonical(base);
    roots_[view] = root(base);
  }

  void note_piece(Value piece, Value list) {
    if (const Node* made = list.producer(aten::kList); made && !edited_.contains(list)) {
      same_[piece] = canonical(made->input(piece.output_index()));
    } else if (parent(list)) {
      note_view(piece, list);
    }
  }

  Links parents_;
  Links roots_;
  Links same_;
  std::unordered_set<Value> written_;
  std::unordered_set<Value> edited_;
};

class MutationRemover {
 public:
  // That of a body sees what the `outer` one knows, and leaves it as it is.
  explicit MutationRemover(const Aliases& aliases, const MutationRemover* outer = nullptr)
      : aliases_(aliases), outer_(outer) {}

  void rewrite(Graph& graph) {
    for (Node* node : graph.nodes()) {
      if (node->is(aten::kMayWrite)) {
        node->erase();
        continue;
      }
      const Values targets = node->inputs();
      if (node->is(aten::kList)) list_items_[node] = targets;
      refresh_inputs(*node);
      if (!node->subgraphs().empty()) rewrite_control_flow(*node);
      for (const Value output : node->outputs()) {
        if (aliases_.parent(output) && aliases_.may_change(output)) {
          views_[output] = {output, contents(aliases_.root(output))};
        }
      }
      if (node->attributes.has(aten::kWrites)) rewrite_write(*node, targets);
    }
    refresh_inputs(graph.end());
  }

 private:
  // A view's contents, and the contents of its root that they were taken from.
  struct Taken {
    Value value;
    Value from;
  };

  Value contents(Value root) const {
    const auto found = roots_.find(root);
    if (found != roots_.end()) return found->second;
    return outer_ ? outer_->contents(root) : root;
  }

  Taken taken(Value view) const {
    const auto found = views_.find(view);
    if (found != views_.end()) return found->second;
    return outer_ ? outer_->taken(view) : Taken{};
  }

  const Values& items_of(const Node& list) const {
    return outer_ && !list_items_.contains(&list) ? outer_->items_of(list) : list_items_.at(&list);
  }

  void refresh_inputs(Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i)) node.set_input(i, read(node.input(i), node));
    }
  }

  // The present contents of a value, computed before `place` if they have changed.
  Value read(Value value, Node& place) {
    if (const Node* list = value.producer(aten::kList); list && !aliases_.may_change(value)) {
      return reread_list(*list, place);
    }
    if (!aliases_.may_change(value)) return value;
    value = aliases_.canonical(value);
    const Value latest = contents(aliases_.root(value));
    Values stale;
    while (aliases_.parent(value) && taken(value).from != latest) {
      stale.push_back(value);
      value = aliases_.parent(value);
    }
    Value base = aliases_.parent(value) ? taken(value).value : latest;
    for (auto view = stale.rbegin(); view != stale.rend(); ++view) {
      base = replay_view(*view, base, place);
      views_[*view] = {base, latest};
    }
    return base;
  }

  // TorchScript may write to a tensor between putting it in a list and reading the list.
  Value reread_list(const Node& list, Node& place) {
    Values present;
    for (const Value item : items_of(list)) present.push_back(read(item, place));
    if (present == list.inputs()) return list.output();
    return aten::copy_node(list, place, present).output();
  }

  void write(Value target, Value value, Node& place) {
    target = aliases_.canonical(target);
    const Value written = value;
    for (Value view = target; aliases_.parent(view); view = aliases_.parent(view)) {
      const bool is_piece = view.producer()->is(aten::kUnpack);
      const Value base = is_piece ? aliases_.parent(aliases_.parent(view)) : aliases_.parent(view);
      value = write_through_view(view, read(base, place), value, place);
      if (is_piece) view = aliases_.parent(view);
    }
    roots_[aliases_.root(target)] = value;
    if (aliases_.parent(target) && !may_overlap_itself(target)) views_[target] = {written, value};
  }

  void rewrite_write(Node& node, const Values& targets) {
    const Ints writes = node.attributes.integers(aten::kWrites);
    Node& next = node.next() ? *node.next() : node.graph().end();
    const aten::Writer after(next, node.origin);
    if (!node.op().starts_with("aten::")) {
      // A custom node gives the new value of each input that it writes, after its results.
      for (const int64_t index : writes) {
        write(targets[index], node.add_output(targets[index].type()), next);
      }
      return;
    }
    if (writes != Ints{0} || (!is_list_edit(node) && functional_name(node.op()) == node.op())) {
      node.set_op(node.op() + "_functional");
      for (const int64_t index : writes) write(targets[index], node.add_output(), next);
      return;
    }
    node.set_op(functional_name(node.op()));
    node.attributes.erase(aten::kWrites);
    node.attributes.erase(aten::kAliases);
    Value result = node.outputs().empty() ? node.add_output() : node.output();
    if (!is_list_edit(node)) {
      Node& stored = after.node(aten::kStoredAs, {result, node.input(0)});
      // The operator alone may promote to another type than the trace saw in memory.
      result = stored.add_output(result.type());
      node.output().set_type(Type::unknown());
    }
    write(targets[0], result, next);
  }

  // What a body writes to outer memory leaves it as further outputs.
  void rewrite_control_flow(Node& node) {
    const Values written = aliases_.roots_written_inside(node);
    if (node.is(aten::kLoop)) {
      for (const Value root : written) node.add_input(contents(root));
    }
    for (Graph* body : node.subgraphs()) {
      MutationRemover inner(aliases_, this);
      if (node.is(aten::kLoop)) {
        for (const Value root : written) inner.roots_[root] = body->add_input(Type::unknown());
      }
      inner.rewrite(*body);
      for (const Value root : written) body->add_output(inner.contents(root));
    }
    for (const Value root : written) roots_[root] = node.add_output();
  }

  const Aliases& aliases_;
  const MutationRemover* outer_;
  std::unordered_map<Value, Value> roots_;
  std::unordered_map<Value, Taken> views_;
  std::unordered_map<const Node*, Values> list_items_;
};

}  // namespace

void remove_mutation(Graph& graph) {
  const Aliases aliases(graph);
  if (!aliases.has_writes()) return;
  aten::refuse_uncertain_writes(graph, [&](Value value) { return aliases.root(value); });
  MutationRemover(aliases).rewrite(graph);
}

}  // namespace symport
