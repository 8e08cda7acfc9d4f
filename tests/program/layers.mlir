// y = relu(x * transpose(w) + b) * [[1, 0], [0, 1], [1, 1]], for any sizes but the 3 that the constant fixes.
func.func @forward(%x: tensor<?x?xf32>, %w: tensor<?x?xf32> {tilewright.constant},
                   %b: tensor<?xf32> {tilewright.constant}) -> tensor<?x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %w, %c0 : tensor<?x?xf32>
  %k = tensor.dim %w, %c1 : tensor<?x?xf32>
  %kn = tensor.empty(%k, %n) : tensor<?x?xf32>
  %wt = linalg.transpose ins(%w : tensor<?x?xf32>) outs(%kn : tensor<?x?xf32>) permutation = [1, 0]
  %mn = tensor.empty(%m, %n) : tensor<?x?xf32>
  %biases = linalg.broadcast ins(%b : tensor<?xf32>) outs(%mn : tensor<?x?xf32>) dimensions = [0]
  %sums = linalg.matmul ins(%x, %wt : tensor<?x?xf32>, tensor<?x?xf32>) outs(%biases : tensor<?x?xf32>) -> tensor<?x?xf32>
  %floor = linalg.fill ins(%zero : f32) outs(%mn : tensor<?x?xf32>) -> tensor<?x?xf32>
  %hidden = linalg.max ins(%sums, %floor : tensor<?x?xf32>, tensor<?x?xf32>) outs(%mn : tensor<?x?xf32>) -> tensor<?x?xf32>
  %mix = arith.constant dense<[[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]> : tensor<3x2xf32>
  %m2 = tensor.empty(%m) : tensor<?x2xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%m2 : tensor<?x2xf32>) -> tensor<?x2xf32>
  %y = linalg.matmul ins(%hidden, %mix : tensor<?x?xf32>, tensor<3x2xf32>) outs(%zeros : tensor<?x2xf32>) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

func.func @accumulate(%a: tensor<13x7xf32>, %b: tensor<7x19xf32>, %c: tensor<13x19xf32>) -> tensor<13x19xf32> {
  %sums = linalg.matmul ins(%a, %b : tensor<13x7xf32>, tensor<7x19xf32>) outs(%c : tensor<13x19xf32>) -> tensor<13x19xf32>
  return %sums : tensor<13x19xf32>
}

// One kernel, whose last vector hangs over the end of each row of %scales and of the result.
func.func @scale(%a: tensor<2x5xf32>, %b: tensor<5x21xf32>, %scales: tensor<2x21xf32>) -> tensor<2x21xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x21xf32>
  %sums = linalg.matmul ins(%a, %b : tensor<2x5xf32>, tensor<5x21xf32>) outs(%zeros : tensor<2x21xf32>) -> tensor<2x21xf32>
  %scaled = arith.mulf %sums, %scales : tensor<2x21xf32>
  return %scaled : tensor<2x21xf32>
}

func.func @rectify(%a: tensor<2x5xf32>, %b: tensor<5x21xf32>) -> tensor<2x21xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x21xf32>
  %sums = linalg.matmul ins(%a, %b : tensor<2x5xf32>, tensor<5x21xf32>) outs(%zeros : tensor<2x21xf32>) -> tensor<2x21xf32>
  %positive = arith.maximumf %sums, %zeros : tensor<2x21xf32>
  return %positive : tensor<2x21xf32>
}
