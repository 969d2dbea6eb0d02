// RUN: luminal-opt %s --luminal-search=chip=apple --luminal-tile --luminal-tensor-cores --luminal-lay-out -o %t.mlir
// RUN: FileCheck %s --check-prefix=TILES --implicit-check-not=async < %t.mlir
// RUN: luminal-opt %t.mlir --luminal-pipeline --luminal-allocate-shared --convert-luminal-to-gpu | luminal-opt -o %t.gpu.mlir
// RUN: FileCheck %s --implicit-check-not=inline_asm --implicit-check-not="= nvvm." < %t.gpu.mlir
// RUN: sed "s/stages 1/stages 2/" %t.mlir | not luminal-opt 2>&1 | FileCheck %s --check-prefix=STAGES
// RUN: sed -E "s/ inner d[0-9]//" %t.mlir | not luminal-opt 2>&1 | FileCheck %s --check-prefix=ROWS
// RUN: sed "s/luminal_tile.warp_barrier/nvvm.cp.async.commit.group/" %t.gpu.mlir | not luminal-compile - --emit=metal 2>&1 | FileCheck %s --check-prefix=FOREIGN

// Factors are widened before they reach shared memory.
// TILES: stages 1{{.*}} on simdgroup>
// TILES: %[[WIDE:.*]] = luminal.cast
// TILES: luminal_tile.write %[[WIDE]]
// TILES: luminal_tile.mma {{.*}}xf32, {{.*}}xf32, {{.*}} -> tensor<{{.*}}xf32,

// The totals stay in matrices until the loop is over.
// CHECK: gpu.subgroup_mma_constant_matrix
// CHECK: scf.for {{.*}} -> (!gpu.mma_matrix<8x8xf32, "COp">
// CHECK-NOT: store_matrix
// CHECK: luminal_tile.load_matrix %{{.*}} "AOp">
// CHECK: luminal_tile.load_matrix transposed %{{.*}} "BOp">
// CHECK: gpu.subgroup_mma_compute
// CHECK-NOT: store_matrix
// CHECK: scf.yield
// CHECK: luminal_tile.store_matrix
// CHECK-NEXT: luminal_tile.warp_barrier

// STAGES: apple has no asynchronous copies for several stages
// ROWS: is opaque, so each operand needs its own read of rows without swizzles
// FOREIGN: <stdin>:{{[0-9:]+}} error: 'nvvm.cp.async.commit.group' op has no form in Metal
!mnk = tensor<1024x1024x512xbf16>
func.func @main(%a: tensor<1024x512xbf16>, %b: tensor<1024x512xbf16>) -> tensor<1024x1024xbf16> {
  %a3 = luminal.expand %a axes [0, 2] : tensor<1024x512xbf16> -> !mnk
  %b3 = luminal.expand %b axes [1, 2] : tensor<1024x512xbf16> -> !mnk
  %product = luminal.mul %a3, %b3 : !mnk
  %c = luminal.sum_reduce %product axes [2] : !mnk -> tensor<1024x1024xbf16>
  return %c : tensor<1024x1024xbf16>
}
