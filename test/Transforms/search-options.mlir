// RUN: luminal-opt %s --luminal-search | FileCheck %s --check-prefix=DEFAULT --implicit-check-not=tf32
// RUN: luminal-opt %s --luminal-search="chip=sm_86 sm-count=7 allow-tf32" | FileCheck %s --check-prefix=GIVEN
// RUN: not luminal-opt %s --luminal-search=chip=sm_75 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not luminal-opt %s --luminal-online-softmax=chip=sm_75 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// DEFAULT: module attributes {luminal.chip = "sm_80", luminal.multiprocessors = 108 : i64}
// GIVEN: #luminal_tile.matmul<instruction = mma.tf32
// GIVEN: module attributes {luminal.chip = "sm_86", luminal.multiprocessors = 7 : i64}
// UNKNOWN: error: unknown chip 'sm_75'; expected one of sm_80, sm_86

!matrix = tensor<2048x2048xf32>
!terms = tensor<2048x2048x2048xf32>
func.func @main(%a: !matrix, %b: !matrix) -> !matrix {
  %left = luminal.expand %a axes [0, 1] : !matrix -> !terms
  %right = luminal.expand %b axes [1, 2] : !matrix -> !terms
  %terms = luminal.mul %left, %right : !terms
  %sum = luminal.sum_reduce %terms axes [1] : !terms -> !matrix
  return %sum : !matrix
}
