// RUN: luminal-opt %s --split-input-file --luminal-search | FileCheck %s
// RUN: luminal-opt %s --split-input-file --luminal-to-gpu=keep-plan | FileCheck %s --check-prefix=PLAN

// The kernels store the outcome, and one thread asserts it after them.
// CHECK-LABEL: func.func @tokens
// CHECK: %[[OUTCOME:.*]]:2 = luminal_tile.kernel
// CHECK-NOT: luminal.check
// CHECK: luminal_plan.check %[[OUTCOME]]#1, "no token", %[[OUTCOME]]#0 : tensor<i1>, tensor<i64>
// CHECK-NEXT: return
// PLAN: gpu.func @tokens_checks(
// PLAN: llvm.call @__assertfail(
// PLAN: luminal_plan.launch @kernels::@tokens_checks blocks(%{{.*}}) threads(1)
func.func @tokens(%ids: tensor<64xi32>) {
  %size = arith.constant dense<100> : tensor<64xi32>
  %known = luminal.less_than %ids, %size : tensor<64xi32>
  luminal.check %known, "no token", %ids : tensor<64xi1>, tensor<64xi32>
  luminal.check %known, "again" : tensor<64xi1>
  return
}

// -----

// The last position is 63 * 2, so only the second check can fail.
// CHECK-LABEL: func.func @positions
// CHECK-NOT: "below 127"
// CHECK: luminal_plan.check %{{.*}}, "below 126"
func.func @positions() {
  %i = luminal.iota axis 0 : tensor<64xi32>
  %even = luminal.add %i, %i : tensor<64xi32>
  %c127 = arith.constant dense<127> : tensor<64xi32>
  %c126 = arith.constant dense<126> : tensor<64xi32>
  %a = luminal.less_than %even, %c127 : tensor<64xi32>
  %b = luminal.less_than %even, %c126 : tensor<64xi32>
  luminal.check %a, "below 127" : tensor<64xi1>
  luminal.check %b, "below 126" : tensor<64xi1>
  return
}

// -----

// In i8 that sum wraps for large positions, so it may be negative.
// CHECK-LABEL: func.func @wraps
// CHECK: luminal_plan.check %{{.*}}, "negative"
func.func @wraps() {
  %i = luminal.iota axis 0 : tensor<65xi8>
  %even = luminal.add %i, %i : tensor<65xi8>
  %minus = arith.constant dense<-1> : tensor<65xi8>
  %ok = luminal.less_than %minus, %even : tensor<65xi8>
  luminal.check %ok, "negative" : tensor<65xi1>
  return
}

// -----

// A mask that repeats along an axis is read at one position of it.
// CHECK-LABEL: func.func @repeats
// CHECK-NOT: 4096
// CHECK: luminal_plan.check
func.func @repeats(%ok: tensor<8xi1>) {
  %wide = luminal.expand %ok axes [0] : tensor<8xi1> -> tensor<8x4096xi1>
  luminal.check %wide, "no" : tensor<8x4096xi1>
  return
}
