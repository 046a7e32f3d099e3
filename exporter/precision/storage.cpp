#include "exporter/precision/storage.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_set>

#include "ir/expr.h"
#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/targets/target.h"

namespace symport::precision {
namespace {

using Role = Layer::Role;

// With activations of 8 bits, processors without VNNI overflow on larger steps.
constexpr int kMostStepsOnGrids = 64;
constexpr int kMostSteps = 127;

Expr at_node(Builder& g, Node& node, Value value) {
  g.insert_before(node);
  g.set_origin(node.origin);
  return {g, value};
}

// Not op(), which would compute the float weight and store that.
Expr dequantized(Builder& g, const Values& inputs, const Attributes& attributes,
                 const Shape& shape) {
  return {g,
          g.typed_op("DequantizeLinear", inputs, attributes, {{DType::Float32, shape}}).output()};
}

// A row for each byte of a block, with the steps that it holds.
Tensor steps_of_bytes(int bits, DType dtype) {
  Reals steps;
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; bit += bits)
      steps.push_back((byte >> bit) % (1 << bits) - (1 << (bits - 1)));
  }
  return Tensor::from_reals(dtype, {256, 8 / bits}, steps);
}

class StoredLayer {
 public:
  StoredLayer(Model& model, const Layer& layer, Storage storage, const Sights& sights,
              Steps& rounded)
      : model_(model), layer_(layer), storage_(storage), sights_(sights), rounded_(rounded) {
    if (storage != Storage::BFloat16 && !rounded.steps.defined()) rounded = round();
  }

  void write(const Layer::User& user) {
    Node& node = *user.node;
    Builder g(node.graph());
    const Expr x = at_node(g, node, node.input(user.role == Role::Lookup ? 1 : 0));
    const DType dtype = node.output().dtype();
    if (storage_ == Storage::BFloat16) return read_bfloat16(g, user);
    if (user.role == Role::Lookup) return write_lookup(x, node);
    if (user.role == Role::Product && layer_.has_result_rows) {
      const Expr y = is_in_blocks() ? block_product(x, node) : matmul(x, columns(g, dtype));
      return replace(node, node.is("Gemm") && node.input(2) ? y + node.input(2) : y);
    }
    const bool is_fused = storage_ == Storage::Grids && user.role == Role::Convolution;
    // A runtime computes the second form once, as it loads the file.
    const Expr weight =
        is_fused ? by_channel(g, steps(), 0) : Expr(g, steps()).to(dtype) * scales(dtype);
    feed(user, weight);
  }

 private:
  bool is_in_blocks() const { return storage_ == Storage::Blocks4 || storage_ == Storage::Blocks8; }
  int bits() const { return storage_ == Storage::Blocks4 ? 4 : 8; }
  int64_t result_axis() const { return layer_.has_result_rows == false ? 1 : 0; }
  int64_t feature_count() const { return layer_.weight.constant()->sizes()[1 - result_axis()]; }

  Steps round() const {
    const at::Tensor weight = to_aten(*layer_.weight.constant());
    if (is_in_blocks()) {
      at::Tensor importance;
      for (const Layer::User& user : layer_.users) {
        const at::Tensor& squares = sights_.at(user.node)->squares;
        if (squares.defined()) importance = importance.defined() ? importance + squares : squares;
      }
      return steps_in_blocks(weight.transpose(0, result_axis()), bits(), importance);
    }
    Ints axes{layer_.has_result_rows ? 1 - result_axis() : weight.dim() - 1};
    if (layer_.users.front().role == Role::Convolution) axes = axes_between(1, weight.dim());
    return steps_along(weight, axes, storage_ == Storage::Grids ? kMostStepsOnGrids : kMostSteps);
  }

  Value constant(const std::string& part, const std::function<at::Tensor()>& make) {
    Value& value = constants_[part];
    if (!value)
      value = model_.constant(from_aten(make()),
                              layer_.weight.name().empty() ? "" : layer_.weight.name() + part);
    return value;
  }
  Value steps() {
    return constant("", [&] { return rounded_.steps; });
  }
  Value scales(DType dtype) {
    return constant(dtype == DType::Float32 ? "/scales" : "/half_scales",
                    [&] { return rounded_.scales.to(to_scalar_type(dtype)); });
  }

