// Every op and attribute survives printing and parsing, in the custom and the generic syntax.
// RUN: luminal-opt %s | luminal-opt --mlir-print-local-scope | FileCheck %s
// RUN: luminal-opt %s --mlir-print-op-generic | luminal-opt --mlir-print-local-scope | FileCheck %s
// RUN: luminal-opt %s | FileCheck %s --check-prefix=ALIAS

// ALIAS-DAG: #scalar = #luminal_tile.axes<[]>
// ALIAS-DAG: #d0d1 = #luminal_tile.axes<[d0, d1]>
// ALIAS-DAG: #d0d1_threads = #luminal_tile.axes<[d0, d1] threads
// ALIAS-DAG: #d0d2_shared = #luminal_tile.shared<[d0, d2]
// ALIAS-DAG: #schedule = #luminal_tile.schedule<

#scalar = #luminal_tile.axes<[]>
#d0 = #luminal_tile.axes<[d0]>
#d1 = #luminal_tile.axes<[d1]>
#d0d1 = #luminal_tile.axes<[d0, d1]>

// The search leaves kernels in the form `graph`, where a tensor spans the whole of its axes.
// CHECK-LABEL: func.func @graph(
// CHECK-SAME: %[[GUARD:[a-z0-9_]+]]: i1, %[[N:[a-z0-9_]+]]: index, %[[TABLE:[a-z0-9_]+]]: {{[^%]*}}%[[IDS:[a-z0-9_]+]]: {{[^%]*}}%[[Y:[a-z0-9_]+]]:
// CHECK: luminal_tile.kernel graph if(%[[GUARD]]) sizes(%[[N]]) ins(%[[TABLE]], %[[IDS]] : {{.*}}) outs(%[[Y]] : tensor<8xf32>)
// CHECK-SAME: extents affine_map<()[s0] -> (8, s0)>
// CHECK-SAME: limits affine_map<(d0, d1)[s0] -> (0, -d1 + 99)>
// CHECK-SAME: schedule #luminal_tile.schedule<[grid 2 threads [_, _, _, _, _, d0:0], loop 96 threads [d1:0, d1:1]] warps 2 stages 1>
// CHECK-SAME: attributes {rules = ["online-sum"]}
// CHECK: %[[ID:.*]] = luminal_tile.load %{{.*}} at affine_map<(d0, d1)[s0] -> (d0)> :
// CHECK: %[[ROWS:.*]] = luminal_tile.load %{{.*}} at affine_map<(d0, d1, d2)[s0] -> (d2 * s0 + d1, d2)> indices(%[[ID]] :
// CHECK: luminal_tile.position affine_map<(d0, d1)[s0] -> (s0)> : tensor<i64, #luminal_tile.axes<[]>>
// CHECK: luminal_tile.holds affine_map<(d0, d1)[s0] -> (d1 - 1, -d1 + 5)> : tensor<?xi1, #luminal_tile.axes<[d1]>>
// CHECK: %[[PREVIOUS:.*]], %{{.*}} = luminal_tile.running_max %[[ROWS]] :
// CHECK: %[[TOTAL:.*]] = luminal_tile.fold %[[ROWS]] rescale %[[PREVIOUS]] :
// CHECK: luminal_tile.store %[[TOTAL]], %{{.*}} at affine_map<(d0, d1)[s0] -> (d0)> {accumulate} :
func.func @graph(%guard: i1, %n: index, %table: tensor<50x?xf32>, %ids: tensor<8xi32>,
                 %y: tensor<8xf32>) -> tensor<8xf32> {
  %result = luminal_tile.kernel graph if(%guard) sizes(%n)
      ins(%table, %ids : tensor<50x?xf32>, tensor<8xi32>) outs(%y : tensor<8xf32>)
      extents affine_map<()[s0] -> (8, s0)> limits affine_map<(d0, d1)[s0] -> (0, 99 - d1)>
      schedule #luminal_tile.schedule<[grid 2 threads [_, _, _, _, _, d0:0],
                                       loop 96 threads [d1:0, d1:1, _]] warps 2 stages 1>
      attributes {rules = ["online-sum"]} {
  ^bb0(%width: index, %in: tensor<50x?xf32>, %numbers: tensor<8xi32>, %out: tensor<8xf32>):
    %id = luminal_tile.load %numbers at affine_map<(d0, d1)[s0] -> (d0)>
        : tensor<8xi32> -> tensor<8xi32, #d0>
    %rows = luminal_tile.load %in at affine_map<(d0, d1, id)[s0] -> (id * s0 + d1, id)>
        indices(%id : tensor<8xi32, #d0>) : tensor<50x?xf32> -> tensor<8x?xf32, #d0d1>
    %size = luminal_tile.position affine_map<(d0, d1)[s0] -> (s0)> : tensor<i64, #scalar>
    %inside = luminal_tile.holds affine_map<(d0, d1)[s0] -> (d1 - 1, 5 - d1)> : tensor<?xi1, #d1>
    %previous, %current = luminal_tile.running_max %rows
        : tensor<8x?xf32, #d0d1> -> tensor<8xf32, #d0>
    %total = luminal_tile.fold %rows rescale %previous : tensor<8x?xf32, #d0d1> -> tensor<8xf32, #d0>
    luminal_tile.store %total, %out at affine_map<(d0, d1)[s0] -> (d0)> {accumulate}
        : tensor<8xf32, #d0>, tensor<8xf32>
  }
  return %result : tensor<8xf32>
}

