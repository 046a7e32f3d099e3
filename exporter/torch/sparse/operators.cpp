#include "exporter/torch/sparse/operators.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_map>

#include "exporter/torch/schemas.h"

namespace symport::sparse {
namespace {

// Nothing where a rule does not cover the call.
using Result = std::variant<std::monostate, at::Tensor, Entries>;
using Rule = std::function<Result(const Call&)>;

bool holds_sparse(const c10::IValue& x) {
  return x.isTensor() && x.toTensor().defined() && is_sparse(x.toTensor());
}

bool is_sparse_at(const Call& call, size_t i) { return holds_sparse(call.given[i]); }
const at::Tensor& tensor_at(const Call& call, size_t i) { return call.given[i].toTensor(); }
Entries entries_at(const Call& call, size_t i) { return call.entries(tensor_at(call, i)); }

// None if the overload has no such argument.
c10::IValue named(const Call& call, const char* name) {
  const std::optional<int> i = call.op.schema().argumentIndexWithName(name);
  return i ? call.traced[*i] : c10::IValue();
}

Sizes sizes_in(const c10::IValue& list) {
  Sizes sizes;
  for (const c10::IValue& size : list.toListRef()) sizes.push_back(size.toSymInt());
  return sizes;
}

int64_t axis_in(const c10::IValue& axis, int64_t rank) {
  return c10::maybe_wrap_dim(axis.toSymInt().guard_int(__FILE__, __LINE__), rank);
}

std::vector<int64_t> axes_in(const c10::IValue& list, int64_t rank) {
  std::vector<int64_t> axes;
  for (const c10::IValue& axis : list.isList() ? items_of(list) : Items())
    axes.push_back(axis_in(axis, rank));
  return axes;
}

at::Tensor scaled(const at::Tensor& x, const c10::IValue& factor) {
  const bool is_one =
      factor.isNone() || (!factor.toScalar().isSymbolic() && factor.toScalar().equal(1));
  return is_one ? x : x * factor.toScalar();
}

void require_fidelity(const Entries& x, Fidelity least) {
  if (x.fidelity >= least) return;
  if (x.fidelity == Fidelity::Pattern) {
    unsupported(
        "it reads the entries of a sparse tensor in an order that PyTorch does not define. Call "
        "coalesce() on it first, in the COO layout");
  }
  unsupported(
      "it depends on which zeros a sparse tensor stores, and the operator that made this one does "
      "not define that. Build it with torch.sparse_coo_tensor");
}

// The same operator, on the values in the place of one argument.
Entries on_values(const Call& call, size_t i, const Entries& x) {
  Items stack = call.given;
  stack[i] = x.values;
  call.op.callBoxed(stack);
  return x.with_values(stack.front().toTensor());
}

c10::SymInt past_largest(const at::Tensor& indices) {
  return at::constant_pad_nd(indices, {1, 0}, -1).max().item().toSymInt() + 1;
}

Sizes with_dense_sizes(Sizes sizes, const at::Tensor& values) {
  for (int64_t axis = 1; axis < values.dim(); ++axis) sizes.push_back(values.sym_size(axis));
  return sizes;
}

Result without_entries(const Call& call) {
  const c10::IValue size = named(call, "size");
  if (!is_sparse(call.like) || call.like.dense_dim() > 0) return {};
  const at::TensorOptions options = call.like.options().layout(at::kStrided);
  return Entries{at::zeros({call.like.dim(), 0}, options.dtype(at::kLong)), at::zeros({0}, options),
                 size.isList() ? sizes_in(size) : entries_at(call, 0).sizes, Order::ByRows};
}

// Element j of a diagonal is in column j.
Result of_diagonals(const Call& call) {
  const at::Tensor diagonals = at::atleast_2d(tensor_at(call, 0));
  const Sizes sizes = sizes_in(named(call, "shape"));
  const at::Tensor offsets = tensor_at(call, 1).reshape({-1, 1});
  const at::Tensor columns = at::arange(c10::Scalar(diagonals.sym_size(1)), offsets.options());
  const at::Tensor rows = columns - offsets;
  const at::Tensor is_inside =
      rows.ge(0) & rows.lt(c10::Scalar(sizes[0])) & columns.lt(c10::Scalar(sizes[1]));
  const Entries x{at::stack({rows.index({is_inside}), columns.expand_as(rows).index({is_inside})}),
                  diagonals.index({is_inside}), sizes};
  return call.like.is_sparse() && call.like.is_coalesced() ? coalesced(x) : x;
}

Result coo_tensor(const Call& call) {
  if (named(call, "values").isNone()) return without_entries(call);
  Entries x{named(call, "indices").toTensor(), named(call, "values").toTensor(), {}};
  if (x.values.dim() == 0) x.values = x.values.unsqueeze(0);
  const c10::IValue is_coalesced = named(call, "is_coalesced");
  if (is_coalesced.isBool() && is_coalesced.toBool()) x.order = Order::ByRows;
  if (const c10::IValue size = named(call, "size"); size.isList()) {
    x.sizes = sizes_in(size);
    return x;
  }
  for (int64_t axis = 0; axis < call.like.sparse_dim(); ++axis)
    x.sizes.push_back(past_largest(x.indices.select(0, axis)));
  x.sizes = with_dense_sizes(x.sizes, x.values);
  return x;
}

Result compressed_tensor(const Call& call) {
  if (!has_plain_members(call.like)) return {};
  const bool by_columns = call.like.layout() == at::kSparseCsc;
  const at::Tensor& starts = tensor_at(call, 0);
  const at::Tensor& others = tensor_at(call, 1);
  const at::Tensor& values = tensor_at(call, 2);
  if (const c10::IValue size = named(call, "size"); size.isList())
    return from_compressed(starts, others, values, sizes_in(size), by_columns);
  Sizes sizes{starts.sym_size(0) - 1, past_largest(others)};
  if (by_columns) std::swap(sizes[0], sizes[1]);
  return from_compressed(starts, others, values, with_dense_sizes(sizes, values), by_columns);
}

// Its layout, type and device are those of PyTorch's result.
Result converted(const Call& call) {
  if (is_sparse_at(call, 0)) return entries_at(call, 0);
  if (!is_sparse(call.like)) return tensor_at(call, 0);
  return from_dense(tensor_at(call, 0), call.like.dim() - call.like.dense_dim());
}

Result detached(const Call& call) { return on_values(call, 0, entries_at(call, 0)); }

Rule member(at::Tensor (*get)(const Entries&)) {
  return [get](const Call& call) -> Result {
    if (!has_plain_members(tensor_at(call, 0))) return {};
    const Entries x = entries_at(call, 0);
    require_fidelity(x, Fidelity::Entries);
    return get(x);
  };
}

template <int64_t kAxis>
at::Tensor starts_along(const Entries& x) {
  static const c10::OperatorHandle compress =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::_convert_indices_from_coo_to_csr", "");
  // Its own signature takes only a plain size.
  Items stack{x.indices.select(0, kAxis), x.sizes[kAxis], false};
  compress.callBoxed(stack);
  return stack.front().toTensor();
}

Result permutation(const Call& call) {
  const Entries x = entries_at(call, 0);
  std::vector<int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (call.name() == "permute") {
    axes = axes_in(call.traced[1], x.rank());
  } else if (call.traced.size() == 3) {
    std::swap(axes[axis_in(call.traced[1], x.rank())], axes[axis_in(call.traced[2], x.rank())]);
  } else {
    std::reverse(call.name() == "mT" ? axes.end() - 2 : axes.begin(), axes.end());
  }
  const auto is_sparse_axis = [&](int64_t axis) { return axis < x.sparse_rank(); };
  return std::ranges::is_partitioned(axes, is_sparse_axis) ? Result(permuted(x, axes)) : Result();
}

Result unsqueezed(const Call& call) {
  const Entries x = entries_at(call, 0);
  const int64_t axis = axis_in(named(call, "dim"), x.rank() + 1);
  return axis <= x.sparse_rank() ? Result(with_sparse_axis(x, axis)) : Result();
}

Result joined(const Call& call) {
  const int64_t axis = axis_in(named(call, "dim"), call.like.dim());
  if (!call.like.is_sparse() || axis >= call.like.sparse_dim()) return {};
  std::vector<Entries> parts;
  for (const at::Tensor& part : tensors_in(call.given[0])) {
    const Entries x = call.entries(part);
    parts.push_back(call.name() == "stack" ? with_sparse_axis(x, axis) : x);
  }
  return concatenated(parts, axis);
}

Result selection(const Call& call) {
  if (!is_sparse_at(call, 0)) return {};
  const Entries x = entries_at(call, 0);
  const int64_t axis = axis_in(named(call, "dim"), x.rank());
  if (call.name() == "index_select") return selected(x, axis, tensor_at(call, 2).flatten());
  const bool is_one = call.name() == "select";
  if (is_one && axis >= x.sparse_rank()) return {};
  const at::Tensor steps =
      at::arange(is_one ? c10::Scalar(1) : call.traced[3].toScalar(), x.indices.options());
  const Entries part = selected(x, axis, steps + call.traced[2].toScalar());
  return is_one ? without_sparse_axis(part, axis) : part;
}

Result sum_of_two(const Call& call) {
  if (!is_sparse_at(call, 0) || !is_sparse_at(call, 1)) return {};
  const Entries b = entries_at(call, 1);
  const at::Tensor values = scaled(b.values, named(call, "alpha"));
  return added(entries_at(call, 0),
               b.with_values(call.name().starts_with("sub") ? -values : values));
}

bool is_one_number(const c10::IValue& x) {
  return !x.isTensor() || (!holds_sparse(x) && x.toTensor().dim() == 0);
}

// Whether the dense tensor broadcasts to the sparse one, and not the other way round. A guard.
bool broadcasts_to(const at::Tensor& dense, const Entries& x) {
  if (dense.dim() > x.rank()) return false;
  for (int64_t axis = 0; axis < dense.dim(); ++axis) {
    const c10::SymInt size = dense.sym_size(axis);
    if ((size - 1) * (size - x.sizes[x.rank() - dense.dim() + axis]) != 0) return false;
  }
  return true;
}

Result elementwise_product(const Call& call) {
  const size_t i = is_sparse_at(call, 0) ? 0 : 1;
  const Entries x = entries_at(call, i);
  if (is_one_number(call.given[1 - i])) return on_values(call, i, x);
  const at::Tensor& other = tensor_at(call, 1 - i);
  if (is_sparse(other)) {
    const Entries y = call.entries(other);
    const bool is_alike =
        y.rank() == x.rank() && y.sparse_rank() == x.sparse_rank() && y.sizes == x.sizes;
    return is_alike ? Result(multiplied(x, y)) : Result();
  }
  return broadcasts_to(other, x) ? Result(x.with_values(x.values * sampled(other, x))) : Result();
}

Result quotient(const Call& call) {
  if (!is_sparse_at(call, 0) || !is_one_number(call.given[1])) return {};
  const Entries x = entries_at(call, 0);
  return on_values(call, 0, named(call, "rounding_mode").isNone() ? x : coalesced(x));
}

Result masked(const Call& call) {
  if (is_sparse_at(call, 0)) return {};
  const Entries mask = entries_at(call, 1);
  require_fidelity(mask, Fidelity::Pattern);
  return mask.with_values(sampled(tensor_at(call, 0).view_symint(mask.sizes), mask));
}

Result total(const Call& call) {
  Entries x = entries_at(call, 0);
  x.values = x.values.to(call.like.scalar_type());
  std::vector<int64_t> axes = axes_in(named(call, "dim"), x.rank());
  if (axes.empty() || std::ssize(axes) == x.rank())
    return x.values.sum().view(std::vector<int64_t>(call.like.dim(), 1));
  const bool keeps_axes = call.like.dim() == x.rank();
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) {
    if (axis >= x.sparse_rank()) {
      x.values = x.values.sum(x.values_axis(axis), keeps_axes);
      keeps_axes ? void(x.sizes[axis] = 1) : void(x.sizes.erase(x.sizes.begin() + axis));
      continue;
    }
    x = without_sparse_axis(x, axis);
    if (keeps_axes) x = with_sparse_axis(x, axis);
  }
  return is_sparse(call.like) ? coalesced(x).at_most(Fidelity::Pattern) : x;
}

Result normalized(const Call& call) {
  Entries x = entries_at(call, 0);
  require_fidelity(x, Fidelity::Pattern);
  x.values = x.values.to(call.like.scalar_type());
  return softmax(x, axis_in(named(call, "dim"), x.rank()), call.name() == "_sparse_log_softmax");
}

Result product_of(const Call& call, const at::Tensor& a, const at::Tensor& b) {
  const auto is_matrix = [](const at::Tensor& x) { return x.dim() == 2 && x.dense_dim() == 0; };
  if (is_sparse(a) && is_sparse(b))
    return is_matrix(a) && is_matrix(b) ? product(call.entries(a), call.entries(b)) : Result();
  if (is_sparse(b)) return is_matrix(b) ? product(a, call.entries(b)) : Result();
  if (!is_sparse(a)) return {};
  const bool is_batch = call.name() == "bmm" && a.dense_dim() == 0;
  return is_matrix(a) || is_batch ? product(call.entries(a), b) : Result();
}

Result matrix_product(const Call& call) {
  const c10::IValue reduce = named(call, "reduce");
  if (reduce.isNone()) return product_of(call, tensor_at(call, 0), tensor_at(call, 1));
  const Entries a = entries_at(call, 0);
  require_fidelity(a, Fidelity::Pattern);
  const std::string& how = reduce.toStringRef();
  return product(a, tensor_at(call, 1), how == "max" || how == "min" ? "a" + how : how);
}

// A beta of 0 ignores even a NaN in what it scales.
at::Tensor plus_scaled_self(const Call& call, const at::Tensor& product, const at::Tensor& self) {
  const c10::IValue beta = named(call, "beta");
  const at::Tensor result = scaled(product, named(call, "alpha"));
  return !beta.toScalar().isSymbolic() && beta.toScalar().equal(0) ? result
                                                                   : result + scaled(self, beta);
}

Result added_product(const Call& call) {
  const Result found = product_of(call, tensor_at(call, 1), tensor_at(call, 2));
  const at::Tensor* product = std::get_if<at::Tensor>(&found);
  if (!product || is_sparse_at(call, 0)) return {};
  return plus_scaled_self(call, *product, tensor_at(call, 0));
}

Result sampled_product(const Call& call) {
  const Entries x = entries_at(call, 0);
  if (x.rank() != 2 || call.like.dim() != 2) return {};
  require_fidelity(x, Fidelity::Pattern);
  const auto rows = [&](const at::Tensor& matrix, int64_t axis) {
    return matrix.unflatten_symint(0, {x.sizes[axis]}).index_select(0, x.indices.select(0, axis));
  };
  const at::Tensor left = rows(tensor_at(call, 1), 0);
  const at::Tensor products = (left * rows(tensor_at(call, 2).t(), 1).view_as(left)).sum(1);
  return x.with_values(plus_scaled_self(call, products, x.values));
}

Result linear(const Call& call) {
  const Result found = product_of(call, tensor_at(call, 0), tensor_at(call, 1).t());
  const at::Tensor* product = std::get_if<at::Tensor>(&found);
  if (!product) return {};
  const AtenTensors bias = tensors_in(call.given[2]);
  return bias.empty() ? *product : *product + bias.front();
}

// PyTorch gives a sparse result only for a function that keeps 0 at 0.
Result elementwise(const Call& call) {
  const bool is_unary = is_sparse_at(call, 0) && tensors_in(call.given).size() == 1;
  if (!is_unary || !is_sparse(call.like) || !call.op.hasTag(at::Tag::pointwise)) return {};
  const Entries x = entries_at(call, 0);
  return on_values(call, 0, call.like.is_sparse() ? coalesced(x) : x);
}

using Rules = std::unordered_map<std::string, Rule>;

Rules by_name(std::initializer_list<std::pair<std::vector<std::string>, Rule>> rows) {
  Rules rules;
  for (const auto& [names, rule] : rows) {
    for (const std::string& name : names) rules["aten::" + name] = rule;
  }
  return rules;
}

const Rules& constructors() {
  static const Rules rules = by_name({
      {{"sparse_coo_tensor", "_sparse_coo_tensor_unsafe",
        "_sparse_coo_tensor_with_dims_and_tensors"},
       coo_tensor},
      {{"sparse_compressed_tensor", "sparse_csr_tensor", "sparse_csc_tensor",
        "_sparse_compressed_tensor_unsafe", "_sparse_csr_tensor_unsafe",
        "_sparse_csc_tensor_unsafe"},
       compressed_tensor},
      {{"_spdiags"}, of_diagonals},
      {{"to_sparse", "to_sparse_csr", "to_sparse_csc", "to_sparse_bsr", "to_sparse_bsc",
        "_to_sparse", "_to_sparse_csr", "_to_sparse_csc", "_to_sparse_bsr", "_to_sparse_bsc"},
       converted},
  });
  return rules;
}

const Rules& operators() {
  static const Rules rules = by_name({
      {{"to", "_to_copy", "type_as", "to_dense", "_to_dense", "clone", "alias"}, converted},
      {{"zeros", "empty", "zeros_like"}, without_entries},
      {{"detach", "neg", "negative"}, detached},
      {{"coalesce", "_coalesce"}, [](const Call& call) { return coalesced(entries_at(call, 0)); }},
      {{"indices", "_indices"}, member([](const Entries& x) { return x.indices.alias(); })},
      {{"values"}, member([](const Entries& x) { return x.values.alias(); })},
      {{"_values"}, member([](const Entries& x) { return x.values.detach(); })},
      {{"row_indices"}, member([](const Entries& x) { return x.indices.select(0, 0); })},
      {{"col_indices"}, member([](const Entries& x) { return x.indices.select(0, 1); })},
      {{"crow_indices"}, member(starts_along<0>)},
      {{"ccol_indices"}, member(starts_along<1>)},
      {{"t", "numpy_T", "mT", "transpose", "swapaxes", "swapdims", "permute"}, permutation},
      {{"unsqueeze"}, unsqueezed},
      {{"cat", "concat", "concatenate", "stack"}, joined},
      {{"index_select", "select", "narrow_copy"}, selection},
      {{"add", "sub", "subtract"}, sum_of_two},
      {{"mul", "multiply"}, elementwise_product},
      {{"div", "divide", "true_divide"}, quotient},
      {{"sparse_mask"}, masked},
      {{"sum", "_sparse_sum", "_sparse_csr_sum"}, total},
      {{"_sparse_softmax", "_sparse_log_softmax"}, normalized},
      {{"mm", "matmul", "linalg_matmul", "mv", "bmm", "_sparse_mm", "_sparse_sparse_matmul", "smm",
        "hspmm"},
       matrix_product},
      {{"addmm", "addmv", "_sparse_addmm"}, added_product},
      {{"sparse_sampled_addmm"}, sampled_product},
      {{"linear"}, linear},
  });
  return rules;
}

Result by_rule(const Call& call) {
  for (const Rules* rules : {&constructors(), &operators()}) {
    const auto found = rules->find(call.op.schema().name());
    if (found != rules->end()) return found->second(call);
  }
  return elementwise(call);
}

Entries in_layout_of(Entries x, const at::Tensor& like) {
  x.values = x.values.to(like.device(), like.scalar_type());
  x.indices = x.indices.to(like.device());
  if (!has_plain_members(like)) return x.at_most(Fidelity::Elements);
  if (like.layout() == at::kSparseCsr) return coalesced(x);
  const bool must_sort = like.layout() == at::kSparseCsc && x.order != Order::ByColumns;
  return must_sort ? transposed(coalesced(transposed(x))) : x;
}

}  // namespace

