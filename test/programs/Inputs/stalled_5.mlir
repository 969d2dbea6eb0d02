// --chip=sm_86 --sm-count=132 --random-choices=507662253
func.func @main(%arg0: tensor<?x?x?x?xi32>, %arg1: tensor<?xi32>, %arg2: tensor<?x?x?xi32>) -> (tensor<?x?x?x?xi32>) {
  %0 = arith.constant 0 : index
  %1 = tensor.dim %arg0, %0 : tensor<?x?x?x?xi32>
  %2 = arith.constant 1 : index
  %3 = tensor.dim %arg0, %2 : tensor<?x?x?x?xi32>
  %4 = arith.constant 2 : index
  %5 = tensor.dim %arg0, %4 : tensor<?x?x?x?xi32>
  %6 = tensor.dim %arg1, %0 : tensor<?xi32>
  %7 = luminal.expand %arg2 axes [0, 1, 3] sizes(%1, %3, %5, %6) : tensor<?x?x?xi32> -> tensor<?x?x?x?xi32>
  %8 = luminal.scatter %arg0, %arg1, %7 axis 3 {accumulate} : tensor<?x?x?x?xi32>, tensor<?xi32>, tensor<?x?x?x?xi32> -> tensor<?x?x?x?xi32>
  return %8 : tensor<?x?x?x?xi32>
}
