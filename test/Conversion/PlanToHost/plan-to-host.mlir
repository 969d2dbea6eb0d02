// RUN: luminal-opt %s --convert-luminal-plan-to-host --cse | FileCheck %s --implicit-check-not=luminal_plan
// Upstream's passes can finish the host function.
// RUN: luminal-opt %s --convert-luminal-plan-to-host | mlir-opt --gpu-async-region --convert-scf-to-cf --gpu-to-llvm --reconcile-unrealized-casts | FileCheck %s --check-prefix=LLVM --implicit-check-not=memref.

module attributes {gpu.container_module} {
  gpu.module @k {
    gpu.func @f(%in: !llvm.ptr<1>, %n: i64, %out: !llvm.ptr<1>) kernel { gpu.return }
  }

  // CHECK: memref.global "private" constant @[[TABLE:.*]] : memref<2xf32> = dense<[1.0{{.*}}, 2.0{{.*}}]>
  // CHECK-LABEL: func.func @main
  // CHECK-NOT: gpu.
  // CHECK: call @luminalAwaitDefaultStream(
  // CHECK: %[[N:.*]] = memref.dim %arg0
  // CHECK: %[[RESULT:.*]] = gpu.alloc (%[[N]]) : memref<?xf32>
  // CHECK: %[[HOST:.*]] = memref.get_global @[[TABLE]]
  // CHECK: %[[CONSTANT:.*]] = gpu.alloc () : memref<2xf32>
  // CHECK: gpu.memcpy %[[CONSTANT]], %[[HOST]]
  // CHECK: %[[WORKSPACE:.*]] = gpu.alloc (%c8) : memref<?xi8>
  // CHECK-NOT: scf.if
  // CHECK: gpu.launch_func @k::@f blocks in (%c8, %c1, %c1) threads in (%c64, %c1, %c1) dynamic_shared_memory_size %c1024_i32 args({{.*}} : !llvm.ptr<1>, {{.*}} : i64, {{.*}} : !llvm.ptr<1>)
  // CHECK: %[[SOME:.*]] = arith.cmpi ne, %[[N]], %c0
  // CHECK: %[[RUNS:.*]] = arith.andi %{{.*}}, %[[SOME]]
  // CHECK: scf.if %[[RUNS]] {
  // CHECK: gpu.launch_func @k::@f blocks in (%[[N]], %c1, %c1)
  // CHECK: gpu.dealloc %[[CONSTANT]]
  // CHECK: gpu.dealloc %[[WORKSPACE]]
  // CHECK: return %[[RESULT]]
  // LLVM-LABEL: llvm.func @main
  // LLVM: llvm.call @mgpuMemAlloc
  // LLVM: gpu.launch_func
  func.func @main(%x: memref<?xf32>) -> memref<?xf32> {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %n = memref.dim %x, %c0 : memref<?xf32>
    %long = arith.cmpi sgt, %n, %c8 : index
    %result = luminal_plan.result(%n) : memref<?xf32>
    %table = luminal_plan.constant dense<[1.0, 2.0]> : tensor<2xf32> -> memref<2xf32>
    %workspace = luminal_plan.workspace %c8 : memref<?xi8>
    %view = memref.view %workspace[%c0][] : memref<?xi8> to memref<2xf32>
    luminal_plan.launch @k::@f blocks(%c8) threads(64) shared(1024)
      ins(%table, %n : memref<2xf32>, index) outs(%view : memref<2xf32>)
    luminal_plan.launch @k::@f blocks(%n) threads(64) shared(0) if(%long)
      ins(%view, %n : memref<2xf32>, index) outs(%result : memref<?xf32>)
    return %result : memref<?xf32>
  }

  // CHECK-LABEL: func.func @donated
  // CHECK-NOT: gpu.alloc
  // CHECK: %[[RESULT:.*]] = memref.reinterpret_cast %arg0 {{.*}} to memref<2x4xf16>
  // CHECK: %[[SOURCE:.*]] = memref.reinterpret_cast %arg1 to offset: [0], sizes: [%c8]
  // CHECK: %[[TARGET:.*]] = memref.reinterpret_cast %[[RESULT]] to offset: [0], sizes: [%c8]
  // CHECK: gpu.memcpy %[[TARGET]], %[[SOURCE]]
  // CHECK: return %[[RESULT]]
  func.func @donated(%x: memref<8xf16>, %y: memref<4x2xf16>) -> memref<2x4xf16> {
    %c16 = arith.constant 16 : index
    %result = luminal_plan.result() in(%x : memref<8xf16>) : memref<2x4xf16>
    luminal_plan.copy %y to %result bytes(%c16) : memref<4x2xf16> to memref<2x4xf16>
    return %result : memref<2x4xf16>
  }

  // CHECK-LABEL: func.func @empty
  // CHECK: memref.reinterpret_cast %arg0 {{.*}} to memref<3x0x2xf16>
  func.func @empty(%x: memref<0xf16>) -> memref<3x0x2xf16> {
    %result = luminal_plan.result() in(%x : memref<0xf16>) : memref<3x0x2xf16>
    return %result : memref<3x0x2xf16>
  }
}
