// Two dense layers with a ReLU between them: 64 features in, 32 hidden units, 10 scores out, for any batch.
#each = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>

func.func @forward(%x: tensor<?x64xf32>,
                   %w1: tensor<64x32xf32> {tilewright.constant}, %b1: tensor<32xf32> {tilewright.constant},
                   %w2: tensor<32x10xf32> {tilewright.constant}, %b2: tensor<10xf32> {tilewright.constant})
    -> tensor<?x10xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %x, %c0 : tensor<?x64xf32>

  %empty1 = tensor.empty(%batch) : tensor<?x32xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty1 : tensor<?x32xf32>) -> tensor<?x32xf32>
  %layer1 = linalg.matmul ins(%x, %w1 : tensor<?x64xf32>, tensor<64x32xf32>)
                          outs(%zeros : tensor<?x32xf32>) -> tensor<?x32xf32>
  %hidden = linalg.generic {indexing_maps = [#each, #column, #each], iterator_types = ["parallel", "parallel"]}
      ins(%layer1, %b1 : tensor<?x32xf32>, tensor<32xf32>) outs(%empty1 : tensor<?x32xf32>) {
  ^bb0(%sum: f32, %bias: f32, %unused: f32):
    %biased = arith.addf %sum, %bias : f32
    %relu = arith.maximumf %biased, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<?x32xf32>

  // The second layer starts its sums from the bias.
  %empty2 = tensor.empty(%batch) : tensor<?x10xf32>
  %biases = linalg.broadcast ins(%b2 : tensor<10xf32>) outs(%empty2 : tensor<?x10xf32>) dimensions = [0]
  %layer2 = linalg.matmul ins(%hidden, %w2 : tensor<?x32xf32>, tensor<32x10xf32>)
                          outs(%biases : tensor<?x10xf32>) -> tensor<?x10xf32>
  return %layer2 : tensor<?x10xf32>
}
