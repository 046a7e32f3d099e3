// The parts of Loop and If nodes by name, and the edits that the graph itself does not offer.
#pragma once

#include <vector>

#include "ir/builder.h"

namespace symport::loops {

// These two are false for a pinned node.
bool is_loop(const Node& node);
bool is_branch(const Node& node);

// A view of a Loop node. Carried values are numbered as its outputs are.
class Loop {
 public:
  explicit Loop(Node& node) : node_(&node) {}

  Node& node() const { return *node_; }
  Graph& body() const { return node_->attributes.graph("body"); }
  // Either of these may be absent.
  Value count() const { return node_->input(0); }
  Value condition() const { return node_->input(1); }
  Value index() const { return body().inputs().at(0); }
  Value proceed() const { return body().outputs().at(0); }

  size_t carried_count() const { return body().inputs().size() - 2; }
  Value initial(size_t k) const { return node_->input(k + 2); }
  Value current(size_t k) const { return body().inputs().at(k + 2); }
  // What a step gives for this output: the next carried value, or the scanned one.
  Value next(size_t k) const { return body().outputs().at(k + 1); }
  Value result(size_t k) const { return node_->output(k); }

  // Whether the count, and the condition, are known to allow a first step.
  bool has_positive_count() const;
  bool starts() const;
  // The count, where it is known as a size.
  std::optional<Dim> most_steps() const;
  // The number of steps, where nothing but the count ends the loop.
  std::optional<Dim> steps() const;

 private:
  Node* node_;
};

// Whether the value is this bool, as a literal.
bool is_always(Value condition, bool truth);

Value without_identities(Value value);

// Places to insert before.
inline Node& first_of(Graph& graph) { return graph.first() ? *graph.first() : graph.end(); }
inline Node& after(Node& node) { return node.next() ? *node.next() : node.graph().end(); }

// Whether the builder can compute the size where it stands. It may leave dead nodes there.
bool is_available(Builder& g, const Dim& size);

// Hands over the uses of `old`. If its type or contents say more than those of `value`, an Identity
// before `place` says it for them.
void substitute(Value old, Value value, Node& place);

// Replaces a Loop or an If by one that has these of its outputs, in this order, and for a Loop
// these of its carried inputs. Nothing may use the others. The bodies' outputs are left as they
// are.
Node& rebuild(Node& node, const std::vector<size_t>& outputs, const std::vector<size_t>& carried);

// Leaves the bodies of a Loop or an If with what they give for these outputs, in this order.
void select_body_outputs(Node& node, const std::vector<size_t>& outputs);

}  // namespace symport::loops
