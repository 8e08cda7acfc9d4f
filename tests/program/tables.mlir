// Also named @forward. Returns table[keys] / divisor, and a copy of the keys.
#each = affine_map<(i) -> (i)>

func.func @forward(%keys: tensor<21xi64>, %divisor: i32) -> (tensor<21xi64>, tensor<21xi32>) {
  %table = arith.constant dense<[10, -20, 30, -40]> : tensor<4xi32>
  %empty = tensor.empty() : tensor<21xi32>
  %found = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%keys : tensor<21xi64>) outs(%empty : tensor<21xi32>) {
  ^bb0(%key: i64, %unused: i32):
    %at = arith.index_cast %key : i64 to index
    %value = tensor.extract %table[%at] : tensor<4xi32>
    %quotient = arith.divsi %value, %divisor : i32
    linalg.yield %quotient : i32
  } -> tensor<21xi32>
  return %keys, %found : tensor<21xi64>, tensor<21xi32>
}
