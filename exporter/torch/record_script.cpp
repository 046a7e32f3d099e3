// The recorder's side of a call of scripted code.
#include "exporter/torch/recorder.h"
#include "exporter/torch/script/script_call.h"

namespace symport {

c10::IValue Recorder::record_script(torch::jit::Function& function, const Stack& arguments) {
  dry_run_.need_numbers();
  locate();
  std::optional<Paused> paused(std::in_place);
  Stack traced;
  for (const c10::IValue& argument : arguments) traced.push_back(with_traced_numbers(argument));
  check_memory(tensors_in(arguments));
  AtenTensors written;
  const auto accept_writes = [&] {
    for (const at::Tensor& tensor : written) {
      if (watch_.is_watched(tensor)) watch_.accept(tensor);
    }
  };
  const ScriptHost host{
      .graph = graph_,
      .value_of = [&](const at::Tensor& tensor) { return tensors_.value_of(tensor); },
      .bind = [&](const at::Tensor& tensor, Value value) { bind_result(tensor, value); },
      .before_write =
          [&](const at::Tensor& tensor) {
            tensors_.before_write(tensor);
            written.push_back(tensor);
          },
      .with_traced_numbers = [&](const c10::IValue& value) { return with_traced_numbers(value); },
      .number = [&](Value value,
                    const c10::Scalar& hint) { return number_for_program(value, hint); },
      .keeps_whole = steering_.keeps_whole,
      .record =
          [&](const std::function<void()>& code) {
            accept_writes();
            paused.reset();
            code();
            locate();
            paused.emplace();
          },
      .share =
          [&](Origin origin) {
            auto shared = std::make_shared<const Origin>(std::move(origin));
            trace_.sites[shared.get()] = site_;
            if (!functions_.empty()) trace_.enclosing[shared.get()] = functions_.back();
            return shared;
          }};
  c10::IValue result = call_script(function, traced, host, {*site_.location, modules_.back(), {}});
  accept_writes();
  return result;
}

}  // namespace symport
