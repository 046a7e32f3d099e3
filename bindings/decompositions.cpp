#include "bindings/decompositions.h"

#include "bindings/bindings.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

// Builds a Decomposition for Python, which knows each value by its number.
class DecompositionWriter {
 public:
  using Numbers = std::vector<size_t>;

  size_t input() { return add(graph().add_input(Type::unknown())); }

  size_t constant(const py::object& value) {
    if (value.is_none()) return add(out().none());
    if (py::isinstance<py::bool_>(value)) return add(out().boolean(value.cast<bool>()));
    if (py::isinstance<py::int_>(value)) return add(out().integer(value.cast<int64_t>()));
    if (py::isinstance<py::float_>(value)) return add(out().real(value.cast<double>()));
    if (py::isinstance<py::str>(value)) return add(out().text(value.cast<std::string>()));
    return add(made_->model.constant(from_aten(value.cast<at::Tensor>())));
  }

  size_t pack(const Numbers& items) {
    Values values;
    for (const size_t item : items) values.push_back(values_.at(item));
    return add(out().list(values));
  }

  Numbers unpack(size_t list, size_t count) {
    return add_outputs(out().node(aten::kUnpack, {values_.at(list)}), count);
  }

  Numbers call(std::string op, std::string overload,
               const std::vector<std::pair<std::string, size_t>>& arguments, size_t count) {
    Node& node = out().node(std::move(op), {});
    Signature signature{std::move(overload), {}};
    for (const auto& [name, number] : arguments) {
      signature.arguments.push_back(name);
      node.add_input(values_.at(number));
    }
    node.signature = std::make_shared<const Signature>(std::move(signature));
    return add_outputs(node, count);
  }

  void finish(const Numbers& outputs,
              const std::vector<std::pair<size_t, std::string>>& conditions) {
    for (const size_t output : outputs) graph().add_output(values_.at(output));
    for (const auto& [holds, text] : conditions) {
      graph().add_output(values_.at(holds));
      made_->conditions.push_back(text);
    }
    erase_dead_nodes(graph());
  }

  std::shared_ptr<const Decomposition> made() const { return made_; }

 private:
  Graph& graph() { return made_->model.graph(); }
  aten::Writer out() { return {graph().end(), nullptr}; }

  size_t add(Value value) {
    values_.push_back(value);
    return values_.size() - 1;
  }

  Numbers add_outputs(Node& node, size_t count) {
    Numbers numbers;
    while (numbers.size() < count) numbers.push_back(add(node.add_output()));
    return numbers;
  }

  std::shared_ptr<Decomposition> made_ = std::make_shared<Decomposition>();
  Values values_;
};

// An argument without its data, in the classes of symport._fallback.decompositions.
class Describer {
 public:
  Describer(py::module_ classes, const DimTable& dims)
      : classes_(std::move(classes)), dims_(dims) {}

  py::object argument(const Operand& operand) const {
    if (operand.is_none()) return py::none();
    if (operand.is(Kind::Text)) return py::str(operand.text());
    if (operand.is(Kind::Int)) return size(operand.dim(), !provably_nonnegative(operand.dim()));
    if (operand.is(Kind::List)) {
      py::list items;
      for (const Operand& item : operand.items()) items.append(argument(item));
      return items;
    }
    const Value value = operand.value();
    if (!value && operand.is(Kind::Bool)) return py::bool_(*operand.constant() != 0);
    if (!value) return py::float_(*operand.constant());
    if (!value.type().is_known_tensor()) unsupported("needs the rank of each argument");
    py::list shape;
    for (const Dim& dim : value.shape()) shape.append(size(dim, false));
    return classes_.attr("Stored")(name_of(value.dtype()), shape, operand.is(Kind::Complex),
                                   operand.is_number());
  }

 private:
  py::object size(const Dim& dim, bool may_be_negative) const {
    if (dim.is_constant()) return py::int_(dim.constant_term());
    const bool follows_data = dim.any_symbol([](const Symbol& each) { return !each.from_input; });
    return classes_.attr("Size")(to_string(dim), dim.evaluate(dims_.example()), follows_data,
                                 may_be_negative);
  }

  py::module_ classes_;
  const DimTable& dims_;
};

Strings registered_operators() {
  Strings keys;
  for (const auto& [key, entry] : builtin_registry().entries()) keys.push_back(key);
  return keys;
}

}  // namespace

std::shared_ptr<const Decomposition> PythonDecomposer::operator()(const Call& call,
                                                                  const DimTable& dims) const {
  const py::gil_scoped_acquire gil;
  const py::module_ module = py::module_::import("symport._fallback.decompositions");
  const Describer describe(module, dims);
  const Strings& names = call.node().signature->arguments;
  if (names.size() != call.arguments().size()) return nullptr;
  py::dict arguments;
  for (size_t i = 0; i < names.size(); ++i)
    arguments[names[i].c_str()] = describe.argument(call.at(i));

  const std::string key =
      fmt::format("{}.{}{}", call.name(), call.overload(), std::string(py::repr(arguments)));
  auto known = answers_->find(key);
  if (known == answers_->end()) {
    const py::object given = module.attr("decompose")(call.name(), call.overload(), arguments);
    Answer answer;
    if (py::isinstance<py::str>(given)) {
      answer = given.cast<std::string>();
    } else if (!given.is_none()) {
      answer = given.cast<const DecompositionWriter&>().made();
    }
    known = answers_->emplace(key, std::move(answer)).first;
  }
  if (const auto* reason = std::get_if<std::string>(&known->second)) unsupported("{}", *reason);
  return std::get<0>(known->second);
}

void bind_decompositions(py::module_& module) {
  py::class_<DecompositionWriter>(module, "DecompositionWriter")
      .def(py::init<>())
      .def("input", &DecompositionWriter::input)
      .def("constant", &DecompositionWriter::constant)
      .def("pack", &DecompositionWriter::pack)
      .def("unpack", &DecompositionWriter::unpack)
      .def("call", &DecompositionWriter::call)
      .def("finish", &DecompositionWriter::finish);
  module.def("registered_operators", registered_operators);
}

}  // namespace symport
