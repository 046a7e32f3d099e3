// Puts a few small values in the place of each version of a carried buffer: for each window, the
// places that the step has written so far, and what is in them. They go through Ifs and inner loops
// as the buffer did, and leave the loop as scan outputs.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "kernels/evaluate.h"
#include "passes/onnx/loops/loops.h"
#include "passes/onnx/loops/write_back.h"

namespace symport::loops {
namespace {

using Kind = WritePlan::Kind;

// What stands in for it in older opsets is slower than the copies.
constexpr int kFirstWithScatterAdd = 16;

// Window w has its places at 2w, -1 where it is not written, and its elements at 2w + 1. The
// elements of a window of width 1 lack the axis, so that an inner loop finds its writes to them.
using State = Values;

class Deferral {
 public:
  Deferral(Builder g, Node& node, size_t carried, Accesses accesses, WritePlan plan)
      : g_(std::move(g)),
        loop_(node),
        carried_(carried),
        buffer_(loop_.initial(carried)),
        accesses_(std::move(accesses)),
        plan_(std::move(plan)),
        axis_(plan_.windows.front().access.axis),
        size_(buffer_.dim(axis_)),
        reads_window_(!accesses_.reads.empty() && plan_.kind != Kind::Adding) {}

  // Gives the Loop node, which may be a new one.
  Node& run() {
    Node& node = loop_.node();
    g_.set_origin(node.origin);
    positions_ = iota(g_, size_);
    // An index may be out of range in a step that does not use it, even that of an empty axis.
    if (reads_window_ && !plan_.uses_every_index) {
      not_empty_ = pad_axis(g_, buffer_, axis_, 0, max(1 - size_, 0));
    }
    const Value written = plan_.kind == Kind::Fixed ? carry_window() : scan_windows();
    substitute(loop_.result(carried_), g_.with_shape(written, buffer_.shape()), *following_);
    // Only their shapes are still needed.
    for (const Value version : accesses_.versions) version.replace_uses_with(buffer_);
    Node* result = &node;
    for (const auto& [inner, outputs] : reordered_) {
      std::vector<size_t> carried(Loop(*inner).carried_count());
      std::iota(carried.begin(), carried.end(), 0);
      select_body_outputs(*inner, outputs);
      Node& rebuilt = rebuild(*inner, outputs, carried);
      if (inner == &node) result = &rebuilt;
    }
    return *result;
  }

 private:
  Expr expr(Value value) { return {g_, value}; }

  // A window that is read keeps its true length until the step ends. Others are padded at once.
  Dim length_of(const Window& window) const {
    return reads_window_ ? window.access.length : window.width;
  }

  Shape shape_of(const Window& window) const {
    return splice(buffer_.shape(), axis_, axis_ + 1,
                  window.width == 1 ? Shape() : Shape{length_of(window)});
  }

  Types state_types() const {
    Types types;
    for (const Window& window : plan_.windows) {
      types.push_back({DType::Int64, {length_of(window)}});
      types.push_back({buffer_.dtype(), shape_of(window)});
    }
    return types;
  }

  State unwritten() {
    State state;
    for (const Window& window : plan_.windows) {
      state.push_back(full(g_, {length_of(window)}, -1, DType::Int64));
      state.push_back(reads_window_ ? first_contents(window)
                                    : full(g_, shape_of(window), 0, buffer_.dtype()));
    }
    return state;
  }

  // This raises only where the step would have. An index out of range does when it is written to.
  Value first_contents(const Window& window) {
    const Access& read = accesses_.reads.front().second;
    if (read.is_index) {
      if (!not_empty_) return select(g_, buffer_, axis_, *read.start);
      const Values operands{g_.dim(*read.start), g_.dim(max(size_, 1))};
      const Value index = g_.typed_op("Mod", operands, {}, {{DType::Int64, {}}}).output();
      return expr(not_empty_).gather(axis_, index);
    }
    const Expr part = expr(buffer_).slice(axis_, *read.start, *read.end);
    return g_.with_shape(window.width == 1 ? part.squeeze({axis_}) : part, shape_of(window));
  }

