#include "bindings/symbolics.h"

#include "bindings/python_kernel.h"
#include "exporter/lowering/results.h"
#include "exporter/proto/encode.h"
#include "exporter/verify/workbench.h"
#include "kernels/catalog.h"
#include "kernels/interpreter.h"
#include "passes/aten/vocabulary.h"
#include "symbolics/custom/sketch.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

py::module_ python(const char* name) { return py::module_::import(name); }

py::object to_python(const Dim& dim) {
  return dim.is_constant() ? py::object(py::int_(dim.constant_term())) : py::cast(dim);
}

Dim to_dim(py::handle size) {
  if (size.is_none()) return Type::kVaries;
  return py::isinstance<Dim>(size) ? size.cast<Dim>() : Dim(size.cast<int64_t>());
}

// From a dtype and a shape, either of which may be None.
Type to_type(py::handle dtype, py::handle shape) {
  Type type =
      Type::unknown(dtype.is_none() ? DType::Undefined : to_dtype(dtype.cast<at::ScalarType>()));
  type.has_shape = !shape.is_none();
  if (!type.has_shape) return type;
  for (const py::handle size : shape) type.shape.push_back(to_dim(size));
  return type;
}

// A call's arguments as Python sees them, with a symport._custom.operands.Operand for each that is
// a value of the graph. Those are numbered as the inputs of the call's custom node are.
class Arguments {
 public:
  explicit Arguments(const Call& call) : is_function_(call.node().is(aten::kFunction)) {
    for (const Operand& argument : call.arguments()) described.append(describe(argument));
  }

  py::list described;
  Operands operands;

 private:
  py::object describe(const Operand& operand) {
    if (operand.is_none()) return py::none();
    if (operand.is(Kind::Text)) return py::str(operand.text());
    if (operand.is(Kind::List)) {
      py::list items;
      for (const Operand& item : operand.items()) items.append(describe(item));
      return items;
    }
    if (operand.is(Kind::Complex) || operand.is(Kind::Sequence) ||
        (operand.value() && !operand.value().type().is_known_tensor())) {
      unsupported("a symbolic or a shape rule cannot take {}", symport::describe(operand.kind()));
    }
    const py::object number = number_of(operand);
    if (operand.is_number() && operand.constant() && !is_function_) return number;

    const Value value = operand.value();
    const DType dtype = value                    ? value.dtype()
                        : operand.is(Kind::Int)  ? DType::Int64
                        : operand.is(Kind::Bool) ? DType::Bool
                                                 : DType::Float64;
    py::list shape;
    for (const Dim& dim : value ? value.shape() : Shape()) shape.append(to_python(dim));
    const bool is_literal = value && value.constant() && value.name().empty();
    operands.push_back(operand);
    return python("symport._custom.operands")
        .attr("Operand")(operands.size() - 1, to_scalar_type(dtype), py::tuple(shape),
                         operand.is_number(), number,
                         is_literal ? py::cast(to_aten(*value.constant())) : py::none());
  }

  static py::object number_of(const Operand& operand) {
    if (operand.is(Kind::Int)) return to_python(operand.dim());
    if (!operand.is_number() || !operand.constant()) return py::none();
    if (operand.is(Kind::Bool)) return py::bool_(*operand.constant() != 0);
    return py::float_(*operand.constant());
  }

  bool is_function_;
};

// Reads a symport._custom.sketch.Block.
class SketchReader {
 public:
  explicit SketchReader(Model& sketch) : sketch_(sketch) {}

  void read(py::handle block, Graph& graph) {
    for (const py::handle input : block.attr("inputs")) define(input, graph.add_input({}));
    for (const py::handle drawn : block.attr("nodes")) {
      Attributes attributes;
      for (const py::handle attribute : drawn.attr("attributes")) {
        const auto [name, kind, value] =
            attribute.cast<std::tuple<std::string, std::string, py::object>>();
        attributes.set({name, content(kind, value)});
      }
      Node& node = graph.append(drawn.attr("op").cast<std::string>(), find(drawn.attr("inputs")),
                                std::move(attributes));
      for (const py::handle output : drawn.attr("outputs")) define(output, node.add_output());
    }
    graph.set_outputs(find(block.attr("outputs")));
  }

 private:
  void define(py::handle drawn, Value value) {
    value.set_type(to_type(drawn.attr("dtype"), drawn.attr("shape")));
    values_[drawn.ptr()] = value;
  }

  Values find(py::handle drawn) const {
    Values values;
    for (const py::handle each : drawn)
      values.push_back(each.is_none() ? Value() : values_.at(each.ptr()));
    return values;
  }

