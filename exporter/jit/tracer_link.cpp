#include "exporter/jit/tracer_link.h"

#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>

#include <unordered_map>

namespace symport {
namespace {

namespace jit = torch::jit;
namespace tracer = torch::jit::tracer;

constexpr size_t kLongestList = 1 << 16;

thread_local bool is_ours = false;

// torch.tensor() hides its work from the tracer, and setTracingState refuses to run inside that.
void set_state(std::shared_ptr<tracer::TracingState> state) {
  const bool is_hidden = c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::Tracer);
  c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::Tracer, false);
  tracer::setTracingState(std::move(state));
  c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::Tracer, is_hidden);
}

// PyTorch's own hook formats the whole Python stack for each node, and cannot be put back once it
// is replaced. So other traces keep a source line, and ours, which have their own, skip the work.
void record_source_line(jit::Node* node) {
  if (is_ours) return;
  const std::vector<jit::StackEntry> stack = tracer::pythonCallstack();
  if (!stack.empty()) node->setSourceRange(stack.front().range);
}

// Turns what the tracer records, which is sizes and constants, into ATen-level nodes.
class SizeImporter {
 public:
  explicit SizeImporter(TensorResolver resolve) : resolve_(std::move(resolve)) {}

  void bind(const jit::Value* traced, Value value) { values_[traced] = value; }
  Value find(const jit::Value* traced) const {
    const auto found = values_.find(traced);
    return found == values_.end() ? Value() : found->second;
  }

  void import_node(jit::Node& node, Graph& graph, const Origin& caller) {
    const std::string op = node.kind().toQualString();
    const aten::Writer out(graph.end(),
                           std::make_shared<const Origin>(caller.location, caller.module, op));
    if (node.kind() == c10::prim::Constant) {
      return bind(
          node.output(),
          import_value(out, jit::toIValue(node.output()).value_or(c10::IValue()), resolve_));
    }
    // The tracer notes contiguous() by itself only where that gives the very same tensor.
    if (op == "aten::contiguous") return bind(node.output(), values_.at(node.input(0)));
    Node& imported = out.node(op, {});
    for (const jit::Value* input : node.inputs()) imported.add_input(values_.at(input));
    if (const c10::FunctionSchema* schema = node.maybeSchema()) {
      imported.signature = signature_of(*schema);
    }
    for (const jit::Value* output : node.outputs()) bind(output, imported.add_output());
  }

 private:
  TensorResolver resolve_;
  std::unordered_map<const jit::Value*, Value> values_;
};

}  // namespace

struct TracerLink::State {
  SizeImporter importer;
  std::shared_ptr<tracer::TracingState> tracing = std::make_shared<tracer::TracingState>();
  jit::Node* last_imported = tracing->graph->param_node();

  jit::Node* next() const { return last_imported->next(); }

  // The parser converts a traced number right after the node that made it, which may be long
  // imported. So the conversion is looked through.
  Value source_of(const jit::Value* converted) const {
    const jit::Node* node = converted->node();
    return node->inputs().size() == 1 ? importer.find(node->input()) : Value();
  }

  // What is set aside can be reached only by having it added to a node. Anything else that this
  // adds to the tracer's graph is skipped.
  template <typename Default>
  const jit::Value* take(const std::string& argument, Default fallback) {
    const Paused restore;
    set_state(tracing);
    jit::Node* scratch = tracing->graph->create(c10::prim::Print, 0);
    tracer::addInputs(scratch, argument.c_str(), fallback);
    last_imported = tracing->graph->return_node()->prev();
    return scratch->input();
  }
};

TracerLink::TracerLink(TensorResolver resolve)
    : state_(std::make_unique<State>(SizeImporter(std::move(resolve)))) {
  if (tracer::isTracing()) fail("an export cannot start while another trace is running");
  tracer::setRecordSourceLocation(record_source_line);
  state_->tracing->warn = false;
  state_->tracing->strict = false;
  set_state(state_->tracing);
  is_ours = true;
}

TracerLink::~TracerLink() {
  drop_leftovers();
  set_state(nullptr);
  is_ours = false;
}

bool TracerLink::is_tracing() { return tracer::isTracing(); }

TracerLink::Paused::Paused() : state_(tracer::getTracingState()) { set_state(nullptr); }
TracerLink::Paused::~Paused() { set_state(std::move(state_)); }

void TracerLink::bind(const at::Tensor& tensor, Value value) {
  jit::Value* stand_in = state_->tracing->graph->addInput();
  state_->tracing->setValue(tensor, stand_in);
  state_->importer.bind(stand_in, value);
}

Value TracerLink::find(const at::Tensor& tensor) const {
  if (!state_->tracing->hasValue(tensor)) return {};
  // getValue reads the thread's state.
  const Paused restore;
  set_state(state_->tracing);
  return state_->importer.find(state_->tracing->getValue(tensor));
}

bool TracerLink::has_pending() const {
  return state_->next() != state_->tracing->graph->return_node();
}

void TracerLink::import_pending(Graph& graph, const Origin& origin) {
  while (has_pending()) {
    state_->last_imported = state_->next();
    state_->importer.import_node(*state_->last_imported, graph, origin);
  }
}

Value TracerLink::take_number(const std::string& argument) const {
  return state_->source_of(state_->take(argument, int64_t{0}));
}

Values TracerLink::take_numbers(const std::string& argument) const {
  // The tracer reads a default for each untraced element, however short the list of defaults is.
  static const std::vector<int64_t> defaults(kLongestList);
  const jit::Node* list =
      state_->take(argument, c10::IntArrayRef(defaults.data(), size_t{0}))->node();
  Values values;
  for (const jit::Value* element : list->inputs()) values.push_back(state_->source_of(element));
  return values;
}

void TracerLink::drop_leftovers() const {
  for (const char* name : {"size", "shape", "dims", "dim", "sizes", "repeats", "output_size"})
    take_numbers(name);
}

}  // namespace symport
