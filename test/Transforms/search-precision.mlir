// RUN: luminal-opt %s --luminal-to-nvvm=chip=sm_80 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

!matrix = tensor<256x256xf32>
!terms = tensor<256x256x256xf32>

// Only the marked sum takes tensor cores.
// CHECK-LABEL: llvm.func @marked
// CHECK: nvvm.mma.sync {{.*}}tf32
// CHECK-LABEL: llvm.func @plain
// CHECK-NOT: nvvm.mma.sync
func.func @marked(%a: !matrix, %b: !matrix) -> !matrix {
  %rows = luminal.expand %a axes [0, 2] : !matrix -> !terms
  %columns = luminal.expand %b axes [1, 2] : !matrix -> !terms
  %terms = luminal.mul %rows, %columns : !terms
  %c = luminal.sum_reduce %terms axes [2] {luminal.tf32} : !terms -> !matrix
  return %c : !matrix
}

func.func @plain(%a: !matrix, %b: !matrix) -> !matrix {
  %rows = luminal.expand %a axes [0, 2] : !matrix -> !terms
  %columns = luminal.expand %b axes [1, 2] : !matrix -> !terms
  %terms = luminal.mul %rows, %columns : !terms
  %c = luminal.sum_reduce %terms axes [2] : !terms -> !matrix
  return %c : !matrix
}

// -----

func.func @misplaced(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{luminal.tf32 belongs on a luminal.sum_reduce, with no value}}
  %y = luminal.mul %x, %x {luminal.tf32} : tensor<8xf32>
  return %y : tensor<8xf32>
}