  Attribute::Content content(const std::string& kind, const py::object& value) {
    if (kind == "i") return value.cast<int64_t>();
    if (kind == "f") return value.cast<double>();
    if (kind == "s") return value.cast<std::string>();
    if (kind == "is") return value.cast<Ints>();
    if (kind == "fs") return value.cast<Reals>();
    if (kind == "ss") return value.cast<Strings>();
    if (kind == "t") return from_aten(value.cast<at::Tensor>());
    Graph& graph = sketch_.new_subgraph();
    read(value, graph);
    return &graph;
  }

  Model& sketch_;
  std::unordered_map<const PyObject*, Value> values_;
};

void read_sketch(py::handle block, Model& sketch) {
  SketchReader(sketch).read(block, sketch.graph());
  sketch.metadata = block.attr("metadata").cast<std::map<std::string, std::string>>();
  sketch.custom_opsets = block.attr("opsets").cast<std::map<std::string, int>>();
  if (const auto standard = sketch.custom_opsets.extract("")) sketch.opset = standard.mapped();
}

void hand_on_declarations(const Model& sketch, const Values& results, Model& model) {
  for (const auto& [domain, version] : sketch.custom_opsets) {
    const int earlier = model.custom_opsets.try_emplace(domain, version).first->second;
    if (earlier == version) continue;
    fail("it asks for version {} of the domain '{}' and an earlier node for {}, and a file has one",
         version, domain, earlier);
  }
  // A node that was folded away has nothing left to describe.
  Node* const node = sketch.metadata.empty() ? nullptr : results.front().producer();
  if (!node || node->op() != sketch.graph().outputs().front().producer()->op()) return;
  for (const auto& [key, text] : sketch.metadata) node->metadata[kGivenKey + key] = text;
}

// What a block computes from inputs of the types that it declares. Nothing if a kernel is missing.
std::optional<AtenTensors> run_sketch(py::handle block, const AtenTensors& tensors) {
  Model sketch;
  read_sketch(block, sketch);
  respell(sketch);
  Model model;
  Values inputs;
  for (const Value x : sketch.graph().inputs()) inputs.push_back(model.graph().add_input(x.type()));
  Builder g(model.graph());
  model.graph().set_outputs(replay(g, sketch.graph(), inputs));
  if (find_node(model.graph(), [](const Node& x) { return !reference::has_kernel(x.op()); })) {
    return {};
  }
  return interpret(model.graph(), tensors);
}

py::object function_call(const Call& call) {
  const auto* kernel = dynamic_cast<const PythonKernel*>(call.node().kernel.get());
  return kernel ? kernel->call() : py::none();
}

// `translation` is a symport._custom.symbolics.Translation.
Operand run_symbolic(const py::object& translation, int opset, Builder& g, const Call& call) {
  const Arguments arguments(call);
  const bool is_traced = !aten::traced_results(call.node()).empty();
  const size_t returned = returned_count(call.node());
  const size_t count = !is_traced ? 0 : returned > 0 ? returned : result_slots(call.node()).size();
  Model sketch;
  sketch.opset = opset;
  run_users_code([&] {
    read_sketch(translation.attr("draw")(function_call(call), arguments.described, count, opset),
                sketch);
  });
  respell(sketch);
  Values inputs;
  for (size_t i = 0; i < arguments.operands.size(); ++i) {
    const Operand& operand = arguments.operands[i];
    const bool is_used = !sketch.graph().inputs().at(i).uses().empty();
    inputs.push_back(!is_used          ? Value()
                     : operand.value() ? operand.value()
                                       : call.to_tensor(operand));
  }
  const Values results = replay(g, sketch.graph(), inputs);
  hand_on_declarations(sketch, results, g.model());
  if (!is_traced) return results.size() == 1 ? Operand(results.front()) : Operand(results);
  return nest_results(call.node(), match_results(call.node(), results));
}

Types to_types(const py::object& shapes, const Call& call) {
  const Values slots = result_slots(call.node());
  Types types;
  for (const py::handle shape : shapes) {
    Type& type = types.emplace_back(to_type(py::none(), shape));
    if (types.size() <= slots.size()) type.dtype = slots[types.size() - 1].dtype();
  }
  return types;
}

// In a user's rule, None says that the size depends on data.
Types run_shape_rule(const py::object& translation, const Call& call, DimTable& dims) {
  Types types;
  run_users_code([&] {
    const Arguments arguments(call);
    types = to_types(
        python("symport._custom.shape_rules")
            .attr("by_rule")(translation.attr("shapes"), function_call(call), arguments.described),
        call);
  });
  for (Type& type : types) {
    for (Dim& dim : type.shape) dim = dim == Type::kVaries ? dims.fresh() : dim;
  }
  return types;
}

