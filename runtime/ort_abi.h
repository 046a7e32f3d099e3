// The part of ONNX Runtime's C interface that an operator library needs. The runtime's wheels have
// no headers. Its table of functions only ever grows at the end, so a function's place is fixed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace symport::ort {

// That of ONNX Runtime 1.17, the first in which an operator can name its versions.
inline constexpr uint32_t kVersion = 17;
inline constexpr int kFailure = 1;   // as an error code
inline constexpr int kAnyType = 0;   // as an element type
inline constexpr int kVariadic = 2;  // as the kind of an input or an output

struct Allocator;
struct Context;
struct Domain;
struct KernelInfo;
struct SessionOptions;
struct Status;  // null means success
struct TensorInfo;
struct Value;

using Table = void (*const*)();

struct Entrance {
  Table (*table)(uint32_t version);  // null if the runtime is older
  const char* (*release)();
};

// As OrtCustomOp. Each function's first argument is the operator, or else its kernel.
struct Operator {
  using Self = const Operator*;

  uint32_t version;
  void* create_without_status;
  const char* (*name)(Self);
  const char* (*provider)(Self);
  int (*input_type)(Self, size_t);
  size_t (*input_count)(Self);
  int (*output_type)(Self, size_t);
  size_t (*output_count)(Self);
  void* compute_without_status;
  void (*destroy)(void* kernel);
  int (*input_kind)(Self, size_t);
  int (*output_kind)(Self, size_t);
  int (*input_memory)(Self, size_t);
  int (*fewest_inputs)(Self);
  int (*has_one_input_type)(Self);
  int (*fewest_outputs)(Self);
  int (*has_one_output_type)(Self);
  Status* (*create)(Self, Table, const KernelInfo*, void** kernel);
  Status* (*compute)(void* kernel, Context*);
  void* infer_shapes;
  int (*first_version)(Self);
  int (*last_version)(Self);
};

// A function of OrtApi, by its place there.
template <typename Signature>
struct Function {
  size_t place;

  Signature* in(Table table) const { return reinterpret_cast<Signature*>(table[place]); }
};

template <typename... Arguments>
using Fallible = Function<Status*(Arguments...)>;

// The names are ONNX Runtime's.
inline constexpr Function<Status*(int, const char*)> kCreateStatus{0};
inline constexpr Function<const char*(const Status*)> kGetErrorMessage{2};
inline constexpr Fallible<const char*, Domain**> kCreateCustomOpDomain{26};
inline constexpr Fallible<Domain*, const Operator*> kCustomOpDomainAdd{27};
inline constexpr Fallible<SessionOptions*, Domain*> kAddCustomOpDomain{28};
inline constexpr Fallible<const Value*, void**> kGetTensorMutableData{51};
inline constexpr Fallible<const TensorInfo*, int*> kGetTensorElementType{60};
inline constexpr Fallible<const TensorInfo*, size_t*> kGetDimensionsCount{61};
inline constexpr Fallible<const TensorInfo*, int64_t*, size_t> kGetDimensions{62};
inline constexpr Fallible<const Value*, TensorInfo**> kGetTensorTypeAndShape{65};
inline constexpr Fallible<Allocator**> kGetAllocatorWithDefaultOptions{78};
inline constexpr Fallible<const KernelInfo*, const char*, float*> kGetAttributeFloat{85};
inline constexpr Fallible<const KernelInfo*, const char*, int64_t*> kGetAttributeInt64{86};
inline constexpr Fallible<const KernelInfo*, const char*, char*, size_t*> kGetAttributeString{87};
inline constexpr Fallible<const Context*, size_t*> kGetInputCount{88};
inline constexpr Fallible<const Context*, size_t*> kGetOutputCount{89};
inline constexpr Fallible<const Context*, size_t, const Value**> kGetInput{90};
inline constexpr Fallible<Context*, size_t, const int64_t*, size_t, Value**> kGetOutput{91};
inline constexpr Function<void(Status*)> kReleaseStatus{93};
inline constexpr Function<void(Value*)> kReleaseValue{96};
inline constexpr Function<void(TensorInfo*)> kReleaseTensorTypeAndShapeInfo{99};
inline constexpr Fallible<SessionOptions*, const char*, const char*> kAddSessionConfigEntry{130};
inline constexpr Fallible<const KernelInfo*, const char*, float*, size_t*> kGetAttributeArrayFloat{
    162};
inline constexpr Fallible<const KernelInfo*, const char*, int64_t*, size_t*>
    kGetAttributeArrayInt64{163};
inline constexpr Fallible<const KernelInfo*, const char*, Allocator*, Value**> kGetAttributeTensor{
    236};
inline constexpr Fallible<const SessionOptions*, const char*, int*> kHasSessionConfigEntry{237};

}  // namespace symport::ort
