#include "c_api/convert.h"
#include "weights/file.h"

namespace tilewright::detail {
namespace {

using c_api::require;

Status hand_over(Result<Weights> opened, tilewright_weights** weights) {
  TILEWRIGHT_TRY(require("weights", "the pointer to the result", static_cast<const void*>(weights)));
  *weights = nullptr;
  TILEWRIGHT_TRY(opened.status());
  void* memory = std::malloc(sizeof **weights);
  if (memory == nullptr) return Status::error(StatusCode::out_of_memory, "weights: cannot allocate memory");
  *weights = std::construct_at(static_cast<tilewright_weights*>(memory));
  (*weights)->weights = *std::move(opened);
  return {};
}

Status find_view(const tilewright_weights* weights, const char* name, tilewright_view* view) {
  TILEWRIGHT_TRY(require_all(weights, name, view));
  const Result<PlainTensor> found = find_plain(weights->weights.file(), name);
  if (found.ok()) {
    *view = {found->data, static_cast<int>(found->type), static_cast<int>(found->shape.size()),
             found->shape.data(), nullptr};
  }
  return found.status();
}

}  // namespace

Status require_all(const tilewright_weights* weights, const char* name, const void* result) {
  TILEWRIGHT_TRY(require("weights", "the handle", weights));
  TILEWRIGHT_TRY(require("weights", "the name", name));
  return require("weights", "the pointer to the result", result);
}

tilewright_status find_rhs_for_c(const tilewright_weights* weights, const MatmulTable& table,
                                 const char* name, const tilewright_context* context,
                                 tilewright_packed_rhs* packed) {
  if (const Status status = require_all(weights, name, packed); !status.ok()) return c_api::to_c(status);
  const Result<PackedMatrix> found =
      find_rhs(weights->weights.file(), table, name, c_api::context_of(context));
  if (found.ok()) *packed = {c_api::to_c(found->layout), found->data, *packed_bytes(found->layout)};
  return c_api::to_c(found.status());
}

}  // namespace tilewright::detail

using tilewright::Weights;
using tilewright::c_api::to_c;

tilewright_status tilewright_weights_open(const char* path, tilewright_weights** weights) {
  return to_c(tilewright::detail::hand_over(Weights::open(path), weights));
}

tilewright_status tilewright_weights_from_bytes(const void* data, size_t bytes,
                                                tilewright_weights** weights) {
  return to_c(tilewright::detail::hand_over(Weights::from_bytes(data, bytes), weights));
}

void tilewright_weights_close(tilewright_weights* weights) {
  if (weights != nullptr) std::destroy_at(weights);
  std::free(weights);
}

size_t tilewright_weights_tensor_count(const tilewright_weights* weights) {
  return weights == nullptr ? 0 : weights->weights.tensor_count();
}

const char* tilewright_weights_tensor_name(const tilewright_weights* weights, size_t index) {
  return weights == nullptr ? nullptr : tilewright::detail::c_str(weights->weights.tensor_name(index));
}

const char* tilewright_weights_metadata(const tilewright_weights* weights, const char* key) {
  if (weights == nullptr || key == nullptr) return nullptr;
  return weights->weights.metadata(key).value_or(std::string_view()).data();
}

bool tilewright_weights_contains(const tilewright_weights* weights, const char* name) {
  return weights != nullptr && name != nullptr && weights->weights.contains(name);
}

bool tilewright_weights_is_packed(const tilewright_weights* weights, const char* name) {
  return weights != nullptr && name != nullptr && weights->weights.is_packed(name);
}

size_t tilewright_weights_repacked_bytes(const tilewright_weights* weights) {
  return weights == nullptr ? 0 : weights->weights.repacked_bytes();
}

tilewright_status tilewright_weights_tensor(const tilewright_weights* weights, const char* name,
                                            tilewright_view* view) {
  return to_c(tilewright::detail::find_view(weights, name, view));
}
