#include "exporter/verify/vector_signs.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/record_function.h>

#include <algorithm>

#include "exporter/verify/compare.h"
#include "symbolics/aten/linalg/signs.h"

namespace symport {
namespace {

// Each finds a dependence on any product of signs with a chance of one half.
constexpr int kRounds = 12;

bool is_svd(const Node& node) {
  return node.is("aten::svd") || node.is("aten::linalg_svd") || node.is("aten::_linalg_svd");
}

bool is_eigh(const Node& node) {
  return node.is("aten::linalg_eigh") || node.is("aten::_linalg_eigh");
}

// While it lives, the vectors that this thread's kernels give are changed for others as right.
class OtherChoice {
 public:
  OtherChoice(int seed, bool of_null_vectors)
      : generator_(at::detail::createCPUGenerator(seed)), of_null_vectors_(of_null_vectors) {
    const auto after = [](const at::RecordFunction& call, at::ObserverContext*) {
      if (active_) active_->change(call.name(), call.outputs());
    };
    callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(nullptr, after)
                                               .needsOutputs(true)
                                               .scopes({at::RecordScope::FUNCTION}));
    active_ = this;
  }
  OtherChoice(const OtherChoice&) = delete;
  OtherChoice& operator=(const OtherChoice&) = delete;
  ~OtherChoice() {
    active_ = nullptr;
    at::removeCallback(callback_);
  }

  // A matrix of zeros, or with `of_null_vectors` any singular value that is zero.
  bool has_met_zeros() const { return has_met_zeros_; }

 private:
  void change(std::string_view op, const std::vector<c10::IValue>& results) {
    const bool has_two_sides = op == "aten::_linalg_svd";
    if ((!has_two_sides && op != "aten::_linalg_eigh") || results.empty()) return;
    const at::DisableRecordFunctionGuard unwatched;
    const c10::impl::ForceDispatchKeyGuard unrecorded(c10::default_included_set,
                                                      c10::default_excluded_set);
    const auto result = [&](size_t i) { return results[i].toTensor().variable_data(); };
    const at::Tensor values = result(has_two_sides ? 1 : 0);
    const AtenTensors sides =
        has_two_sides ? AtenTensors{result(0), result(2)} : AtenTensors{result(1)};
    if (sides.front().numel() == 0 || sides.front().is_complex()) return;
    if (of_null_vectors_) return has_two_sides ? turn_null_vectors(sides.front(), values) : void();
    has_met_zeros_ = has_met_zeros_ || !values.any().item<bool>();
    const at::Tensor signs = normal(values.unsqueeze(-2)).sign();
    for (size_t i = 0; i < sides.size(); ++i) {
      const at::Tensor columns = i == 0 ? sides[i] : sides[i].mT();
      columns.slice(-1, 0, values.size(-1)).mul_(signs);
      if (columns.size(-1) > values.size(-1)) mix(columns.slice(-1, values.size(-1)));
    }
  }

  void turn_null_vectors(const at::Tensor& columns, const at::Tensor& values) {
    const double rounding = values.scalar_type() == at::kDouble ? 1e-14 : 1e-5;
    const at::Tensor is_null = values.le(values.slice(-1, 0, 1) * rounding).unsqueeze(-2);
    has_met_zeros_ = has_met_zeros_ || is_null.any().item<bool>();
    columns.slice(-1, 0, values.size(-1))
        .mul_(normal(values.unsqueeze(-2)).sign().where(is_null, 1));
  }

  void mix(const at::Tensor& columns) {
    const at::Tensor row = columns.slice(-2, 0, 1);
    const at::Tensor direction = normal(row);
    const at::Tensor unit = direction / direction.square().sum(-1, true).sqrt();
    columns.sub_((columns * unit).sum(-1, true) * unit, 2).mul_(normal(row).sign());
  }

  at::Tensor normal(const at::Tensor& like) { return at::randn(like.sizes(), generator_).to(like); }

  static inline thread_local OtherChoice* active_ = nullptr;
  at::Generator generator_;
  bool of_null_vectors_;
  at::CallbackHandle callback_;
  bool has_met_zeros_ = false;
};

AtenTensors results_of(const Trace& trace) {
  AtenTensors results = trace.tensors->results;
  for (const auto& state : trace.states) results.push_back(*state.after);
  return as_stored(results);
}

}  // namespace

bool gives_vectors(Value traced) {
  const Node* node = traced.producer();
  return node && (is_svd(*node) ? traced.output_index() != 1
                                : is_eigh(*node) && traced.output_index() == 1);
}

bool allow_any_signs(Graph& graph) {
  bool uses_vectors = false;
  walk(graph, [&](Node& node) {
    for (const Value output : node.outputs()) {
      if (!gives_vectors(output)) continue;
      node.attributes.set({linalg::kAnySigns, true});
      uses_vectors = uses_vectors || !output.uses().empty();
    }
  });
  return uses_vectors;
}

bool depends_on_signs(const std::function<Trace()>& run) {
  const AtenTensors wanted = results_of(run());
  const Comparer comparer({}, DType::Float32);
  for (int round = 0; round < kRounds; ++round) {
    std::optional<OtherChoice> choice(std::in_place, round, false);
    const Trace other = run();
    // Values that are all zero would hide the signs of whatever they scale.
    const bool is_blind = choice->has_met_zeros();
    choice.reset();
    if (is_blind || other.error ||
        !comparer.compare(results_of(other), wanted, Strictness::Outputs).agrees)
      return true;
  }
  return false;
}

bool depends_on_null_vectors(const std::function<AtenTensors()>& run, const AtenTensors& wanted) {
  const Comparer comparer({}, DType::Float32);
  for (int round = 0; round < kRounds; ++round) {
    const OtherChoice choice(round, true);
    const AtenTensors other = run();
    if (!choice.has_met_zeros()) return false;
    if (!comparer.compare(as_stored(other), as_stored(wanted), Strictness::Outputs).agrees)
      return true;
  }
  return false;
}

bool are_other_vectors(Value traced, const at::Tensor& matrix, const at::Tensor& got,
                       const at::Tensor& wanted) {
  if (!matrix.defined() || !matrix.is_floating_point() || got.sizes() != wanted.sizes())
    return false;
  const Node& node = *traced.producer();
  const bool is_right = traced.output_index() == 2;
  const auto columns = [&](const at::Tensor& x) {
    return (is_right && !node.is("aten::svd") ? x.mT() : x).to(at::kDouble);
  };
  const at::Tensor a = matrix.cpu().to(at::kDouble);
  at::Tensor symmetric = is_right ? a.mT().matmul(a) : a.matmul(a.mT());
  if (is_eigh(node)) {
    const Node* side = node.input(1).producer();
    const bool is_upper = side && side->attributes.has("value") &&
                          std::toupper(side->attributes.text("value").front()) == 'U';
    const at::Tensor lower = is_upper ? a.mT() : a;
    symmetric = lower.tril() + lower.tril(-1).mT();
  }
  // Right vectors are orthonormal, and make the symmetric matrix the same diagonal one.
  const at::Tensor ours = columns(got);
  const at::Tensor theirs = columns(wanted);
  const double tolerance = matrix.scalar_type() == at::kDouble ? 1e-9 : 1e-4;
  return ours.mT().matmul(ours).allclose(theirs.mT().matmul(theirs), 0, tolerance) &&
         ours.mT().matmul(symmetric).matmul(ours).allclose(
             theirs.mT().matmul(symmetric).matmul(theirs), 0, tolerance * magnitude(symmetric));
}

}  // namespace symport
