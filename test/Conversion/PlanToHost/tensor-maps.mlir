// RUN: luminal-opt %s --convert-luminal-plan-to-host --cse | FileCheck %s
// RUN: luminal-opt %s --convert-luminal-plan-to-host --convert-luminal-kernels-to-nvvm --luminal-load-byval-operands | mlir-opt --gpu-async-region --convert-scf-to-cf --gpu-to-llvm --convert-cf-to-llvm --reconcile-unrealized-casts | FileCheck %s --check-prefix=LLVM --implicit-check-not=memref.
// RUN: sed s/@second/@luminalEncodeTensorMap/ %s | not luminal-opt --convert-luminal-plan-to-host 2>&1 | FileCheck %s --check-prefix=CLASH

// CLASH: error: a function of the runtime has this name
module attributes {gpu.container_module} {
  gpu.module @k {
    gpu.func @f(%out: !llvm.ptr<1>,
                %map: !llvm.ptr {llvm.byval = !llvm.array<128 x i8>, llvm.align = 64})
        kernel attributes {nvvm.cluster_dim = array<i32: 2>} { gpu.return }
  }

  // CHECK: func.func private @luminalEncodeTensorMap(!llvm.ptr, i64, i32, i32, !llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> i32
  // CHECK-LABEL: func.func @first
  // CHECK: %[[BASE:.*]] = memref.extract_aligned_pointer_as_index %arg0
  // CHECK: scf.if
  // CHECK: %[[START:.*]] = arith.addi %[[BASE]], %c128
  // CHECK: %[[MAP:.*]] = llvm.alloca %c128_i64 x i8 {alignment = 128
  // CHECK: %[[ADDRESS:.*]] = arith.index_cast %[[START]]
  // CHECK: %[[SIZES:.*]] = llvm.alloca %c2_i64 x i64
  // CHECK: llvm.store %c64_i64
  // CHECK: %[[SECOND:.*]] = llvm.getelementptr %[[SIZES]][1]
  // CHECK: %[[N:.*]] = arith.index_cast %arg1
  // CHECK: llvm.store %[[N]], %[[SECOND]]
  // CHECK: %[[STRIDES:.*]] = llvm.alloca
  // CHECK: %[[BOX:.*]] = llvm.alloca
  // CHECK: %[[STATUS:.*]] = func.call @luminalEncodeTensorMap(%[[MAP]], %[[ADDRESS]], %c2_i32, %c2_i32, %[[SIZES]], %[[STRIDES]], %[[BOX]], %c64_i32)
  // CHECK: arith.cmpi eq, %[[STATUS]], %c0_i32
  // CHECK: cf.assert
  // CHECK: gpu.launch_func @k::@f clusters in (%c2, %c1, %c1) blocks in (%arg1, %c1, %c1) {{.*}} %[[MAP]] : !llvm.ptr)
  // LLVM-LABEL: llvm.func @first
  // LLVM: llvm.call @luminalEncodeTensorMap(%[[MAP:[0-9]+]],
  // LLVM: %[[BYTES:.*]] = llvm.load %[[MAP]] : !llvm.ptr -> !llvm.array<128 x i8>
  // LLVM: gpu.launch_func {{.*}} %[[BYTES]] : !llvm.array<128 x i8>)
  func.func @first(%x: memref<?x64xf16>, %n: index) {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    luminal_plan.launch @k::@f blocks(%n) threads(32) shared(0) ins() outs(%x : memref<?x64xf16>)
      tensor_map<operand = 0, box = [32, 8], swizzle = 64> offset(%c64) sizes(%c64, %n) strides(%c1, %c64)
    return
  }

  // CHECK-NOT: func.func private
  // CHECK-LABEL: func.func @second
  // CHECK: call @luminalEncodeTensorMap(
  func.func @second(%x: memref<?xf32>, %n: index) {
    luminal_plan.launch @k::@f blocks(%n) threads(32) shared(0) ins() outs(%x : memref<?xf32>)
      tensor_map<operand = 0, box = [4], swizzle = 0> offset(%n) sizes(%n) strides(%n)
    return
  }
}
