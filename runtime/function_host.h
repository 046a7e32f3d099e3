// How Function nodes reach Python. symport._runtime.host is the other side, through ctypes.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

// Dense elements in host memory, valid during the call that passes them.
struct SymportTensor {
  int64_t dtype;  // as numbered in ONNX
  size_t rank;
  const int64_t* sizes;
  const void* data;
};

// Takes a callback's answer. Both functions copy what they are given.
struct SymportReply {
  void* self;
  void (*add_output)(void* self, const SymportTensor* tensor);
  void (*set_error)(void* self, const char* message);
};

// It must outlive the sessions that are created under it. `run` may be called from any thread.
struct SymportFunctionHost {
  // Finds a node's function, and returns a number by which to run it.
  size_t (*prepare)(const char* function, const char* arguments, const int64_t* written,
                    size_t written_count, const SymportReply* reply);
  void (*run)(size_t prepared, const SymportTensor* inputs, size_t input_count,
              const SymportReply* reply);
};

// Sessions that this thread creates from now on keep `host` for their Function nodes. Returns the
// host that was set before, or null.
const SymportFunctionHost* SymportSetFunctionHost(const SymportFunctionHost* host);
}
