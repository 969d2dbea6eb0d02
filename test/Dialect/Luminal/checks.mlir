// RUN: luminal-opt %s --emit-bytecode | luminal-opt --luminal-outline | FileCheck %s
// RUN: luminal-opt %s --convert-luminal-to-linalg | FileCheck %s --check-prefix=LINALG

func.func private @print()

// A check is made before the next foreign op that has an effect, with the values that it needs.
// CHECK: func.func private @main_graph(%[[OK:.*]]: tensor<3xi1>, %[[IDS:.*]]: tensor<3xi32>)
// CHECK-NEXT: luminal.check %[[OK]], "no token", %[[IDS]] : tensor<3xi1>, tensor<3xi32>
// CHECK-LABEL: func.func @main(
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: call @main_graph(
// CHECK-NEXT: call @print()
// LINALG: tensor.extract
// LINALG: cf.assert %{{.*}}, "no token"
// LINALG-NEXT: arith.mulf
func.func @main(%ok: tensor<3xi1>, %ids: tensor<3xi32>, %x: f32) -> f32 {
  luminal.check %ok, "no token", %ids : tensor<3xi1>, tensor<3xi32>
  %y = arith.mulf %x, %x : f32
  call @print() : () -> ()
  return %y : f32
}
