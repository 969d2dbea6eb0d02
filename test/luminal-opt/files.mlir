// A byte-order mark and CRLF line ends are fine.
// RUN: printf '\357\273\277' > %t.saved.mlir
// RUN: sed 's/$/\r/' %s >> %t.saved.mlir
// RUN: luminal-opt %t.saved.mlir -o %t.out
// RUN: FileCheck %s < %t.out
// CHECK: luminal.iota axis 0

// A run that fails leaves an earlier output as it was.
// RUN: echo 'not a program' | not luminal-opt -o %t.out
// RUN: FileCheck %s < %t.out

// RUN: not luminal-opt %t.absent.mlir 2>&1 | FileCheck %s --check-prefix=NO-INPUT
// NO-INPUT: cannot open input file '{{.*}}absent.mlir'
// RUN: not luminal-opt %s -o %t.absent/out 2>&1 | FileCheck %s --check-prefix=NO-FOLDER
// NO-FOLDER: cannot write '{{.*}}.absent/out': No such file

// RUN: luminal-opt --show-dialects | FileCheck %s --check-prefix=DIALECTS
// DIALECTS: luminal

func.func @main() -> tensor<4xi32> {
  %0 = luminal.iota axis 0 : tensor<4xi32>
  return %0 : tensor<4xi32>
}
