#include "exporter/torch/host_parity.h"

#include <ATen/Context.h>
#include <c10/core/AutogradState.h>

#include <array>

#include "exporter/torch/bounds_check.h"

namespace symport {
namespace {

using Backend = at::Float32Backend;
using Op = at::Float32Op;

constexpr std::array kRounding{
    std::pair(Backend::CUDA, Op::MATMUL), std::pair(Backend::CUDA, Op::CONV),
    std::pair(Backend::CUDA, Op::RNN), std::pair(Backend::MKLDNN, Op::MATMUL)};

// PyTorch refuses to read an older switch while the newer ones disagree with it.
void if_readable(const std::function<void()>& change) {
  try {
    change();
  } catch (const c10::Error&) {
    return;
  }
}

}  // namespace

HostParity::HostParity() {
  undo_.emplace_back([was_on = set_bounds_checking(true)] { set_bounds_checking(was_on); });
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
  for (const auto& each : kRounding) {
    undo_.emplace_back([each, &context, old = context.float32Precision(each.first, each.second)] {
      context.setFloat32Precision(each.first, each.second, old);
    });
  }
  // The older switches follow, since a model may read them, as `cudnn.flags` does.
  if_readable([&] {
    undo_.emplace_back(
        [&context, old = context.allowTF32CuDNN()] { context.setAllowTF32CuDNN(old); });
    context.setAllowTF32CuDNN(false);
  });
  if_readable([&] {
    constexpr std::array kNames{"highest", "high", "medium"};
    const char* old = kNames.at(static_cast<size_t>(context.float32MatmulPrecision()));
    undo_.emplace_back([&context, old] { context.setFloat32MatmulPrecision(old); });
    context.setFloat32MatmulPrecision(kNames.front());
  });
  for (const auto& [backend, op] : kRounding)
    context.setFloat32Precision(backend, op, at::Float32Precision::IEEE);
}

}  // namespace symport