  Expr by_channel(Builder& g, Value steps, int64_t axis) {
    const Value scale = constant("/channel_scales", [&] { return rounded_.scales.flatten(); });
    const Value zeros = constant(
        "/zeros", [&] { return at::zeros({rounded_.scales.numel()}, rounded_.steps.options()); });
    return dequantized(g, {steps, scale, zeros}, {{"axis", axis}}, steps.shape());
  }

  Expr columns(Builder& g, DType dtype) {
    // Only a tied weight is needed both ways.
    const auto looks_up = [](const Layer::User& user) { return user.role == Role::Lookup; };
    const Value matrix = result_axis() == 1 ? steps()
                         : std::ranges::any_of(layer_.users, looks_up)
                             ? swap_axes(g, steps(), 0, 1)
                             : constant("", [&] { return rounded_.steps.t(); });
    return by_channel(g, matrix, 1).to(dtype);
  }

  Expr block_product(const Expr& x, const Node& node) {
    const Attributes attributes{{"K", feature_count()},
                                {"N", rounded_.steps.size(0)},
                                {"bits", bits()},
                                {"block_size", rounded_.steps.size(2) * 8 / bits()},
                                {"accuracy_level", 4}};  // it may round x to int8, block by block
    return x.with(x.builder()
                      .typed_op("com.microsoft::MatMulNBits", {x, steps(), scales(x.dtype())},
                                attributes, {node.output().type()})
                      .output());
  }

  // Only the rows that are asked for are widened.
  void write_lookup(const Expr& indices, Node& node) {
    const DType dtype = node.output().dtype();
    const int64_t axis = node.axis("axis", 0);
    const int64_t stored_axis = is_in_blocks() ? 0 : axis;
    const Expr rows = indices.with(steps()).gather(stored_axis, indices);
    const Expr scale = indices.with(scales(dtype)).gather(stored_axis, indices);
    if (!is_in_blocks()) return replace(node, rows.to(dtype) * scale);
    const Expr table = rows.with(rows.builder().constant(steps_of_bytes(bits(), dtype)));
    const Expr wide = (table.gather(0, rows.to(DType::Int32)) * scale.trailing(2)).merged(-3, -1);
    const Expr y = wide.dim(-1) == feature_count() ? wide : wide.slice(-1, 0, feature_count());
    if (axis == 0) return replace(node, y);
    // A tied table was transposed for its product, and so were its rows.
    Ints back = axes_between(1, y.rank());
    back.push_back(0);
    Node* const turn = fuse::only_user(node.output(), "Transpose");
    if (turn && turn->attributes.integers("perm", {}) == back) return replace(*turn, y);
    replace(node, y.move_axis(-1, 0));
  }

  void read_bfloat16(Builder& g, const Layer::User& user) {
    const Tensor wide = *layer_.weight.constant();
    Value& narrow = constants_[""];
    if (!narrow) {
      const auto recipe = [wide] { return to_aten(wide).to(at::kBFloat16); };
      narrow =
          model_.constant(from_recipe(DType::BFloat16, wide.sizes(), recipe), layer_.weight.name());
    }
    const Expr weight(g, narrow);
    if (user.role != Role::Lookup) return feed(user, weight.to(DType::Float32));
    Node& node = *user.node;
    replace(node, weight.gather(node.axis("axis", 0), node.input(1)).to(DType::Float32));
  }

  static void feed(const Layer::User& user, const Expr& weight) {
    const bool is_turned = user.node->input(user.place).producer("Transpose");
    user.node->set_input(user.place, is_turned ? weight.transposed() : weight);
  }

  static void replace(Node& node, Value value) {
    value.set_type(node.output().type());
    node.output().replace_uses_with(value);
  }

  Model& model_;
  const Layer& layer_;
  Storage storage_;
  const Sights& sights_;
  Steps& rounded_;
  std::map<std::string, Value> constants_;
};

