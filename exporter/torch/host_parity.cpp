#include "exporter/torch/host_parity.h"

#include <ATen/Context.h>
#include <c10/core/AutogradState.h>

#include <utility>

#include "exporter/torch/bounds_check.h"
#include "exporter/torch/sparse/index_check.h"

namespace symport {
namespace {

// PyTorch's switches inherit from one another until they are set. Its getters give what is
// inherited, and no setter makes a switch inherit again, so the members themselves are saved. An
// explicit instantiation may name a private one.
template <typename T>
T at::Context::* member = nullptr;

using Precisions =
    std::unordered_map<std::pair<at::Float32Backend, at::Float32Op>, at::Float32Precision,
                       c10::hash<std::pair<at::Float32Backend, at::Float32Op>>>;

template <typename T, T at::Context::* kMember>
struct Reveal {
  static const bool is_done;
};
template <typename T, T at::Context::* kMember>
const bool Reveal<T, kMember>::is_done = (member<T> = kMember) != nullptr;

template struct Reveal<Precisions, &at::Context::fp32_precision>;
template struct Reveal<bool, &at::Context::allow_tf32_cudnn>;
template struct Reveal<at::Float32MatmulPrecision, &at::Context::float32_matmul_precision>;

}  // namespace

HostParity::HostParity() {
  undo_.emplace_back([was_on = set_bounds_checking(true)] { set_bounds_checking(was_on); });
  undo_.emplace_back([callback = sparse::check_indices()] { at::removeCallback(callback); });
  c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  undo_.emplace_back([was_on = autograd.get_multithreading_enabled()] {
    c10::AutogradState::get_tls_state().set_multithreading_enabled(was_on);
  });
  autograd.set_multithreading_enabled(false);
  use_full_precision();
}

void HostParity::end() {
  for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
}

// By default cuDNN rounds float32 to ten bits, which is beyond verification's tolerance.
void HostParity::use_full_precision() {
  at::Context& context = at::globalContext();
  const auto set = [this]<typename T>(T& place, T value) {
    undo_.emplace_back([&place, old = std::exchange(place, value)] { place = old; });
  };
  for (auto& [key, precision] : context.*member<Precisions>)
    set(precision, at::Float32Precision::IEEE);
  // The older switches follow, since a model may read them, as `cudnn.flags` does.
  set(context.*member<bool>, false);
  set(context.*member<at::Float32MatmulPrecision>, at::Float32MatmulPrecision::HIGHEST);
}

}  // namespace symport