  Value carry_window() {
    const State last = thread_loop(loop_, {{carried_, unwritten()}});
    resume_after_loop();
    const Expr elements = expr(last[1]);
    return write_back(expr(buffer_), axis_, expr(last[0]),
                      plan_.windows[0].width == 1 ? elements.unsqueeze({axis_}) : elements,
                      plan_.kind);
  }

  Value scan_windows() {
    Graph& body = loop_.body();
    g_.enter(body);
    g_.insert_before(first_of(body));
    const std::vector<Node*> nodes = body.nodes();
    const State start = states_[loop_.current(carried_)] = unwritten();
    thread(nodes);
    g_.insert_before(body.end());
    State last = states_.at(loop_.next(carried_));
    const Node* source = last[0].producer();
    const bool is_complete =
        reads_window_ || (last[0] != start[0] && (!source || source->subgraphs().empty()));
    if (reads_window_) pad(last, 0, plan_.windows[0].access.length);
    const auto [places, elements] = joined_windows(last);
    g_.leave();

    const Dim steps = loop_.steps().value_or(g_.model().dims.fresh());
    const Dim width = places.dim(0);
    const Value all_places = scan(places, steps);
    const Value all_elements = scan(elements, steps);
    resume_after_loop();
    // With no steps, a runtime cannot tell the other sizes of a scan output.
    const Shape each =
        splice(buffer_.shape(), axis_, axis_ + 1, width == 1 ? Shape() : Shape{width});
    Expr updates = expr(all_elements).reshape(joined({steps}, each)).move_axis(0, axis_);
    if (width != 1) updates = updates.merged(axis_, axis_ + 1);
    if (plan_.tiles_axis && is_complete) return updates.narrow(axis_, 0, size_);
    return write_back(expr(buffer_), axis_, expr(all_places).reshape({steps * width}), updates,
                      plan_.kind);
  }

  std::pair<Value, Value> joined_windows(const State& state) {
    if (plan_.windows.size() == 1) return {state[0], state[1]};
    Values places;
    Values elements;
    for (size_t w = 0; w < plan_.windows.size(); ++w) {
      places.push_back(state[2 * w]);
      const bool lacks_axis = plan_.windows[w].width == 1;
      elements.push_back(lacks_axis ? unsqueeze(g_, state[2 * w + 1], {axis_}) : state[2 * w + 1]);
    }
    return {concat(g_, places, 0), concat(g_, elements, axis_)};
  }

  Value scan(Value item, const Dim& steps) {
    Shape shape{steps};
    for (const Dim& size : item.shape()) {
      shape.push_back(size.is_constant() ? size : g_.model().dims.fresh());
    }
    loop_.body().add_output(item);
    const Value stacked = loop_.node().add_output({item.dtype(), shape});
    g_.note_sizes(stacked);
    return stacked;
  }

  void resume_after_loop() {
    following_ = &after(loop_.node());
    g_.insert_before(*following_);
    g_.set_origin(loop_.node().origin);
  }

  // Brings a window that has the axis to its width.
  void pad(State& state, size_t w, const Dim& length) {
    const Dim& width = plan_.windows[w].width;
    if (length == width) return;
    const auto padded = [&](Value x, int64_t axis, Value fill) {
      return expr(x)
          .padded(axis, 0, width - length, fill)
          .with_shape(with_size(x.shape(), axis, width));
    };
    state[2 * w] = padded(state[2 * w], 0, g_.integer(-1));
    state[2 * w + 1] = padded(state[2 * w + 1], axis_, {});
  }

  void thread(const std::vector<Node*>& nodes) {
    for (Node* node : nodes) {
      g_.insert_before(*node);
      g_.set_origin(node->origin);
      if (!thread(*node)) continue;
      for (const Value output : node->outputs()) g_.note_sizes(output);
    }
  }

