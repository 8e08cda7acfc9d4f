// Reductions that read an argument and write a result directly, so that guard pages show where their vectors end.
func.func @sums(%x: tensor<?x?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %down = tensor.splat %zero[%m] : tensor<?xf32>
  %across = tensor.splat %zero[%n] : tensor<?xf32>
  %rows = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%down : tensor<?xf32>) dimensions = [1]
  %columns = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%across : tensor<?xf32>) dimensions = [0]
  return %rows, %columns : tensor<?xf32>, tensor<?xf32>
}
