// With pointwise work between two matmuls, two warpgroups play ping-pong at the tensor cores.
// RUN: luminal-opt %s --luminal-search="chip=sm_90a sm-count=2" --luminal-tile --luminal-tensor-cores --luminal-lay-out --luminal-pipeline | luminal-opt | FileCheck %s

// CHECK: luminal_tile.roles {{.*}} producer
// CHECK: luminal_tile.reserve %[[QUERIES:[0-9]+]]
// CHECK: scf.for
// CHECK: luminal_tile.reserve %[[KEYS:[0-9]+]]
// CHECK: luminal_tile.reserve %[[VALUES:[0-9]+]]
// CHECK: consumers
// CHECK: luminal_tile.acquire %[[QUERIES]]
// CHECK: luminal_tile.ping_pong_wait
// CHECK: scf.for
// CHECK: luminal_tile.acquire %[[KEYS]]
// CHECK: %[[SCORES:.*]] = luminal_tile.mma
// CHECK: luminal_tile.ping_pong_arrive
// One wait finishes these scores and the previous iteration's second matmul.
// CHECK-NEXT: luminal_tile.await pending 0(%[[SCORES]], %arg
// CHECK-DAG: luminal_tile.release %[[VALUES]] if(
// CHECK-DAG: luminal_tile.release %[[KEYS]] :
// CHECK: luminal.exp2
// CHECK: luminal_tile.acquire %[[VALUES]]
// CHECK: luminal_tile.mma #matmul{{[0-9]*}} ping_pong
// CHECK-NOT: luminal_tile.await
// CHECK: scf.yield
// CHECK: luminal_tile.ping_pong_arrive
// CHECK-NEXT: luminal_tile.await pending 0
// CHECK: luminal_tile.release %[[QUERIES]]

!operand = tensor<1024x128xbf16>
!scores = tensor<1024x1024xf32>
!row = tensor<1024xf32>
!all = tensor<1024x1024x128xbf16>
!wide = tensor<1024x1024x128xf32>

func.func @main(%q: !operand, %k: !operand, %v: !operand) -> !operand {
  %q3 = luminal.expand %q axes [0, 2] : !operand -> !all
  %k3 = luminal.expand %k axes [1, 2] : !operand -> !all
  %wide_q = luminal.cast %q3 : !all -> !wide
  %wide_k = luminal.cast %k3 : !all -> !wide
  %qk = luminal.mul %wide_q, %wide_k : !wide
  %s = luminal.sum_reduce %qk axes [2] : !wide -> !scores
  %top = luminal.max_reduce %s axes [1] : !scores -> !row
  %minus = arith.constant dense<-1.0> : !row
  %offset = luminal.mul %top, %minus : !row
  %offsets = luminal.expand %offset axes [0] : !row -> !scores
  %shifted = luminal.add %s, %offsets : !scores
  %e = luminal.exp2 %shifted : !scores
  %total = luminal.sum_reduce %e axes [1] : !scores -> !row
  %inverse = luminal.recip %total : !row
  %inverses = luminal.expand %inverse axes [0] : !row -> !scores
  %p = luminal.mul %e, %inverses : !scores
  %narrow = luminal.cast %p : !scores -> tensor<1024x1024xbf16>
  %p3 = luminal.expand %narrow axes [0, 1] : tensor<1024x1024xbf16> -> !all
  %v3 = luminal.expand %v axes [1, 2] : !operand -> !all
  %pv = luminal.mul %p3, %v3 : !all
  %y = luminal.sum_reduce %pv axes [1] : !all -> !operand
  return %y : !operand
}
