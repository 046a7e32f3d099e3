// The recorder's side of a call of scripted code.
#include "exporter/capture/recorder.h"
#include "exporter/jit/script_call.h"

namespace symport {

c10::IValue Recorder::record_script(torch::jit::Function& function, const Stack& arguments) {
  catch_up();
  std::optional<Quiet> quiet(std::in_place);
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
      .keeps_whole = steering_.keeps_whole,
      .record =
          [&](const std::function<void()>& code) {
            accept_writes();
            quiet.reset();
            code();
            catch_up();
            quiet.emplace();
          },
      .share =
          [&](Origin origin) {
            auto shared = std::make_shared<const Origin>(std::move(origin));
            if (!functions_.empty()) trace_.enclosing[shared.get()] = functions_.back();
            return shared;
          }};
  c10::IValue result =
      call_script(function, arguments, host, {*site_.location, modules_.back(), {}});
  accept_writes();
  return result;
}

}  // namespace symport
