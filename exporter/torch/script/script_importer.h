#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include <map>
#include <unordered_map>

#include "exporter/torch/script/script_values.h"

namespace symport {

// The state of one call_script. It runs each node as it imports it, which gives the nodes types
// and lets the recorder see custom operators and Functions as it does in eager code. Calls are
// inlined and what is static is folded. Operators are in script_operators.cpp, and the structure
// around them in script_call.cpp.
class ScriptImporter {
 public:
  explicit ScriptImporter(const ScriptHost& host) : host_(host), outermost_(*host.graph) {}
  ScriptImporter(const ScriptImporter&) = delete;
  ScriptImporter& operator=(const ScriptImporter&) = delete;
  ~ScriptImporter();

  Slot call(torch::jit::Function& function, const Slots& arguments, const Origin& caller);
  // For an object of a scripted class that the code outside is about to get.
  void expose_attributes(const c10::ivalue::Object& object, const aten::Writer& out);

 private:
  using Stack = std::vector<c10::IValue>;
  struct Frame {
    Origin origin;
    std::unordered_map<const torch::jit::Value*, Slot> slots = {};
  };
  // A node that is being imported.
  struct Step {
    torch::jit::Node& node;
    Frame& frame;
    Slots inputs;
    Origin origin;
  };
  struct Attribute {
    c10::intrusive_ptr<c10::ivalue::Object> owner;
    Slot slot;
    c10::IValue first;
    bool was_read;
  };

  Slots import_block(torch::jit::Block& block, const Slots& inputs, Frame& frame);
  Slots import_node(const Step& step);
  Slot call_method(const Step& step, const std::string& name, const Slots& arguments);
  Slots import_tuple_operator(const Step& step);
  Slot get_attribute(const Step& step);
  void set_attribute(const Step& step);
  Slots import_if(const Step& step);
  Slots import_loop(const Step& step);
  // Makes a block a subgraph, with these slots as its inputs. Its results keep their examples.
  std::pair<Graph*, Slots> import_body(const Step& step, size_t block, bool runs,
                                       const Slots& inputs);
  Stack finish_loop(const Step& step, Stack first_results);

  Slots import_operator(const Step& step);
  std::optional<Slots> fold(const Step& step);
  Slots record_operator(const Step& step);
  void mark_effects(const Step& step, Node& node, const Slots& results);
  // Makes the export fail, unless lowering finds that this place is never reached.
  void refuse(const Step& step, const std::string& reason);

  aten::Writer writer(const Step& step) const;
  Values values_of(const Slots& slots, const aten::Writer& out) const;
  Slots add_outputs(const Step& step, Node& node) const;
  Slots described(const Step& step, const Stack& examples) const;
  void set_examples(const Slots& slots, Stack examples) const;

  const ScriptHost& host_;
  Graph& outermost_;
  bool runs_ = true;  // the example reaches the code that is being imported
  int depth_ = 0;
  int calls_ = 0;
  std::map<std::pair<const c10::ivalue::Object*, std::string>, Attribute> attributes_;
};

// The slots' examples, which they must have.
std::vector<c10::IValue> examples_of(const Slots& slots);

// Runs a node without blocks.
std::vector<c10::IValue> run_node(torch::jit::Node& node, std::vector<c10::IValue> inputs);

}  // namespace symport
