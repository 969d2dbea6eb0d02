// Written by Luminal for Metal 3.2 or later, on a GPU with SIMD groups of 32 threads.
// Its manifest says how to launch these kernels. Integers are unsigned so that they wrap.
#include <metal_stdlib>
using namespace metal;

// The kernels rely on infinities and NaN, and on products that are rounded unless they say fma.
#pragma METAL fp math_mode(safe)
#pragma METAL fp contract(off)

// row-sums.mlir:2:11
[[max_total_threads_per_threadgroup(32)]]
kernel void main_0(
    const device float *in0 [[buffer(0)]],
    device float *out0 [[buffer(1)]],
    constant ulong *sizes [[buffer(2)]],
    uint group [[threadgroup_position_in_grid]],
    uint simd_group [[simdgroup_index_in_threadgroup]],
    uint lane [[thread_index_in_simdgroup]]) {
  uint v0 = simd_group * 32u + lane;
  uint v1 = v0 & 15u;
  const device float *p0 = in0 + long(ulong(int(v1 * 5u)) + ulong(int(group)) * 80ul);
  bool v2 = int(uint(sizes[0]) + v1 * uint(-1) + group * uint(-16)) >= 1;
  float v3 = v2 ? *p0 : 0.0f;
  float v4 = v2 ? *(p0 + 1) : 0.0f;
  float v5 = v2 ? *(p0 + 2) : 0.0f;
  float v6 = v2 ? *(p0 + 3) : 0.0f;
  float v7 = v2 ? *(p0 + 4) : 0.0f;
  float v8 = 0.0f + v3 + v4 + v5 + v6 + v7;
  device float *p1 = out0 + int(v1 + group * 16u);
  if (((v0 & 16u) == 0u) && v2) {
    *p1 = v8;
  }
}