// Pairs of QuantizeLinear and DequantizeLinear, where runtimes look for them.
class Grids {
 public:
  Grids(const Model& model, const Sights& sights)
      : sights_(sights), is_symmetric_(is_for(model, Target::Runtime::TensorRt)) {}

  void place(const std::vector<Node*>& nodes, const std::unordered_set<const Node*>& layers) {
    for (Node* node : nodes) {
      const bool is_layer = layers.contains(node);
      if (is_layer && !on_grid_.contains(node->input(0)))
        node->set_input(0, rounded(node->input(0), sights_.at(node)->input, *node));
      // The kernels of these take integers only if they may give integers.
      const auto is_on_grid = [&](Value x) { return on_grid_.contains(x); };
      const bool follows =
          (node->is("Add") || node->is("Concat") || node->is("GlobalAveragePool")) &&
          std::ranges::all_of(node->inputs(), is_on_grid);
      if ((is_layer && node->is("Conv")) || follows) round_result(*node);
    }
  }

 private:
  Value rounded(Value x, const Span& span, Node& before) {
    Builder g(before.graph());
    at_node(g, before, x);
    const double width = is_symmetric_ ? span.reach() / 127 : (span.greatest - span.least) / 255;
    const double step = width > 0 ? width : 1;
    const DType dtype = is_symmetric_ ? DType::Int8 : DType::UInt8;
    const Value scale = g.scalar(step, DType::Float32);
    const Value zero = g.integer(is_symmetric_ ? 0 : std::lround(-span.least / step), dtype);
    const Value steps =
        g.typed_op("QuantizeLinear", {x, scale, zero}, {}, {{dtype, x.shape()}}).output();
    return *on_grid_.insert(dequantized(g, {steps, scale, zero}, {}, x.shape())).first;
  }

  void round_result(const Node& node) {
    const Node* last = &node;
    for (const char* op : {"Relu", "Clip"}) {
      if (const Node* user = fuse::only_user(last->output(), op)) last = user;
    }
    const std::vector<Use> uses = last->output().uses();
    const Value y = rounded(last->output(), sights_.at(last)->output,
                            last->next() ? *last->next() : last->graph().end());
    for (const Use& use : uses) use.node->set_input(use.index, y);
  }

  const Sights& sights_;
  bool is_symmetric_;
  std::unordered_set<Value> on_grid_;
};

}  // namespace

bool suits(const Layer& layer, Storage storage, const Sights& sights) {
  if (storage == Storage::Blocks4 || storage == Storage::Blocks8)
    return layer.has_result_rows.has_value();
  const auto has_grid = [&](const Layer::User& user) { return sights.at(user.node)->has_run; };
  // Otherwise no one axis has the scales.
  const auto is_alike = [&](const Layer::User& user) {
    const bool is_matrix =
        user.role == Role::Product || (user.role == Role::Lookup && layer.weight.rank() == 2);
    return user.role == layer.users.front().role && !is_matrix;
  };
  return storage == Storage::BFloat16 ||
         ((layer.has_result_rows || std::ranges::all_of(layer.users, is_alike)) &&
          (storage != Storage::Grids || std::ranges::all_of(layer.users, has_grid)));
}

void store(Model& model, const std::vector<Layer>& layers,
           const std::vector<std::optional<Storage>>& storages, const Sights& sights,
           RoundedWeights& rounded) {
  std::unordered_set<const Node*> on_grids;
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const auto& [node, role, place] : layers[i].users) {
      if (storages[i] == Storage::Grids && (role == Role::Product || role == Role::Convolution))
        on_grids.insert(node);
    }
  }
  if (!on_grids.empty()) Grids(model, sights).place(nodes_in_order(model), on_grids);
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!storages[i]) continue;
    StoredLayer stored(model, layers[i], *storages[i], sights, rounded[{i, *storages[i]}]);
    for (const Layer::User& user : layers[i].users) stored.write(user);
  }
  erase_dead_nodes(model.graph());
}

}  // namespace symport::precision
