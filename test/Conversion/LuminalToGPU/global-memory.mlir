// A load or store is as wide as its map and its layout allow.
// RUN: luminal-opt %s --convert-luminal-to-gpu --split-input-file | FileCheck %s

// A thread holds four aligned neighbours, at 128 * block + 4 * thread: one 16-byte access each way.
// CHECK-LABEL: gpu.func @vectors_0(
// CHECK-SAME: %[[IN:.*]]: !llvm.ptr<1> {{.*}}, %[[OUT:.*]]: !llvm.ptr<1>)
// CHECK-DAG: arith.muli %{{.*}}, %c128_i32
// CHECK-DAG: arith.muli %{{.*}}, %c4_i32
// CHECK: %[[FROM:.*]] = llvm.getelementptr %[[IN]][%[[OFFSET:.*]]]
// CHECK: llvm.load %[[FROM]] invariant {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xi32>
// CHECK-NOT: llvm.load
// CHECK: %[[TO:.*]] = llvm.getelementptr %[[OUT]][%[[OFFSET]]]
// CHECK: llvm.store %{{.*}}, %[[TO]] {alignment = 16 : i64} : vector<4xi32>
!buffer = tensor<1024xf32>
!tile = tensor<128xf32, #luminal_tile.axes<[d0] threads [d0:2, d0:3, d0:4, d0:5, d0:6]>>
func.func @vectors(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel allocated ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (1024)>
      schedule #luminal_tile.schedule<[grid 128 threads [d0:2, d0:3, d0:4, d0:5, d0:6]] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %block = luminal_tile.block
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0)> tiles(%block)
        : !buffer -> !tile
    luminal_tile.store %values, %out at affine_map<(d0) -> (d0)> tiles(%block)
        : !tile, !buffer
  }
  return %result : !buffer
}

// -----

// Two elements further on, only pairs are aligned.
// CHECK-LABEL: gpu.func @shifted_0(
// CHECK-COUNT-2: llvm.load {{.*}} {alignment = 8 : i64} : !llvm.ptr<1> -> vector<2xi32>
// CHECK: llvm.store {{.*}} : vector<4xi32>
!buffer = tensor<1024xf32>
!tile = tensor<128xf32, #luminal_tile.axes<[d0] threads [d0:2, d0:3, d0:4, d0:5, d0:6]>>
func.func @shifted(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel allocated ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (896)>
      schedule #luminal_tile.schedule<[grid 128 threads [d0:2, d0:3, d0:4, d0:5, d0:6]] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %block = luminal_tile.block
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0 + 2)> tiles(%block)
        : !buffer -> !tile
    luminal_tile.store %values, %out at affine_map<(d0) -> (d0)> tiles(%block)
        : !tile, !buffer
  }
  return %result : !buffer
}

// -----

// A ragged edge is a predicate and not a branch. This one falls between vectors, which stay whole.
// CHECK-LABEL: gpu.func @ragged_0(
// CHECK: %[[INSIDE:.*]] = arith.cmpi sge,
// CHECK: llvm.inline_asm "mov.b32 $0, 0; {{.*}} @$5 ld.global.nc.v4.b32 {{.*}}, %[[INSIDE]] :
// CHECK-NOT: scf.if
// CHECK: llvm.inline_asm has_side_effects "@$5 st.global.v4.b32 {{.*}}, %[[INSIDE]] :
!buffer = tensor<1000xf32>
!tile = tensor<128xf32, #luminal_tile.axes<[d0] threads [d0:2, d0:3, d0:4, d0:5, d0:6]>>
func.func @ragged(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel allocated ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (1000)>
      schedule #luminal_tile.schedule<[grid 128 threads [d0:2, d0:3, d0:4, d0:5, d0:6]] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %block = luminal_tile.block
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0, 999 - d0)> tiles(%block)
        : !buffer -> !tile
    luminal_tile.store %values, %out at affine_map<(d0) -> (d0, 999 - d0)> tiles(%block)
        : !tile, !buffer
  }
  return %result : !buffer
}

// -----

// Offsets are computed in 32 bits only where they are known to fit.
// CHECK-LABEL: gpu.func @far_0(
// CHECK: arith.muli %{{.*}}, %c33554432_i64
// CHECK: llvm.load
// CHECK: arith.muli %{{.*}}, %c32_i32
// CHECK: llvm.store
!buffer = tensor<4096x1048576xf32>
!tile = tensor<32xf32, #luminal_tile.axes<[d0] threads [d0:0, d0:1, d0:2, d0:3, d0:4]>>
func.func @far(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel allocated ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (4096)>
      schedule #luminal_tile.schedule<[grid 32 threads [d0:0, d0:1, d0:2, d0:3, d0:4]] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %block = luminal_tile.block
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0 * 1048576)> tiles(%block)
        : !buffer -> !tile
    luminal_tile.store %values, %out at affine_map<(d0) -> (d0)> tiles(%block)
        : !tile, !buffer
  }
  return %result : !buffer
}

// -----

// The second warp holds a copy of the tile, and must not add it again.
// CHECK-LABEL: gpu.func @accumulate_0(
// CHECK: %[[WARP:.*]] = arith.andi %{{.*}}, %c32_i32
// CHECK: %[[FIRST:.*]] = arith.cmpi eq, %[[WARP]], %c0_i32
// The instruction gets only terms from 2^-100 on, since it flushes subnormal values.
// CHECK: %[[LEAST:.*]] = arith.constant 226492416 : i32
// CHECK-NEXT: %[[SAFE:.*]] = arith.cmpi uge, %{{.*}}, %[[LEAST]]
// CHECK-NEXT: %[[ADDS:.*]] = arith.andi %[[FIRST]], %[[SAFE]]
// CHECK-NEXT: @$2 atom.global.add.f32 {{.*}}, %[[ADDS]] :
// CHECK: %[[CLEARS:.*]] = arith.andi %[[FIRST]]
// CHECK-NEXT: @$2 atom.global.cas.b32 found, [$0], 0x80000000, $1;{{.*}}, %[[CLEARS]] :
// CHECK: %[[SWAPS:.*]] = arith.andi %[[FIRST]]
// CHECK-NEXT: @!$2 bra done;{{.*}}add.rn.f32 {{.*}}bra again;{{.*}}, %[[SWAPS]] :
!buffer = tensor<1024xf32>
!tile = tensor<32xf32, #luminal_tile.axes<[d0] threads [d0:0, d0:1, d0:2, d0:3, d0:4]>>
func.func @accumulate(%x: !buffer, %y: !buffer) -> !buffer {
  %result = luminal_tile.kernel allocated ins(%x : !buffer) outs(%y : !buffer)
      extents affine_map<() -> (1024)>
      schedule #luminal_tile.schedule<[grid 32 threads [d0:0, d0:1, d0:2, d0:3, d0:4]] warps 2 stages 1> {
  ^bb0(%in: !buffer, %out: !buffer):
    %block = luminal_tile.block
    %values = luminal_tile.load %in at affine_map<(d0) -> (d0)> tiles(%block)
        : !buffer -> !tile
    luminal_tile.store %values, %out at affine_map<(d0) -> (d0)> tiles(%block) {accumulate}
        : !tile, !buffer
  }
  return %result : !buffer
}
