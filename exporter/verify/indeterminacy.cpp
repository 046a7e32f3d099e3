#include "exporter/verify/indeterminacy.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cfloat>
#include <unordered_map>
#include <unordered_set>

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

}  // namespace

bool has_ties(const Node& node, const EagerValues& eager) {
  static const std::unordered_set<std::string> ranking{
      "aten::sort",   "aten::argsort",   "aten::topk",  "aten::kthvalue",
      "aten::median", "aten::nanmedian", "aten::mode",  "aten::max",
      "aten::min",    "aten::argmax",    "aten::argmin"};
  if (!ranking.contains(node.op()) && node.op().find("nms") == std::string::npos) return false;
  // NMS ranks by its second argument.
  const at::Tensor ranked = eager(node.input(node.op().starts_with("aten::") ? 0 : 1));
  if (!ranked.defined()) return false;
  const at::Tensor flat = ranked.flatten().to(at::kDouble).nan_to_num();
  return std::get<0>(at::_unique(flat)).numel() < flat.numel();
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