class PythonSymbolics {
 public:
  explicit PythonSymbolics(int opset) : opset_(opset) {}

  bool has(const std::string& op) const {
    return module_.attr("is_registered")(op, opset_).cast<bool>();
  }

  // The entry lasts until the next is asked for.
  const Entry* find(const Call& call) {
    const py::object translation = translation_of(call);
    if (translation.is_none()) return nullptr;
    entry_ = {};
    entry_.outputs = translation.attr("outputs").cast<std::optional<size_t>>();
    if (!translation.attr("symbolic").is_none()) {
      entry_.symbolic = std::bind_front(run_symbolic, translation, opset_);
    }
    if (!translation.attr("shapes").is_none())
      entry_.shapes = std::bind_front(run_shape_rule, translation);
    if (translation.attr("kernel").is_none()) return &entry_;
    entry_.kernel = call.node().kernel;
    if (!entry_.kernel) {
      entry_.kernel = std::make_shared<PythonKernel>(
          python("symport._custom.operands")
              .attr("KernelCall")(translation.attr("kernel"), Arguments(call).described));
    }
    return &entry_;
  }

 private:
  py::object translation_of(const Call& call) {
    if (const py::object recorded = function_call(call); !recorded.is_none()) {
      return module_.attr("translation_of_function")(recorded.attr("function"));
    }
    const auto [known, is_new] = operators_.try_emplace({call.name(), call.overload()});
    if (is_new)
      known->second = module_.attr("translation_of_operator")(call.name(), call.overload(), opset_);
    if (known->second.is_none()) return known->second;
    // Arithmetic on sizes is no use of the operator, although the trace has it under that name.
    const Registry& builtins = builtin_registry();
    return builtins.find(call) == builtins.find(call.name(), call.overload()) ? known->second
                                                                              : py::none();
  }

  int opset_;
  py::module_ module_ = python("symport._custom.symbolics");
  std::map<std::pair<std::string, std::string>, py::object> operators_;
  Entry entry_;
};

}  // namespace

void add_python_symbolics(Extensions& extensions, int opset) {
  const auto symbolics = std::make_shared<PythonSymbolics>(opset);
  extensions.has_symbolic = [symbolics](const std::string& op) {
    const py::gil_scoped_acquire gil;
    return symbolics->has(op);
  };
  extensions.hooks.user_symbolic = [symbolics](const Call& call) { return symbolics->find(call); };
  extensions.hooks.fake_types = [](const Call& call, DimTable& dims) {
    if (call.node().is(aten::kFunction)) return Types();
    try {
      const py::cpp_function example([&](const Dim& dim) { return dim.evaluate(dims.example()); });
      const py::cpp_function fresh([&] { return dims.fresh(); });
      return to_types(python("symport._custom.shape_rules")
                          .attr("by_fake_kernel")(call.name(), call.overload(),
                                                  Arguments(call).described, example, fresh),
                      call);
    } catch (const Unsupported&) {
      return Types();
    }
  };
}

void bind_symbolics(py::module_& module) {
  module.def("run_sketch", run_sketch);
  py::class_<Dim> dim(module, "Dim");
  using Binary = Dim (*)(const Dim&, const Dim&);
  const std::pair<std::string, Binary> operators[] = {
      {"add", operator+ },
       {"sub", operator- }, {"mul", operator* }, {"floordiv", floor_div}, {"mod", mod}};
  for (const auto& [name, op] : operators) {
    dim.def(("__" + name + "__").c_str(),
            [op](const Dim& a, const Dim& b) { return to_python(op(a, b)); }, py::is_operator());
    dim.def(("__r" + name + "__").c_str(),
            [op](const Dim& a, const Dim& b) { return to_python(op(b, a)); }, py::is_operator());
  }
  dim.def(py::init<int64_t>())
      .def("min", [](const Dim& a, const Dim& b) { return to_python(min(a, b)); })
      .def("max", [](const Dim& a, const Dim& b) { return to_python(max(a, b)); })
      .def(
          "__eq__", [](const Dim& a, const Dim& b) { return a == b; }, py::is_operator())
      .def("__hash__", &Dim::hash)
      .def("__repr__", [](const Dim& a) { return to_string(a); });
  py::implicitly_convertible<py::int_, Dim>();
}

}  // namespace symport
