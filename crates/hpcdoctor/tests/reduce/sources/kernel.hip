// The AMDGPU back ends of Clang 15 and 19 cannot select a double-precision pow.
#include <hip/hip_runtime.h>

__global__ void damp(double *x, int n) {
  x[0] = __builtin_powi(1.5, n);
}

void step(double *x) { hipLaunchKernelGGL(damp, 1, 64, 0, 0, x, 2); }