  // Says whether sizes may be read from the node's outputs, which keeps it alive.
  bool thread(Node& node) {
    const auto is_node = [&](const auto& each) { return each.first == &node; };
    if (is_branch(node)) {
      thread_branch(node);
    } else if (is_loop(node)) {
      const Loop inner(node);
      std::vector<std::pair<size_t, State>> carried;
      for (size_t k = 0; k < inner.carried_count(); ++k) {
        if (states_.contains(inner.initial(k))) carried.emplace_back(k, states_[inner.initial(k)]);
      }
      thread_loop(inner, carried);
    } else if (const auto write = std::ranges::find_if(accesses_.writes, is_node);
               write != accesses_.writes.end()) {
      const size_t w = plan_.windows.size() == 1 ? 0 : write - accesses_.writes.begin();
      states_[node.output()] = after_write(node, write->second, w);
      return false;
    } else if (const auto read = std::ranges::find_if(accesses_.reads, is_node);
               read != accesses_.reads.end() && reads_window_) {
      const Value elements = states_.at(node.input(0))[1];
      const bool needs_axis = plan_.windows[0].width == 1 && !read->second.drops_axis;
      substitute(node.output(), needs_axis ? unsqueeze(g_, elements, {axis_}) : elements, node);
      return false;
    } else if (read != accesses_.reads.end()) {
      // The sum is then its other term. Only -0 leaves the sign of every zero as it is.
      g_.insert_before(after(node));
      const std::vector<Use> uses = node.output().uses();
      g_.note_sizes(node.output());
      const Value zeros = full(g_, node.output().shape(), -0.0, buffer_.dtype());
      for (const Use& use : uses) use.node->set_input(use.index, zeros);
    } else if (node.is("Identity") && states_.contains(node.input(0))) {
      states_[node.output()] = State(states_[node.input(0)]);
      return false;
    } else if (is_part(node)) {
      return std::ranges::all_of(node.output().shape(), [&](const Dim& size) {
        return size.symbol() || std::ranges::count(buffer_.shape(), size) > 0 || size.is_constant();
      });
    } else if (node.is("Shape") && node.output().as_dims() && node.input(0).producer() &&
               is_part(*node.input(0).producer())) {
      return !recompute_sizes(node);
    }
    return true;
  }

  bool is_part(const Node& node) const {
    return (node.is("Slice") || node.is("Gather")) && accesses_.versions.contains(node.input(0));
  }

  // The rest of the buffer is not worth cutting out for its size.
  bool recompute_sizes(Node& shape) {
    try {
      shape.output().replace_uses_with(g_.dims(*shape.output().as_dims()));
      return true;
    } catch (const ExportError&) {
      return false;
    }
  }

  State after_write(const Node& node, const Access& write, size_t w) {
    State state = states_.at(written_version(node, write));
    const Value places = places_of(node, write);
    state[2 * w] = g_.with_shape(places, {write.length});
    state[2 * w + 1] = node.input(write.source);
    if (!reads_window_) pad(state, w, write.length);
    if (plan_.windows[w].width == 1 && !write.drops_axis) {
      const Value plain = before_unsqueeze(state[2 * w + 1], axis_);
      state[2 * w + 1] = plain ? plain : squeeze(g_, state[2 * w + 1], {axis_});
    }
    return state;
  }

  // The same selection of the axis's positions clamps, wraps and raises as the write did.
  Value places_of(const Node& node, const Access& write) {
    if (write.is_index)
      return g_.op("Gather", {positions_, regroup(g_, write.indices, {write.length})});
    const auto bound = [&](size_t part, size_t input, int64_t fallback) {
      const bool has_part = part != write.source;
      return has_part ? node.input(part).producer()->input(input) : g_.integers({fallback});
    };
    return g_.op("Slice", {positions_, bound(0, 2, 0), bound(node.inputs().size() - 1, 1, kToEnd)});
  }

