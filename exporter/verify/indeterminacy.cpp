#include "exporter/verify/indeterminacy.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cfloat>
#include <unordered_map>
#include <unordered_set>

#include "passes/aten/vocabulary.h"
#include "symbolics/aten/quantized/grid.h"

namespace symport {
namespace {

// Which argument is the matrix, and how often its condition number counts.
struct Solver {
  size_t matrix = 0;
  int power = 1;
};

const Solver* find_solver(const std::string& op) {
  static const auto solvers = [] {
    std::unordered_map<std::string, Solver> all{{"aten::cholesky_inverse", {0, 2}},
                                                {"aten::cholesky_solve", {1, 2}},
                                                {"aten::lu_solve", {1}}};
    for (const std::string name : {"cholesky", "det", "inverse", "logdet", "pinverse", "slogdet"}) {
      all["aten::" + name] = {};
    }
    for (const std::string name : {"cholesky", "cholesky_ex", "cond", "det", "inv", "inv_ex",
                                   "lstsq", "lu_solve", "pinv", "slogdet", "solve", "solve_ex"}) {
      all["aten::linalg_" + name] = all["aten::_linalg_" + name] = {};
    }
    return all;
  }();
  const auto found = solvers.find(op);
  return found == solvers.end() ? nullptr : &found->second;
}

std::optional<int64_t> integer_argument(const Node& node, const char* name) {
  const Strings& names = node.signature->arguments;
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt
                              : aten::constant_integer(node.input(found - names.begin()));
}

}  // namespace

bool differs_only_in_ties(const Node& node, const EagerValues& eager, const at::Tensor& got,
                          const at::Tensor& wanted) {
  // The others, such as argmax, take the first.
  static const std::unordered_set<std::string> choosing{
      "aten::sort",   "aten::argsort",   "aten::topk", "aten::kthvalue",
      "aten::median", "aten::nanmedian", "aten::mode"};
  const bool suppresses = node.op().find("nms") != std::string::npos;
  if (!suppresses && (!choosing.contains(node.op()) || integer_argument(node, "stable") == 1))
    return false;
  // NMS ranks by its second argument.
  const at::Tensor given = eager(node.input(suppresses ? 1 : 0));
  if (!given.defined() || given.dim() == 0 || got.scalar_type() != at::kLong) return false;
  const at::Tensor ranked = given.cpu().to(given.is_floating_point() ? at::kDouble : at::kLong);
  const int64_t axis = suppresses ? 0 : integer_argument(node, "dim").value_or(-1);
  if (got.lt(0).logical_or_(got.ge(ranked.size(axis))).any().item<bool>()) return false;
  const auto named = [&](const at::Tensor& indices) {
    return ranked.gather(axis, indices.dim() < ranked.dim() ? indices.unsqueeze(axis) : indices);
  };
  if (!suppresses) return named(got).isclose(named(wanted), 0, 0, true).all().item<bool>();
  // Another choice changes which boxes are left after it.
  const at::Tensor first = got.ne(wanted).to(at::kByte).argmax().unsqueeze(0);
  return named(got.gather(0, first)).equal(named(wanted.gather(0, first)));
}

bool is_left_unfilled(const Node& node) {
  return node.op().starts_with("aten::") && node.op().find("empty") != std::string::npos;
}

bool standardizes(const Node& node) {
  return std::ranges::any_of(
      Strings{"batch_norm", "group_norm", "instance_norm", "layer_norm"},
      [&](const std::string& kind) { return node.op().find(kind) != std::string::npos; });
}

bool reports_failure(const Node& node, const EagerValues& eager) {
  if (!find_solver(node.op()) || !node.op().ends_with("_ex")) return false;
  const at::Tensor info = eager(node.outputs().back());
  return info.defined() && info.any().item<bool>();
}

bool is_one_step_off(const Node& node, Value translated, const at::Tensor& got,
                     const at::Tensor& wanted) {
  const std::optional<quantized::Grid> grid = quantized::Grid::under(translated);
  const bool names_it = node.op().find("quantize") != std::string::npos ||
                        node.op().find("_quant_") != std::string::npos;
  if (!grid && !names_it) return false;
  // A step that is chosen at run time, or that lies within the operator, is of 7 bits or more.
  double step = wanted.is_floating_point() ? wanted.abs().max().item<double>() / 63 : 1;
  if (grid && grid->scale.constant()) step = std::ranges::max(grid->scale.constant()->reals());
  return (got.to(at::kDouble) - wanted.to(at::kDouble)).abs().max().item<double>() <= step * 1.01;
}

bool rounds_coarsely(const Node& node) {
  return find_solver(node.op()) || node.op().starts_with("quantized::");
}

double magnified_rounding(const Node& node, const EagerValues& eager) {
  const Solver* solver = find_solver(node.op());
  const at::Tensor matrix = solver ? eager(node.input(solver->matrix)) : at::Tensor();
  if (!matrix.defined() || !matrix.is_floating_point() || matrix.numel() == 0) return 0;
  if (!matrix.isfinite().all().item<bool>()) return 0;
  const at::Tensor values = at::linalg_svdvals(matrix.cpu().to(at::kDouble));
  const auto condition = (values.select(-1, 0) / values.select(-1, -1)).max().item<double>();
  const double epsilon = matrix.scalar_type() == at::kDouble ? DBL_EPSILON : FLT_EPSILON;
  const double error =
      std::pow(condition, solver->power) * epsilon * static_cast<double>(values.size(-1));
  // With no digit left, the results need not even be finite in the same places.
  return error < 1 ? error : INFINITY;
}

}  // namespace symport
