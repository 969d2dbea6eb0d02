// RUN: env LUMINAL_LIBDEVICE= luminal-compile %s --emit=ptx | FileCheck %s -DVERSION=7.0 -DTARGET=sm_80
// RUN: sed s/sm_80\"/sm_90a\"/ %s | luminal-compile - --emit=ptx | FileCheck %s -DVERSION=8.0 -DTARGET=sm_90a
// RUN: sed s/sm_80\"/sm_120\"/ %s | luminal-compile - --emit=ptx | FileCheck %s -DVERSION=8.6 -DTARGET=sm_90

// CHECK: .version [[VERSION]]
// CHECK: .target [[TARGET]]{{$}}
module attributes {gpu.container_module, luminal.chip = "sm_80"} {
  gpu.module @kernels {
    llvm.mlir.global external @tile() {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<0 x i8>

    // CHECK: .entry k2_layers_0(
    // CHECK: .maxntid 128, 1, 1
    // CHECK: .minnctapersm 2
    // A shared address has 32 bits, and takes its constant offset along.
    // CHECK: ld.shared.b32 %{{.*}}, [%r{{[0-9]+}}+64];
    // CHECK: mul.rn.f32
    // CHECK-NOT: fma
    // CHECK: add.rn.f32
    // CHECK: fma.rn.f32
    gpu.func @"2.layers_0"(%out: !llvm.ptr<1>) kernel
        attributes {known_block_size = array<i32: 128, 1, 1>, nvvm.minctasm = 2 : i32} {
      %thread = nvvm.read.ptx.sreg.tid.x : i32
      %tile = llvm.mlir.addressof @tile : !llvm.ptr<3>
      %row = llvm.getelementptr %tile[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
      %place = llvm.getelementptr %row[16] : (!llvm.ptr<3>) -> !llvm.ptr<3>, f32
      %x = llvm.load %place : !llvm.ptr<3> -> f32
      %product = arith.mulf %x, %x : f32
      %sum = arith.addf %product, %x : f32
      %fused = math.fma %sum, %x, %x : f32
      llvm.store %fused, %out : f32, !llvm.ptr<1>
      gpu.return
    }
  }
  func.func @main() {
    return
  }
}
