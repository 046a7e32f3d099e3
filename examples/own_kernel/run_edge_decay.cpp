// The kernel as ONNX Runtime calls it. `symport kernels` wrote all of this but the body.
#include "decay.h"
#include "kernels.h"

void run_edge_decay(const Input<float>& in_x, float attr_rate, Output<float>& out_0,
                    Output<float>& out_1) {
  decay(in_x.data, in_x.sizes[0], in_x.sizes[1], attr_rate, out_0.data, out_1.data);
}
