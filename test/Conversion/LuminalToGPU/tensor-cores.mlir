// From global memory through shared memory to an mma of 16 x 16 x 16, which is two instructions.
// RUN: luminal-opt %s --convert-luminal-to-gpu | FileCheck %s --check-prefixes=CHECK,F16
// RUN: sed "s/xf16/xbf16/; s/mma.f16/mma.bf16/" %s | luminal-opt --convert-luminal-to-gpu | FileCheck %s --check-prefixes=CHECK,BF16

// A copy under a condition has a source size, and one of 0 fills with zeros.
// CHECK: %[[BYTES:.*]] = arith.select %{{.*}}, %c16_i32{{.*}}, %c0_i32
// CHECK: "cp.async.cg.shared.global [$0], [$1], 16, $2;", {{.*}}, %[[BYTES]] :
// CHECK: "cp.async.cg.shared.global [$0], [$1], 16;"
// CHECK-NEXT: nvvm.cp.async.commit.group
// CHECK-NEXT: nvvm.cp.async.wait.group 0
// CHECK-NEXT: gpu.barrier

// The swizzle is an XOR in the address. A tile that is not contiguous along the sum is transposed
// as it is read.
// CHECK: arith.xori
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<row>, num = 4
// CHECK: nvvm.ldmatrix {{.*}}layout = #nvvm.mma_layout<col>, num = 4
// CHECK: nvvm.mma.sync [[A:A.*]] B
// CHECK-SAME: shape = #nvvm.shape<m = 16, n = 8, k = 16>
// F16-SAME: (vector<2xf16>, vector<2xf16>, f32)
// BF16-SAME: (i32, i32, f32)
// CHECK: nvvm.mma.sync [[A]] B
// CHECK-NOT: nvvm.mma.sync

!buffer = tensor<16x16xf16>
!a_copy = tensor<16x16xf16, #luminal_tile.axes<[d0, d2] threads [d2:3, d0:0, d0:1, d0:2, d0:3]>>
!b_copy = tensor<16x16xf16, #luminal_tile.axes<[d1, d2] threads [d1:3, d2:0, d2:1, d2:2, d2:3]>>
!a_shared = memref<1x16x16xf16, #luminal_tile.shared<[d0, d2] inner d2 swizzle [d0:2 = 16]>>
!b_shared = memref<1x16x16xf16, #luminal_tile.shared<[d1, d2] inner d1 swizzle [d2:2 = 16]>>
!a = tensor<16x16xf16, #luminal_tile.axes<[d0, d2] threads [d2:1, d2:2, d0:0, d0:1, d0:2]>>
!b = tensor<16x16xf16, #luminal_tile.axes<[d1, d2] threads [d2:1, d2:2, d1:0, d1:1, d1:2]>>
!c = tensor<16x16xf32, #luminal_tile.axes<[d0, d1] threads [d1:1, d1:2, d0:0, d0:1, d0:2]>>

func.func @main(%x: !buffer, %y: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %result = luminal_tile.kernel allocated ins(%x : !buffer) outs(%y : tensor<16x16xf32>)
      extents affine_map<() -> (16, 16, 16)>
      schedule #luminal_tile.schedule<[grid 16 threads [_, _, d0:0, d0:1, d0:2],
                                       grid 16 threads [d1:1, d1:2], loop 16] warps 1 stages 1> {
  ^bb0(%in: !buffer, %out: tensor<16x16xf32>):
    %as = luminal_tile.shared at 0 : !a_shared
    %bs = luminal_tile.shared at 512 : !b_shared
    %zero = arith.constant 0 : i32
    %a_copy = luminal_tile.load %in at affine_map<(d0, d1, d2) -> (d0 * 16 + d2, 9 - d0)>
        tiles(%zero, %zero) : !buffer -> !a_copy
    luminal_tile.write async %a_copy, %as : !a_copy, !a_shared
    %b_copy = luminal_tile.load %in at affine_map<(d0, d1, d2) -> (d2 * 16 + d1)>
        tiles(%zero, %zero) : !buffer -> !b_copy
    luminal_tile.write async %b_copy, %bs : !b_copy, !b_shared
    luminal_tile.commit
    luminal_tile.wait %as, %bs pending 0 : !a_shared, !b_shared
    gpu.barrier
    %a = luminal_tile.read %as : !a_shared -> !a
    %b = luminal_tile.read %bs : !b_shared -> !b
    %zeros = arith.constant dense<0.0> : !c
    %c = luminal_tile.mma <instruction = mma.f16> %a, %b into %zeros : !a, !b -> !c
    luminal_tile.store %c, %out at affine_map<(d0, d1, d2) -> (d0 * 16 + d1)> tiles(%zero, %zero)
        : !c, tensor<16x16xf32>
  }
  return %result : tensor<16x16xf32>
}
