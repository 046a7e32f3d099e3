#include "symbolics/custom/sketch.h"

namespace symport {
namespace {

class Respeller {
 public:
  Respeller(Node& node, int opset) : node_(node), attributes_(node.attributes), opset_(opset) {}

  void run() {
    const std::string op = node_.op();
    if (op.starts_with("Reduce") || op == "Squeeze" || op == "Unsqueeze") move_integers("axes", 1);
    if (op == "Split") move_integers("split", 1);
    if (op == "TopK") move_integers("k", 1);
    if (op == "Slice") {
      move_integers("starts", 1);
      move_integers("ends", 2);
      move_integers("axes", 3);
    }
    if (op == "Pad") {
      move_integers("pads", 1);
      move_real("value", 2);
    }
    if (op == "Clip") {
      move_real("min", 1);
      move_real("max", 2);
    }
    if (op == "Dropout") attributes_.erase("ratio");
    if (op == "Scatter") node_.set_op("ScatterElements");
    if (op == "Upsample" || (op == "Resize" && node_.inputs().size() == 2)) respell_upsampling();
    if (op == "Resize") drop_empty_inputs();
    if (op == "GridSample" && attributes_.text("mode", "").starts_with("bi")) {
      attributes_.set({"mode", attributes_.text("mode").substr(2)});
    }
    if (op == "DFT" && (opset_ < 20 || attributes_.has("axis"))) {
      put(2, Tensor::from_integers(DType::Int64, {}, {attributes_.integer("axis", 1)}));
      attributes_.erase("axis");
    }
    if (op == "RoiAlign" && opset_ < 16 && !attributes_.has("coordinate_transformation_mode")) {
      attributes_.set({"coordinate_transformation_mode", std::string("output_half_pixel")});
    }
    if ((op == "Softmax" || op == "LogSoftmax" || op == "Hardmax") && opset_ < 13) flatten_first();
    if (op == "Constant") become_constant();
  }

 private:
  Model& model() const { return node_.graph().model(); }

  void put(size_t position, Tensor tensor) {
    while (node_.inputs().size() <= position) node_.add_input({});
    node_.set_input(position, model().constant(std::move(tensor)));
  }

  void move_integers(std::string_view name, size_t position) {
    const Attribute* attribute = attributes_.find(name);
    if (!attribute) return;
    const auto* one = std::get_if<int64_t>(&attribute->content);
    const Ints values = one ? Ints{*one} : attributes_.integers(name);
    if (!values.empty())
      put(position, Tensor::from_integers(DType::Int64, {std::ssize(values)}, values));
    attributes_.erase(name);
  }

  void move_real(std::string_view name, size_t position) {
    if (!attributes_.has(name)) return;
    const DType known = node_.input(0).dtype();
    put(position, Tensor::from_reals(known == DType::Undefined ? DType::Float32 : known, {},
                                     {attributes_.real(name)}));
    attributes_.erase(name);
  }

  void respell_upsampling() {
    node_.set_op("Resize");
    node_.set_inputs({node_.input(0), {}, node_.input(1)});
    if (attributes_.has("scales")) {
      const Reals& scales = attributes_.reals("scales");
      put(2, Tensor::from_reals(DType::Float32, {std::ssize(scales)}, scales));
      attributes_.erase("scales");
    }
    attributes_.set({"coordinate_transformation_mode", std::string("asymmetric")});
    attributes_.set({"nearest_mode", std::string("floor")});
  }

  void drop_empty_inputs() {
    for (size_t i = 1; i < node_.inputs().size(); ++i) {
      const Tensor* tensor = node_.input(i) ? node_.input(i).constant() : nullptr;
      if (tensor && tensor->count() == 0) node_.set_input(i, {});
    }
  }

  // The old operators take all the axes from `axis` on as one.
  void flatten_first() {
    const int64_t axis = attributes_.integer("axis", 1);
    const Value x = node_.input(0);
    attributes_.set({"axis", -1});
    if (axis == -1 || (x.type().has_shape && axis == x.rank() - 1)) return;
    const auto add = [&](std::string op, const Values& inputs, Attributes attributes) {
      return node_.graph().insert(node_, std::move(op), inputs, std::move(attributes)).add_output();
    };
    const Value rows = add(node_.op(), {add("Flatten", {x}, {{"axis", axis}})}, attributes_);
    node_.set_inputs({rows, add("Shape", {x}, {})});
    node_.set_op("Reshape");
    attributes_ = {};
  }

  void become_constant() {
    if (attributes_.empty()) fail("its symbolic writes a Constant without a value");
    const Attribute::Content& content = attributes_.begin()->content;
    std::optional<Tensor> tensor;
    if (const auto* whole = std::get_if<Tensor>(&content)) {
      tensor = *whole;
    } else if (const auto* integer = std::get_if<int64_t>(&content)) {
      tensor = Tensor::from_integers(DType::Int64, {}, {*integer});
    } else if (const auto* real = std::get_if<double>(&content)) {
      tensor = Tensor::from_reals(DType::Float32, {}, {*real});
    } else if (const auto* integers = std::get_if<Ints>(&content)) {
      tensor = Tensor::from_integers(DType::Int64, {std::ssize(*integers)}, *integers);
    } else if (const auto* reals = std::get_if<Reals>(&content)) {
      tensor = Tensor::from_reals(DType::Float32, {std::ssize(*reals)}, *reals);
    } else {
      unsupported("its symbolic uses a string as a node's input; pass it as an attribute");
    }
    node_.output().replace_uses_with(model().constant(*tensor));
    node_.erase();
  }

  Node& node_;
  Attributes& attributes_;
  int opset_;
};

}  // namespace

void respell(Model& sketch) {
  walk(sketch.graph(), [&](Node& node) { Respeller(node, sketch.opset).run(); });
  sketch.opset = Model::kCanonicalOpset;
}

}  // namespace symport
