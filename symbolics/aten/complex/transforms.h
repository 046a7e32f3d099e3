// Discrete Fourier transforms along one axis. A signal is a real tensor whose last axis holds each
// element's parts: 1 for a real signal, 2 for a complex one. An axis does not count that last one.
#pragma once

#include "ir/layout.h"
#include "symbolics/call.h"

namespace symport::complex_ops {

enum class Direction : uint8_t { Forward, Inverse };

// The type to transform in. Unless the length is a power of two, ONNX Runtime's float32 transform
// of unit noise is off by 0.02 at 1000 samples, and by more than 1 at 16000.
DType transform_type(DType dtype, const Dim& length);

// An argument as a floating signal.
Value signal_of(Builder& g, const Call& call, std::string_view name);

// As in ONNX, an inverse transform divides by the length and a forward one does not.
Value transform(Builder& g, Value signal, int64_t axis, Direction direction);
// The first length / 2 + 1 terms of the forward transform of a real signal.
Value transform_real(Builder& g, Value signal, int64_t axis);
// The real signal of this length that is the transform of a Hermitian one, from its first half.
Value transform_hermitian(Builder& g, Value half, int64_t axis, const Dim& length,
                          Direction direction);

// x * count^power.
Value scale_by(Builder& g, Value x, const Dim& count, double power);

}  // namespace symport::complex_ops
