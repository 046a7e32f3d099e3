// Singular values and vectors, and what follows from them.
#include <cfloat>
#include <cmath>

#include "symbolics/aten/linalg/families.h"
#include "symbolics/aten/linalg/jacobi.h"
#include "symbolics/aten/linalg/signs.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::linalg {
namespace {

Operand svdvals(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  return Singular::values_of(a).values().to(a.dtype());
}

// The matrix of a call that gives vectors, where Jacobi's may stand for LAPACK's.
Expr matrix_to_decompose(Builder& g, const Call& call) {
  // Beyond this, a runtime takes seconds for one matrix.
  constexpr int64_t kLargestSide = 128;
  const Expr a = argument_at(g, call, 0);
  if (!call.node().attributes.has(kAnySigns))
    unsupported("the model's results depend on the signs that PyTorch gives its vectors");
  if (min(a.dim(-2), a.dim(-1)).evaluate(g.model().dims.example()) > kLargestSide)
    unsupported("the vectors of a matrix with over {} rows and columns", kLargestSide);
  if (product(a.shape()) == 0) unsupported("the vectors of an empty matrix");
  return a;
}

Operand svd(Builder& g, const Call& call) {
  const bool is_legacy = call.name() == "aten::svd";
  if (call.has("compute_uv") && !call.flag("compute_uv")) {
    const Expr a = argument_at(g, call, 0);
    const auto blank = [&](const Dim& side) {
      return filled(g, is_legacy ? with_last_sizes(a, {side, side}) : Shape{0}, 0, a.dtype());
    };
    return Values{blank(a.dim(-2)), svdvals(g, call).value(), blank(a.dim(-1))};
  }
  const Expr a = matrix_to_decompose(g, call);
  const bool is_full = is_legacy ? !call.flag("some") : call.flag("full_matrices");
  const Singular singular = Singular::with_vectors(a);
  const Expr right = singular.right_vectors(is_full).to(a.dtype());
  return Values{singular.left_vectors(is_full).to(a.dtype()), singular.values().to(a.dtype()),
                is_legacy ? right : right.transposed()};
}

// Shifted until none is negative, the eigenvalues are the singular values.
struct Shifted {
  Expr matrix;
  Expr shift;

