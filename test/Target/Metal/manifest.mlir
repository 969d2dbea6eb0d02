// RUN: rm -f %t.metal.json && luminal-compile %s --emit=metal -o %t.metal
// RUN: tr -d ' \n' < %t.metal.json | sed 's/":/": /g; s/,/, /g' | FileCheck %s
// RUN: FileCheck %s --check-prefix=SOURCE < %t.metal

// CHECK: "format": "luminal-metal",
// CHECK-SAME: "version": 1,
// CHECK-SAME: {"type": "i32", "shape": [null], "place": "{{.*}}manifest.mlir:[[#@LINE+10]]:
// CHECK-DAG: {"op": "dimension", "argument": 1, "axis": 0}
// CHECK-DAG: {"op": "check", "of": [{{[0-9]+}}],
// CHECK: {"kernel": "main_0", "threadgroups": {{[0-9]+}},
// CHECK-SAME: "buffers": [{"argument": 0}, {"argument": 1}, {"result": 0}], "sizes": [{{[0-9]+}}]}

// SOURCE: kernel void main_0(
// SOURCE: constant ulong *sizes {{\[\[}}buffer(3)]],
// Metal leaves % undefined for a negative operand.
// SOURCE: signed_remainder(
func.func @main(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
  %c = luminal.mod %a, %b : tensor<?xi32>
  return %c : tensor<?xi32>
}
