#include "exporter/lowering/named_nodes.h"

#include <fmt/ranges.h>

#include <regex>

#include "ir/custom_format.h"

namespace symport {
namespace {

// A size in postfix notation, over the node's inputs. Nothing if they do not tell it.
class Postfix {
 public:
  explicit Postfix(const Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value x = node.input(i);
      for (size_t axis = 0; axis < x.type().shape.size(); ++axis)
        note(x.type().shape[axis], fmt::format("{}.{}", i, axis));
      if (x.as_dims() && x.rank() == 0) note(x.as_dims()->front(), fmt::format("#{}", i));
    }
  }

  std::optional<std::string> of(const Dim& size) const {
    if (size.is_constant()) return std::to_string(size.constant_term());
    if (const auto found = known_.find(size); found != known_.end()) return found->second;
    if (const Atom* atom = size.atom())
      return atom->symbol ? std::nullopt : joined(atom->operands, word_for(*atom));
    std::vector<Dim> parts;
    if (size.constant_term() != 0 || size.terms().size() > 1) {
      for (const Term& term : size.terms()) parts.emplace_back(0, std::vector{term});
      if (size.constant_term() != 0) parts.emplace_back(size.constant_term());
      return joined(parts, "+");
    }
    const Term& term = size.terms().front();
    for (const Atom& factor : term.factors) parts.emplace_back(factor);
    if (term.coefficient != 1) parts.emplace_back(term.coefficient);
    return joined(parts, "*");
  }

 private:
  void note(const Dim& size, const std::string& text) {
    known_.insert_or_assign(size,
                            known_.contains(size) && known_.at(size).find(' ') == std::string::npos
                                ? known_.at(size)
                                : text);
    if (const int64_t offset = size.constant_term(); offset != 0)
      known_.emplace(size - offset, fmt::format("{} {} +", text, -offset));
  }

  static const char* word_for(const Atom& atom) {
    using enum Atom::Kind;
    return atom.kind == FloorDiv ? "/"
           : atom.kind == Min    ? "min"
           : atom.kind == Max    ? "max"
                                 : "broadcast";
  }

  std::optional<std::string> joined(const std::vector<Dim>& parts, const char* word) const {
    std::optional<std::string> text = of(parts.front());
    for (const Dim& part : std::span(parts).subspan(1)) {
      const std::optional<std::string> next = of(part);
      if (!text || !next) return std::nullopt;
      text = fmt::format("{} {} {}", *text, *next, word);
    }
    return text;
  }

  std::unordered_map<Dim, std::string> known_;
};

NamedCall named_operator(const Node& node) {
  using namespace custom_format;
  const std::string& overload = node.attributes.text(kOverload);
  NamedCall call{node.attributes.text(kOperator), {}, {}};
  if (!overload.empty()) call.attributes.set({kOverload, overload});
  for (const auto& [name, content] : node.attributes) {
    if (name == kOperator || name == kOverload || name == kSignature || name == kOnDevice) continue;
    const Tensor* reals = std::get_if<Tensor>(&content);
    if (!reals) call.attributes.set({name, content});
    if (reals && reals->sizes().empty()) call.attributes.set({name, reals->reals().front()});
    if (reals && !reals->sizes().empty()) call.attributes.set({name, reals->reals()});
  }
  static const std::regex word(R"(([^ :\[\]]+)(:?))");
  const std::string& signature = node.attributes.text(kSignature);
  std::string argument;
  for (std::sregex_iterator next(signature.begin(), signature.end(), word), end; next != end;
       ++next) {
    const std::string text = next->str(1);
    if (next->length(2) > 0) {
      argument = text;
    } else if (text == "tensor" || text == "complex" || text == "number") {
      call.inputs.push_back(argument);
    }
  }
  return call;
}

void write_as_named(Node& node, NamedCall call) {
  const Postfix postfix(node);
  Ints input_types;
  Ints output_types;
  Strings shapes;
  for (const Value input : node.inputs())
    input_types.push_back(static_cast<int64_t>(input.dtype()));
  for (const Value output : node.outputs()) {
    output_types.push_back(static_cast<int64_t>(output.dtype()));
    Strings axes;
    for (const Dim& size : output.type().shape) axes.push_back(postfix.of(size).value_or("?"));
    shapes.push_back(output.type().has_shape ? fmt::to_string(fmt::join(axes, ", ")) : "?");
  }
  // One text each, since runtimes' interfaces for plug-ins do not read a list of them.
  call.attributes.set({custom_format::kInputNames, fmt::to_string(fmt::join(call.inputs, "; "))});
  call.attributes.set({custom_format::kOutputShapes, fmt::to_string(fmt::join(shapes, "; "))});
  if (!input_types.empty()) call.attributes.set({custom_format::kInputTypes, input_types});
  call.attributes.set({custom_format::kOutputTypes, output_types});

  Graph& body = node.graph().model().new_subgraph();
  Node& named = body.append(call.op, node.inputs(), std::move(call.attributes));
  named.origin = node.origin;
  for (const Value output : node.outputs()) body.add_output(named.add_output(output.type()));
  node.attributes.set({custom_format::kWrittenAs, &body});
  node.metadata[custom_format::kNamedKey] = "";
}

}  // namespace

void name_custom_nodes(Model& model, const decltype(ExportOptions::name_call)& name_call) {
  using namespace custom_format;
  walk(model.graph(), [&](Node& node) {
    if (node.attributes.has(kWrittenAs)) return;
    if (node.is(kOperatorNode)) write_as_named(node, named_operator(node));
    if (node.is(kFunctionNode))
      write_as_named(node,
                     name_call(node.attributes.text(kFunction), node.attributes.text(kArguments)));
  });
}

}  // namespace symport