  void thread_branch(Node& node) {
    const size_t count = node.outputs().size();
    const std::vector<Graph*> sides = node.subgraphs();
    for (Graph* side : sides) {
      g_.enter(*side);
      thread(side->nodes());
      g_.leave();
    }
    for (size_t k = 0; k < count; ++k) {
      if (!accesses_.versions.contains(node.output(k))) continue;
      for (Graph* side : sides) {
        for (const Value value : states_.at(side->outputs()[k])) side->add_output(value);
      }
      State& state = states_[node.output(k)];
      for (const Type& type : state_types()) state.push_back(node.add_output(type));
    }
  }

  // Gives the last state of the last of these carried values. The new outputs are put in their
  // places at the end, as that replaces the node.
  State thread_loop(const Loop& loop, const std::vector<std::pair<size_t, State>>& carried) {
    Node& node = loop.node();
    std::vector<size_t> order(node.outputs().size());
    std::iota(order.begin(), order.end(), 0);
    const Types types = state_types();
    State last;
    for (const auto& [k, initial] : carried) {
      State current;
      last.clear();
      for (size_t i = 0; i < types.size(); ++i) {
        order.insert(order.begin() + loop.carried_count(), node.outputs().size());
        node.add_input(initial[i]);
        current.push_back(loop.body().add_input(types[i]));
        last.push_back(node.add_output(types[i]));
      }
      states_[loop.current(k)] = current;
      states_[loop.result(k)] = last;
    }
    g_.enter(loop.body());
    thread(loop.body().nodes());
    g_.leave();
    for (const auto& [k, initial] : carried) {
      for (const Value value : states_.at(loop.next(k))) loop.body().add_output(value);
    }
    if (!carried.empty()) reordered_.emplace_back(&node, order);
    return last;
  }

  Builder g_;
  Loop loop_;
  size_t carried_;
  Value buffer_;  // as it is before the loop
  Accesses accesses_;
  WritePlan plan_;
  int64_t axis_;
  Dim size_;
  bool reads_window_;
  Value positions_;
  Value not_empty_;
  Node* following_ = nullptr;
  std::unordered_map<Value, State> states_;
  std::vector<std::pair<Node*, std::vector<size_t>>> reordered_;
};

// Gives the Loop node if it was changed, and else null.
Node* defer_in_loop(const Builder& outer, Node& first, int opset) {
  Node* node = &first;
  bool changed = false;
  const size_t count = Loop(first).carried_count();
  for (size_t k = 0; k < count; ++k) {
    const Loop loop(*node);
    std::optional<Accesses> accesses = find_accesses(loop, k);
    if (!accesses) continue;
    // A builder of its own, as what it makes after the loop must not be reused in the loop.
    Builder g = outer;
    g.insert_before(*node);
    std::optional<WritePlan> plan = plan_writes(g, loop, loop.initial(k).shape(), *accesses);
    if (!plan || (plan->kind == Kind::Adding && opset < kFirstWithScatterAdd)) continue;
    node = &Deferral(std::move(g), *node, k, *std::move(accesses), *std::move(plan)).run();
    changed = true;
  }
  return changed ? node : nullptr;
}

// Outer loops first, as each leaves its inner ones a window in the place of the buffer.
bool defer_in(Builder& g, Graph& graph, int opset) {
  bool changed = false;
  for (Node* node = graph.first(); node; node = node->next()) {
    if (Node* deferred = is_loop(*node) ? defer_in_loop(g, *node, opset) : nullptr) {
      node = deferred;
      changed = true;
    } else if (is_loop(*node) || is_branch(*node)) {
      for (Graph* body : node->subgraphs()) {
        g.enter(*body);
        changed |= defer_in(g, *body, opset);
        g.leave();
      }
    }
    for (const Value output : node->outputs()) g.note_sizes(output);
  }
  return changed;
}

}  // namespace

bool defer_writes(Model& model, int target_opset) {
  if (!find_node(model.graph(), is_loop)) return false;
  Builder g(model.graph(), evaluate_constants);
  return defer_in(g, model.graph(), target_opset);
}

}  // namespace symport::loops