!copied = tensor<16x32xf16, #luminal_tile.axes<[d0, d2] threads [d2:3, d2:4, d0:0, d0:1, d0:2, d0:3]>>
!lhs = tensor<16x32xf16, #luminal_tile.axes<[d0, d2] threads [d2:1, d2:2, d0:0, d0:1, d0:2, d2:4]>>
!rhs = tensor<16x32xf16, #luminal_tile.axes<[d1, d2] threads [d2:1, d2:2, d1:0, d1:1, d1:2, d2:4]>>
!total = tensor<16x16xf32, #luminal_tile.axes<[d0, d1] threads [d1:1, d1:2, d0:0, d0:1, d0:2]>>
!rows = tensor<16xf32, #luminal_tile.axes<[d0] threads [_, _, d0:0, d0:1, d0:2]>>
!ring = memref<3x16x32xf16, #luminal_tile.shared<[d0, d2] inner d2 swizzle [d0:1 = 16, d0:2 = 32]>>
!scratch = memref<2x16x16xf32, #luminal_tile.shared<[d0, d1] inner d1>>

// In the last form a tensor is one tile, spread over the block's threads.
// CHECK-LABEL: func.func @allocated(
// CHECK: luminal_tile.kernel allocated ins(
// CHECK-SAME: warps 2 stages 3 group 8 keep_in_shared all_registers on mma.sync>
// CHECK: %[[RING:.*]] = luminal_tile.shared at 0 : memref<3x16x32xf16, #luminal_tile.shared<[d0, d2] inner d2 swizzle [d0:1 = 16, d0:2 = 32]>>
// CHECK: %[[SCRATCH:.*]] = luminal_tile.shared at 3072 : memref<2x16x16xf32, #luminal_tile.shared<[d0, d1] inner d1>>
// CHECK: %[[BLOCK:.*]] = luminal_tile.block
// CHECK: %[[ZERO:.*]] = arith.constant 0 : i32
// CHECK: %[[FIRST:.*]] = arith.cmpi
// CHECK: %[[TILE:.*]] = luminal_tile.load %{{.*}} tiles(%[[BLOCK]], %[[ZERO]]) if(%[[FIRST]]) :
// CHECK-SAME: #luminal_tile.axes<[d0, d2] threads [d2:3, d2:4, d0:0, d0:1, d0:2, d0:3]>
// CHECK: luminal_tile.write async ahead %[[TILE]], %[[RING]][%[[ZERO]]] :
// CHECK: luminal_tile.commit
// CHECK: luminal_tile.wait %[[RING]] pending 0 :
// CHECK: %[[LHS:.*]] = luminal_tile.read %[[RING]][%[[ZERO]]] :
// CHECK: %[[PARTIAL:.*]] = luminal_tile.mma <instruction = mma.f16> %[[LHS]], %{{.*}} into %{{.*}} :
// CHECK: %[[WHOLE:.*]] = luminal_tile.combine sum %[[PARTIAL]] threads 32 through %[[SCRATCH]] :
// CHECK: %[[OWN:.*]] = luminal_tile.reduce max %[[WHOLE]] into %{{.*}} :
// CHECK: %[[MAX:.*]] = luminal_tile.combine max %[[OWN]] threads 3 ->
// CHECK: luminal_tile.store %[[MAX]], %{{.*}} tiles(%[[BLOCK]]) if(%[[FIRST]]) :
func.func @allocated(%a: tensor<64x32xf16>, %y: tensor<64xf32>) -> tensor<64xf32> {
  %result = luminal_tile.kernel allocated ins(%a : tensor<64x32xf16>) outs(%y : tensor<64xf32>)
      extents affine_map<() -> (64, 16, 32)>
      schedule #luminal_tile.schedule<[grid 16 threads [_, _, d0:0, d0:1, d0:2],
                                       loop 16 threads [d1:1, d1:2],
                                       loop 32 threads [d2:1, d2:2, _, _, _, d2:4]]
                                      warps 2 stages 3 group 8 keep_in_shared all_registers on mma.sync> {
  ^bb0(%in: tensor<64x32xf16>, %out: tensor<64xf32>):
    %ring = luminal_tile.shared at 0 : !ring
    %scratch = luminal_tile.shared at 3072 : !scratch
    %block = luminal_tile.block
    %zero = arith.constant 0 : i32
    %first = arith.cmpi eq, %block, %zero : i32
    %tile = luminal_tile.load %in at affine_map<(d0, d1, d2) -> (d0 * 32 + d2)>
        tiles(%block, %zero) if(%first) : tensor<64x32xf16> -> !copied
    luminal_tile.write async ahead %tile, %ring[%zero] : !copied, !ring
    luminal_tile.commit
    luminal_tile.wait %ring pending 0 : !ring
    gpu.barrier
    %lhs = luminal_tile.read %ring[%zero] : !ring -> !lhs
    %rhs = arith.constant dense<1.0> : !rhs
    %zeros = arith.constant dense<0.0> : !total
    %partial = luminal_tile.mma <instruction = mma.f16> %lhs, %rhs into %zeros : !lhs, !rhs -> !total
    %whole = luminal_tile.combine sum %partial threads 32 through %scratch : !scratch -> !total
    %least = arith.constant dense<0xFF800000> : !rows
    %own = luminal_tile.reduce max %whole into %least : !total -> !rows
    %max = luminal_tile.combine max %own threads 3 -> !rows
    luminal_tile.store %max, %out at affine_map<(d0, d1, d2) -> (d0)> tiles(%block) if(%first)
        : !rows, tensor<64xf32>
  }
  return %result : tensor<64xf32>
}
