// --luminal-lay-out spreads every tile over threads. `threads [...]` lists, from the lowest bit of a
// thread's number, the bit of the position that it moves.
// RUN: luminal-opt %s --luminal-lay-out --mlir-print-local-scope --split-input-file | FileCheck %s

// A load that coalesces goes straight to the registers of the schedule's layout. Each thread sums
// what it holds, and only after the loop do the five lane bits and two warp bits (127) combine.
// CHECK-LABEL: func.func @sum(
// CHECK: luminal_tile.kernel laid_out
// CHECK: %[[SCRATCH:.*]] = luminal_tile.shared : memref<4xf32,
// CHECK-NOT: luminal_tile.shared :
// CHECK: %[[PARTIAL:.*]] = scf.for
// CHECK-NEXT: %[[X:.*]] = luminal_tile.load {{.*}} threads [d0:2, d0:3, d0:4, d0:5, d0:6, d0:7, d0:8]>>
// CHECK-NEXT: %[[NEXT:.*]] = luminal_tile.reduce sum %[[X]]
// CHECK-NEXT: scf.yield %[[NEXT]]
// CHECK: %[[WHOLE:.*]] = luminal_tile.combine sum %[[PARTIAL]] threads 127 through %[[SCRATCH]]
// CHECK: luminal_tile.store %[[WHOLE]],
!row = tensor<512xf32, #luminal_tile.axes<[d0]>>
!scalar = tensor<f32, #luminal_tile.axes<[]>>
func.func @sum(%x: tensor<2048xf32>, %y: tensor<f32>) -> tensor<f32> {
  %result = luminal_tile.kernel tiled ins(%x : tensor<2048xf32>) outs(%y : tensor<f32>)
      extents affine_map<() -> (2048)>
      schedule #luminal_tile.schedule<[loop 512 threads [d0:2, d0:3, d0:4, d0:5, d0:6, d0:7, d0:8]]
                                      warps 4 stages 1> {
  ^bb0(%in: tensor<2048xf32>, %out: tensor<f32>):
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %trips = arith.constant 4 : i32
    %nothing = arith.constant dense<0.0> : !scalar
    %sum = scf.for %step = %zero to %trips step %one iter_args(%total = %nothing) -> !scalar : i32 {
      %values = luminal_tile.load %in at affine_map<(d0) -> (d0)> tiles(%step)
          : tensor<2048xf32> -> !row
      %next = luminal_tile.reduce sum %values into %total : !row -> !scalar
      scf.yield %next : !scalar
    }
    luminal_tile.store %sum, %out at affine_map<(d0) -> (0)> : !scalar, tensor<f32>
  }
  return %result : tensor<f32>
}

// -----

// The store wants lanes along d1, but the load is contiguous along d0. Its plan has it copied in
// with lanes along d0. It is read back through a swizzle that keeps the lanes in different banks.
// CHECK-LABEL: func.func @transpose(
// CHECK: %[[BUFFER:.*]] = luminal_tile.shared : memref<1x32x32xf32, #luminal_tile.shared<[d0, d1] inner d0 swizzle [
// CHECK: %[[X:.*]] = luminal_tile.load {{.*}} threads [d0:2, d0:3, d0:4, d1:0, d1:1, d1:2]>>
// CHECK-NEXT: luminal_tile.write async %[[X]], %[[BUFFER]]
// CHECK-NEXT: %[[TURNED:.*]] = luminal_tile.read %[[BUFFER]] {{.*}} threads [d1:0, d1:1, d1:2, d1:3, d1:4, d0:2]>>
// CHECK-NEXT: luminal_tile.store %[[TURNED]],
!buffer = tensor<32x32xf32>
!tile = tensor<32x32xf32, #luminal_tile.axes<[d0, d1]>>
func.func @transpose(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel tiled ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (32, 32)>
      schedule #luminal_tile.schedule<[grid 32 threads [_, _, _, _, _, d0:2],
                                       grid 32 threads [d1:0, d1:1, d1:2, d1:3, d1:4]]
                                      warps 2 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %zero = arith.constant 0 : i32
    %values = luminal_tile.load %in at affine_map<(d0, d1) -> (d1 * 32 + d0)> tiles(%zero, %zero)
        {staging = #luminal_tile.staging<by = async, inner = 0, copy = <[d0, d1] threads [d0:2, d0:3, d0:4, d1:0, d1:1, d1:2]>,
            readers = [#luminal_tile.axes<[d0, d1] threads [d1:0, d1:1, d1:2, d1:3, d1:4, d0:2]>]>}
        : !buffer -> !tile
    luminal_tile.store %values, %out at affine_map<(d0, d1) -> (d0 * 32 + d1)> tiles(%zero, %zero)
        : !tile, !buffer
  }
  return %result : !buffer
}

// -----

