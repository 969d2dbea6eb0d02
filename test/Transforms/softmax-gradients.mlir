// RUN: luminal-opt %s --luminal-reuse-contractions | FileCheck %s --check-prefix=REUSE
// RUN: luminal-opt %s --luminal-reuse-contractions --luminal-recompute-scores \
// RUN:   | FileCheck %s --check-prefix=AGAIN
// RUN: sed s/f32/bf16/g %s | luminal-opt --luminal-widen-scores | FileCheck %s --check-prefix=WIDE

// The rows' sums are over the 16 columns of the result, and no longer over the 512 keys.
// REUSE:     luminal.sum_reduce {{.*}} : tensor<256x16xf32> -> tensor<256xf32>

// AGAIN:     luminal.max_reduce
// AGAIN-NOT: luminal.max_reduce
// AGAIN:     luminal.add {{.*}} {luminal.less_maximum}

// WIDE:      luminal.sum_reduce {{.*}} -> tensor<256x512xf32>
!queries = tensor<256x16xf32>
!keys = tensor<512x16xf32>
!square = tensor<256x512xf32>
!terms = tensor<256x512x16xf32>
func.func @gradient(%q: !queries, %k: !keys, %v: !keys, %g: !queries) -> (!queries, !queries) {
  %qs = luminal.expand %q axes [0, 2] : !queries -> !terms
  %ks = luminal.expand %k axes [1, 2] : !keys -> !terms
  %vs = luminal.expand %v axes [1, 2] : !keys -> !terms
  %gs = luminal.expand %g axes [0, 2] : !queries -> !terms
  %minus = arith.constant dense<-1.0> : !square

  %qk = luminal.mul %qs, %ks : !terms
  %s = luminal.sum_reduce %qk axes [2] : !terms -> !square
  %m = luminal.max_reduce %s axes [1] : !square -> tensor<256xf32>
  %ms = luminal.expand %m axes [0] : tensor<256xf32> -> !square
  %negated = luminal.mul %ms, %minus : !square
  %difference = luminal.add %s, %negated : !square
  %e = luminal.exp2 %difference : !square
  %l = luminal.sum_reduce %e axes [1] : !square -> tensor<256xf32>
  %r = luminal.recip %l : tensor<256xf32>
  %rs = luminal.expand %r axes [0] : tensor<256xf32> -> !square
  %p = luminal.mul %e, %rs : !square
  %ps = luminal.expand %p axes [0, 1] : !square -> !terms
  %pv = luminal.mul %ps, %vs : !terms
  %o = luminal.sum_reduce %pv axes [1] : !terms -> !queries

  %gv = luminal.mul %gs, %vs : !terms
  %dp = luminal.sum_reduce %gv axes [2] : !terms -> !square
  %pdp = luminal.mul %p, %dp : !square
  %delta = luminal.sum_reduce %pdp axes [1] : !square -> tensor<256xf32>
  %deltas = luminal.expand %delta axes [0] : tensor<256xf32> -> !square
  %less = luminal.mul %deltas, %minus : !square
  %centred = luminal.add %dp, %less : !square
  %ds = luminal.mul %p, %centred : !square
  %dss = luminal.expand %ds axes [0, 1] : !square -> !terms
  %dsk = luminal.mul %dss, %ks : !terms
  %dq = luminal.sum_reduce %dsk axes [1] : !terms -> !queries
  return %o, %dq : !queries, !queries
}