bool is_constructor(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  if (schema.name() == "aten::zeros" || schema.name() == "aten::empty") {
    const std::optional<int> i = schema.argumentIndexWithName("layout");
    return i && arguments[*i].isInt() && arguments[*i].toLayout() == at::kSparse;
  }
  return constructors().contains(schema.name());
}

std::variant<at::Tensor, Entries> compute(const Call& call) {
  Result result = by_rule(call);
  if (result.index() == 0) result = call_on_dense(call).front().toTensor();
  const at::Tensor& like = call.like;
  if (const Entries* x = std::get_if<Entries>(&result)) {
    if (is_sparse(like)) return in_layout_of(*x, like);
    result = to_dense(*x);
  }
  const at::Tensor dense = std::get<at::Tensor>(result).to(like.device(), like.scalar_type());
  if (!is_sparse(like)) return dense;
  return in_layout_of(from_dense(dense, like.dim() - like.dense_dim()), like)
      .at_most(Fidelity::Elements);
}

Entries compute_in_place(const Call& call) {
  const std::string name = call.name();
  Entries x = entries_at(call, 0);
  if (name == "_coalesced_") {
    x.order = call.given[1].toBool() ? Order::ByRows : Order::Unsorted;
    return x;
  }
  const bool scales = (name == "mul_" || name == "div_") && is_one_number(call.given[1]) &&
                      named(call, "rounding_mode").isNone();
  if (scales || name == "neg_" || name == "detach_") return on_values(call, 0, x);
  const bool adds = (name == "add_" || name == "sub_") && tensor_at(call, 0).is_sparse();
  const Result sum = adds ? sum_of_two(call) : Result();
  if (sum.index() == 0)
    unsupported("it writes to a sparse tensor. Use its form that gives a new one");
  return in_layout_of(std::get<Entries>(sum), tensor_at(call, 0));
}

Items call_on_dense(const Call& call) {
  const std::string name = call.name();
  if (name.find("sparse") != std::string::npos || name.ends_with("indices") || name == "values")
    unsupported("symport does not have it for sparse tensors of this layout and shape");
  const auto as_dense = [&](const c10::IValue& x) {
    return holds_sparse(x) ? to_dense(call.entries(x.toTensor())) : x;
  };
  Items stack;
  for (const c10::IValue& argument : call.given) {
    Items items = argument.isTensorList() ? items_of(argument) : Items();
    std::ranges::transform(items, items.begin(), as_dense);
    stack.push_back(items.empty() ? as_dense(argument) : with_items(argument, items));
  }
  call.op.callBoxed(stack);
  return stack;
}

}  // namespace symport::sparse
