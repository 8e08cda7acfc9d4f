func.func @f() -> tensor<3xindex> {
  %0 = tensor.generate {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<3xindex>
  return %0 : tensor<3xindex>
}