  Expr eigenvalues(const Singular& singular) const { return (singular.values() - shift).flip(-1); }
};

Shifted shifted(const Expr& given, const Call& call) {
  const bool upper = call.text("UPLO") == "U" || call.text("UPLO") == "u";
  const Expr a = mirrored(upper ? given.transposed() : given).to(DType::Float64);
  const Expr shift = largest(abs(a).sum({-1})).trailing(1);
  return {a + identity(a.builder(), a.dim(-1), a.dim(-1), a.dtype()) * shift.trailing(1), shift};
}

Operand eigvalsh(Builder& g, const Call& call) {
  const Expr given = argument_at(g, call, 0);
  const Shifted a = shifted(given, call);
  return a.eigenvalues(Singular::values_of(a.matrix)).to(given.dtype());
}

Operand eigh(Builder& g, const Call& call) {
  if (call.has("compute_v") && !call.flag("compute_v"))
    return Values{eigvalsh(g, call).value(), filled(g, {0}, 0, argument_at(g, call, 0).dtype())};
  const Expr given = matrix_to_decompose(g, call);
  const Shifted a = shifted(given, call);
  const Singular singular = Singular::with_vectors(a.matrix);
  return Values{a.eigenvalues(singular).to(given.dtype()),
                singular.left_vectors(true).flip(-1).to(given.dtype())};
}

// [..., 1]: singular values up to this count as zero.
Expr cutoff_of(const Call& call, const Expr& a, const Singular& singular) {
  const auto tolerance = [&](const char* name, const char* older_name, const Expr& fallback) {
    if (!call.has(name) && !call.has(older_name)) return fallback;
    return a.with(call.tensor(call.has(name) ? name : older_name, DType::Float64));
  };
  const Expr zero = singular.values().like(0);
  const Expr absolute = tolerance("atol", "tol", zero);
  const double epsilon = a.dtype() == DType::Float64 ? DBL_EPSILON : FLT_EPSILON;
  const Expr usual = zero.like(max(a.dim(-2), a.dim(-1))) * epsilon;
  const Expr relative =
      tolerance("rtol", "rcond", call.has("tol") ? zero : where(absolute > 0, 0, usual));
  return maximum(largest(singular.values()) * relative, absolute).trailing(1);
}

Expr matrix_of(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  return call.flag("hermitian") ? mirrored(a) : a;
}

Expr rank_of(const Singular& singular, const Expr& cutoff) {
  return (singular.values() > cutoff).to(DType::Int64).sum({-1});
}

Operand pinv(Builder& g, const Call& call) {
  const Expr a = matrix_of(g, call);
  if (product(a.shape()) == 0) return a.transposed();
  const Singular singular = Singular::with_vectors(a);
  return singular.pseudo_inverse(cutoff_of(call, a, singular)).to(a.dtype());
}

Operand matrix_rank(Builder& g, const Call& call) {
  const Expr a = matrix_of(g, call);
  if (product(a.shape()) == 0) return filled(g, batch_of(a), 0, DType::Int64);
  const Singular singular = Singular::values_of(a);
  return rank_of(singular, cutoff_of(call, a, singular));
}

// Eager gives no residuals at all unless every matrix has full rank. One output cannot have both
// shapes, so reading it then fails, by an index that is out of range.
Expr unless_deficient(const Expr& residuals, const Expr& rank, const Dim& columns) {
  const Expr missing = (rank.like(columns) - rank).sum(all_axes(rank.rank()));
  return residuals.trailing(1).gather(-1, missing);
}

Operand lstsq(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  const Expr given = argument_at(g, call, 1);
  const bool is_vectors = holds_vectors(call, a, given);
  const Expr b = (is_vectors ? given.trailing(1) : given).to(DType::Float64);
  const std::string driver = call.has("driver") ? call.text("driver") : "gelsy";
  const Singular singular = Singular::with_vectors(a);
  const Expr cutoff = driver == "gels" ? b.like(0) : cutoff_of(call, a, singular);
  const Expr x = matmul(singular.pseudo_inverse(cutoff), b);
  const Expr rank = rank_of(singular, cutoff);

  const Expr nothing = filled(g, {0}, 0, a.dtype());
  Expr residuals = nothing;
  if (driver != "gelsy" && !call.decide_equal(max(a.dim(-2) - a.dim(-1), 0), 0)) {
    residuals = (matmul(b.like(a), x) - b).squared().sum({-2}).to(a.dtype());
    if (driver != "gels") residuals = unless_deficient(residuals, rank, a.dim(-1));
  }
  const bool has_values = driver == "gelsd" || driver == "gelss";
  return Values{(is_vectors ? x.squeeze({-1}) : x).to(a.dtype()), residuals,
                driver == "gels" ? filled(g, {0}, 0, DType::Int64) : rank,
                has_values ? singular.values().to(a.dtype()) : nothing};
}

bool needs_singular_values(const Operand& order) {
  if (order.is(Operand::Kind::Text)) return order.text() == "nuc";
  return std::abs(order.constant().value_or(0)) == 2;
}

Expr matrix_norm(const Expr& a, const Operand& order) {
  const auto along = [](const Expr& x, double p, const Ints& axes) {
    return math::vector_norm(x, p, {axes});
  };
  const int64_t rows = a.rank() - 2;
  const bool is_named = order.is(Operand::Kind::Text);
  if (!is_named && !order.constant()) unsupported("an order that is computed at run time");
  const double p = is_named ? 0 : *order.constant();
  if (needs_singular_values(order)) {
    const Expr values = Singular::values_of(a).values();
    return (is_named ? values.sum({-1})
            : p > 0  ? largest(values)
                     : values.select(-1, -1))
        .to(a.dtype());
  }
  if (is_named) return along(a, 2, {rows, rows + 1});
  return along(along(a, 1, {std::isinf(p) ? rows + 1 : rows}), std::copysign(kInfinity, p), {rows});
}

Operand norm_over_axes(Builder& g, const Call& call, const Operand& order) {
  Expr a = argument_at(g, call, 0);
  a = a.to(call.dtype("dtype").value_or(a.dtype()));
  const Ints axes = call.has("dim") ? call.axes("dim", a) : Ints{0, 1};
  Ints permutation = all_axes(a.rank());
  std::erase_if(permutation, [&](int64_t axis) { return axis == axes[0] || axis == axes[1]; });
  permutation.insert(permutation.end(), axes.begin(), axes.end());
  return matrix_norm(a.permute(permutation), order).unsqueeze(call.flag("keepdim") ? axes : Ints{});
}

// Takes the orders that need singular values, and leaves the others to the operator's symbolic.
void extend_norm(Registry& registry, const std::string& name) {
  registry.add(name, [others = registry.entries().at(name).symbolic](Builder& g, const Call& call) {
    const int64_t axes =
        call.has("dim") ? std::ssize(call.sizes("dim")) : call.tensor("self").rank();
    const bool is_spectral = axes == 2 && needs_singular_values(call["ord"]);
    return is_spectral ? norm_over_axes(g, call, call["ord"]) : others(g, call);
  });
}

Operand nuclear_norm(Builder& g, const Call& call) {
  return norm_over_axes(g, call, Operand::text("nuc"));
}

Operand cond(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  if (product(a.shape()) == 0) return filled(g, batch_of(a), 0, a.dtype());
  const Operand order = call.has("p") ? call["p"] : Operand::real(2);
  if (order.is_number() && std::abs(call.has("p") ? call.real("p") : 2) == 2) {
    const Expr values = Singular::values_of(a).values();
    const Expr ratio = values.select(-1, 0) / values.select(-1, -1);
    return (order.constant() > 0 ? ratio : 1 / ratio).to(a.dtype());
  }
  const Expr result = matrix_norm(a, order) * matrix_norm(inverse(a), order);
  return where(is_nan(result), kInfinity, result);
}

}  // namespace

void register_spectra(Registry& registry) {
  add_all(registry, {"linalg_svdvals"}, svdvals);
  add_all(registry, {"svd", "linalg_svd", "_linalg_svd"}, svd);
  add_all(registry, {"linalg_eigh", "_linalg_eigh"}, eigh);
  add_all(registry, {"linalg_eigvalsh"}, eigvalsh);
  add_all(registry, {"linalg_pinv", "pinverse"}, pinv);
  add_all(registry, {"linalg_matrix_rank"}, matrix_rank);
  add_all(registry, {"linalg_lstsq"}, lstsq);
  add_all(registry, {"linalg_cond"}, cond);
  add_all(registry, {"nuclear_norm"}, nuclear_norm);
  extend_norm(registry, "aten::linalg_norm");
  extend_norm(registry, "aten::linalg_matrix_norm");
}

}  // namespace symport::linalg
