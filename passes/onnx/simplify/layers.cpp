// Neighbours that a convolution or a matrix product can take in.
#include <algorithm>

#include "ir/ops.h"
#include "kernels/evaluate.h"
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

// The zeros that a Pad adds before and after each axis, as its input would list them for all axes.
std::optional<Ints> zero_padding(const Node& pad) {
  if (pad.attributes.text("mode", "constant") != "constant") return std::nullopt;
  if (pad.input(2) && uniform_literal(pad.input(2)) != 0) return std::nullopt;
  const int64_t rank = pad.input(0).rank();
  const std::optional<Ints> given = literal_integers(pad.input(1));
  const std::optional<Ints> axes = pad.input(3) ? literal_integers(pad.input(3)) : all_axes(rank);
  if (!given || !axes || std::ranges::any_of(*given, [](int64_t n) { return n < 0; })) return {};
  Ints pads(2 * rank);
  for (size_t i = 0; i < axes->size(); ++i) {
    const int64_t axis = normalize_axis((*axes)[i], rank);
    pads[axis] = given->at(i);
    pads[axis + rank] = given->at(i + axes->size());
  }
  return pads;
}

bool pad_in_conv(Rewriter& g, Node& node) {
  const Node* pad = made_by(node.input(0), "Pad");
  const std::optional<Ints> zeros = pad ? zero_padding(*pad) : std::nullopt;
  if (!zeros || node.attributes.text("auto_pad", "NOTSET") != "NOTSET") return false;
  const int64_t rank = node.input(0).rank();
  Ints pads = node.attributes.integers("pads", Ints(2 * (rank - 2)));
  auto next = pads.begin();
  for (int64_t i = 0; i < 2 * rank; ++i) {
    if (i % rank >= 2) {
      *next++ += (*zeros)[i];
    } else if ((*zeros)[i] != 0) {
      return false;
    }
  }
  node.attributes.set({"pads", pads});
  return g.rewire(node, with(node.inputs(), 0, pad->input(0)));
}

bool is_plain_product(const Node& node) {
  return node.is("MatMul") || (node.is("Gemm") && node.attributes.real("alpha", 1) == 1 &&
                               node.attributes.real("beta", 1) == 1);
}

bool bias_in_gemm(Rewriter& g, Node& node) {
  if (node.output().rank() != 2 || node.output().dtype() != DType::Float32) return false;
  for (const size_t place : {0, 1}) {
    const Node* product = made_only_for_user(node.input(place));
    if (!product || !is_plain_product(*product) || product->input(2)) continue;
    const Value bias = node.input(1 - place);
    const Value weight = product->input(1);
    // Over an empty inner axis, a runtime may leave the bias out.
    const bool fits = product->input(0).rank() == 2 && weight.rank() == 2 && weight.constant() &&
                      weight.constant()->count() > 0 &&
                      bias.shape() == Shape{product->output().dim(1)};
    if (!fits) continue;
    g.set_origin(product->origin);
    return g.replace(node, g.op("Gemm", {product->input(0), weight, bias}, product->attributes));
  }
  return false;
}

// Flattening the leading axes for a Gemm and restoring them is what MatMul does by itself.
bool unflatten_gemm(Rewriter& g, Node& node) {
  const Node* gemm = made_only_for_user(node.input(0), "Gemm");
  if (!gemm || !is_plain_product(*gemm) || gemm->attributes.integer("transA", 0) != 0 ||
      gemm->attributes.integer("transB", 0) != 0) {
    return false;
  }
  const Node* flatten = made_by(gemm->input(0));
  if (!flatten || !(flatten->is("Reshape") || flatten->is("Flatten"))) return false;
  const Value x = flatten->input(0);
  const Value bias = gemm->input(2);
  if (x.rank() < 2 || x.dim(-1) != gemm->input(0).dim(1) || (bias && bias.rank() > 1)) return false;
  Shape shape = x.shape();
  shape.back() = gemm->output().dim(1);
  if (shape != node.output().shape()) return false;
  g.set_origin(gemm->origin);
  const Value product = g.op("MatMul", {x, gemm->input(1)});
  return g.replace(node, bias ? g.op("Add", {product, bias}) : product);
}

// A table that is also a product's weight is stored as the product wants it. Runtimes then neither
// keep a transposed copy nor overlook it when they quantize.
bool store_tied_table_transposed(Rewriter& g, Node& node) {
  const Value table = node.input(0);
  if (!table.constant() || table.name().empty() || table.rank() != 2 ||
      node.attributes.integers("perm", {1, 0}) != Ints{1, 0})
    return false;
  const auto multiplies = [](const Use& use) { return use.node->is("MatMul") && use.index == 1; };
  const auto looks_up = [&](const Use& use) {
    const Node& user = *use.node;
    return &user == &node || (user.is("Gather") && use.index == 0 && !is_pinned(user) &&
                              is_typed(user) && user.axis("axis", 0) == 0);
  };
  if (table.uses().size() < 2 || !std::ranges::all_of(table.uses(), looks_up) ||
      !std::ranges::all_of(node.output().uses(), multiplies))
    return false;
  const Value columns = g.model().constant(derive(node).front(), table.name());
  for (const Use& use : std::vector(table.uses())) {
    if (use.node == &node) continue;
    Builder there(use.node->graph());
    there.insert_before(*use.node);
    there.set_origin(use.node->origin);
    const Value found = there.op("Gather", {columns, use.node->input(1)}, {{"axis", 1}});
    g.replace(*use.node, move_axis(there, found, 0, -1));
  }
  return g.replace(node, columns);
}

}  // namespace

void register_tied_tables(Rules& rules) { rules.add({"Transpose"}, store_tied_table_transposed); }

void register_layers(Rules& rules) {
  rules.add({"Conv"}, pad_in_conv);
  rules.add({"Add"}, bias_in_gemm);
  rules.add({"Reshape"}, unflatten_gemm);
}

}  // namespace symport::simplify