// Operands of an mma are copied in 16-byte vectors, and read as fragments. A matmul's result is
// already laid out as the next matmul's first operand, so it stays in registers.
// CHECK-LABEL: func.func @two_products(
// CHECK: %[[Q:.*]] = luminal_tile.load {{.*}} threads [d3:3, d3:4, d3:5, d0:0, d0:1]>>
// CHECK-NEXT: luminal_tile.write async %[[Q]], %[[QS:.*]] : {{.*}} inner d3 swizzle [d0:0 = 16, d0:1 = 32, d0:2 = 64]>>
// CHECK-NEXT: %[[LHS:.*]] = luminal_tile.read %[[QS]] {{.*}} threads [d3:1, d3:2, d0:0, d0:1, d0:2]>>
// CHECK: %[[RHS:.*]] = luminal_tile.read {{.*}} threads [d3:1, d3:2, d2:0, d2:1, d2:2]>>
// CHECK: %[[V:.*]] = luminal_tile.read {{.*}} inner d1 {{.*}} threads [d2:1, d2:2, d1:0, d1:1, d1:2]>>
// CHECK: %[[SCORES:.*]] = luminal_tile.mma <instruction = mma.f16> %[[LHS]], %[[RHS]]
// CHECK-NEXT: %[[WEIGHTS:.*]] = luminal.cast %[[SCORES]]
// CHECK-NOT: luminal_tile.write
// CHECK: luminal_tile.mma <instruction = mma.f16> %[[WEIGHTS]], %[[V]]
!buffer = tensor<64x64xf16>
!q = tensor<16x64xf16, #luminal_tile.axes<[d0, d3]>>
!k = tensor<64x64xf16, #luminal_tile.axes<[d2, d3]>>
!v = tensor<64x64xf16, #luminal_tile.axes<[d1, d2]>>
!scores = tensor<16x64xf32, #luminal_tile.axes<[d0, d2]>>
!weights = tensor<16x64xf16, #luminal_tile.axes<[d0, d2]>>
!o = tensor<16x64xf32, #luminal_tile.axes<[d0, d1]>>
func.func @two_products(%x: !buffer, %y: tensor<16x64xf32>) -> tensor<16x64xf32> {
  %result = luminal_tile.kernel tiled ins(%x : !buffer) outs(%y : tensor<16x64xf32>)
      extents affine_map<() -> (16, 64, 64, 64)>
      schedule #luminal_tile.schedule<[grid 16 threads [_, _, d0:0, d0:1, d0:2],
                                       grid 64 threads [d1:1, d1:2], loop 64 threads [d2:1, d2:2],
                                       loop 64 threads [d3:1, d3:2]] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: tensor<16x64xf32>):
    %zero = arith.constant 0 : i32
    %q = luminal_tile.load %in at affine_map<(d0, d1, d2, d3) -> (d0 * 64 + d3)>
        tiles(%zero, %zero)
        {staging = #luminal_tile.staging<by = async, inner = 3, copy = <[d0, d3] threads [d3:3, d3:4, d3:5, d0:0, d0:1]>,
            readers = [#luminal_tile.axes<[d0, d3] threads [d3:1, d3:2, d0:0, d0:1, d0:2]>]>} : !buffer -> !q
    %k = luminal_tile.load %in at affine_map<(d0, d1, d2, d3) -> (d2 * 64 + d3)>
        tiles(%zero, %zero)
        {staging = #luminal_tile.staging<by = async, inner = 3, copy = <[d2, d3] threads [d3:3, d3:4, d3:5, d2:0, d2:1]>,
            readers = [#luminal_tile.axes<[d2, d3] threads [d3:1, d3:2, d2:0, d2:1, d2:2]>]>} : !buffer -> !k
    %v = luminal_tile.load %in at affine_map<(d0, d1, d2, d3) -> (d2 * 64 + d1)>
        tiles(%zero, %zero)
        {staging = #luminal_tile.staging<by = async, inner = 1, copy = <[d1, d2] threads [d1:3, d1:4, d1:5, d2:0, d2:1]>,
            readers = [#luminal_tile.axes<[d1, d2] threads [d2:1, d2:2, d1:0, d1:1, d1:2]>]>} : !buffer -> !v
    %no_scores = arith.constant dense<0.0> : !scores
    %scores = luminal_tile.mma <instruction = mma.f16> %q, %k into %no_scores : !q, !k -> !scores
    %weights = luminal.cast %scores : !scores -> !weights
    %nothing = arith.constant dense<0.0> : !o
    %o = luminal_tile.mma <instruction = mma.f16> %weights, %v into %nothing : !weights, !v -> !o
    luminal_tile.store %o, %out at affine_map<(d0, d1, d2, d3) -> (d0 * 64 + d1)>
        tiles(%zero, %zero) : !o, tensor<16x64xf32>
  }
  return %result : tensor<16x64xf32>
}
