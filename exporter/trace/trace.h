#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "exporter/trace/program.h"
#include "ir/graph.h"

namespace symport {

// A place where a traced value left for code that the trace does not see, and so became fixed.
struct Escape {
  enum class Kind : uint8_t {
    Branch,      // its truth was asked
    Number,      // Python, NumPy or C++ took it as a plain number
    Count,       // it sets the steps of a loop
    Key,         // it is a key or an index of a table whose entries cannot be listed
    Text,        // it became text that is more than a message
    NativeSize,  // compiled code read a tensor's size
    Array,       // tolist(), numpy()
    Pointer,     // compiled code got a pointer to the tensor
    Captured,    // a call that is kept whole read it, and not as an argument
    Handler,     // whether an operator in a `try` raises follows it
    Seeded,      // numbers from a seeded generator follow it
    Autograd,    // autograd or torch.func kept sizes; it has no value
  };

  Kind kind;
  Node* node;  // an aten::kEscape
  Site site;
  double number = 0;  // what a number was, or what a Branch was told

  // Of a Branch:
  size_t ordinal = 0;  // how many came before it
  uint64_t place = 0;  // which visit to which instruction it is
  uint64_t point = 0;  // the same, and in which state of the program
  uint64_t loops = 0;  // which rolled loops came before it, and which of them it is in

  bool is_branch() const { return kind == Kind::Branch; }
  bool answer() const { return number != 0; }
};

// On the node of a Branch: what the model was told.
inline constexpr const char* kAnswer = "answer";

// On the node of a number: what it was.
inline constexpr const char* kNumber = "number";

// Answers to give at branches, in place of the true ones.
struct Forced {
  std::vector<bool> first = {};         // to the first branches, one after another
  std::map<uint64_t, bool> later = {};  // by Escape::place or, failing that, Escape::point
  bool unrolls = false;                 // the branches are those of a trace that rolls no loop
};

// What a trace may leave uncomputed, if the caller reads no result. See torch/dry_run.h.
enum class Shortcuts : uint8_t { None, Steps, StepsAndProducts };

// How to make one trace.
struct Steering {
  const TracePlan& plan;
  // Whether a Function or a custom operator, by its key, becomes one node rather than its body.
  std::function<bool(const std::string& key)> keeps_whole = {};
  Forced forced = {};
  int seed = 0;
  // Copy every tensor into TraceTensors::values, and watch all memory for writes behind PyTorch's
  // back.
  bool diagnose = false;
  Shortcuts shortcuts = Shortcuts::None;
  // A forced answer may keep a loop going. Past this many values, the trace raises.
  size_t most_values = SIZE_MAX;
  // Set as soon as a loop is rolled, since the trace may then raise for it.
  bool* has_rolled = nullptr;
};

// A tensor that forward wrote to or replaced, and that the next call would find changed.
struct State {
  std::string name;
  Value before;
  std::shared_ptr<const at::Tensor> after;
};

// Memory changed where no operator shows it.
struct HiddenWrite {
  std::string function;  // the key of the innermost Function, if any
  Site site;
};

// Why a trace was cut short at a Python loop. See passes/aten/rolled_loops.h.
enum class LoopStop : uint8_t {
  None,
  Leaves,   // a forced answer has led out of the step that is the body
  Repeats,  // one has led the step that leaves back to the head
  Retrace,  // the program knows better now how the loop goes on these inputs
  Lesson,   // it has learned something that holds for all traces
};

struct TraceTensors;

// One run of a program as an ATen-level graph, with mutation. Types are those of this run.
struct Trace {
  std::unique_ptr<Model> model = std::make_unique<Model>();
  std::shared_ptr<TraceTensors> tensors;
  // The graph's outputs are these results, then each state's final value.
  Types results;
  std::vector<State> states;
  std::vector<Escape> escapes;
  std::vector<HiddenWrite> hidden;
  // The key of the innermost Function or custom operator whose body a node is in.
  std::unordered_map<const Origin*, std::string> enclosing;
  std::unordered_map<const Origin*, Site> sites;
  // What the model raised. The graph ends there.
  std::optional<ProgramError> error;
  // The error is a `raise` or an `assert` that rejects the inputs, and no accident.
  bool is_rejected = false;
  // Instructions that belong in TracePlan::plain_arguments. If there is any, the trace is void.
  std::set<uint64_t> lost_arguments;
  // It is void for a shortcut that it took, and is to be made again with these.
  std::optional<Shortcuts> fewer_shortcuts;
  LoopStop loop_stop = LoopStop::None;
  bool has_rolled_loops = false;
  bool is_unrolled = false;  // as Forced::unrolls asked
  // Whether any Function or custom operator was recorded, by its body or whole.
  bool has_functions = false;
  // So it may matter whether a reshape gives a view or a copy.
  bool writes_after_reshape = false;

  std::string function_of(const Node& node) const {
    const auto found = enclosing.find(node.origin.get());
    return found == enclosing.end() ? std::string() : found->second;
  }
};

Trace trace(Program& program, const AtenTensors& inputs, const Steering& steering);

}  // namespace symport
