#include "weights/file.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "contract/matmul_table.h"
#include "os/mapped_file.h"
#include "os/memory.h"

namespace tilewright::detail {
namespace {

constexpr StatusCode kInvalid = StatusCode::invalid_argument;

std::unique_ptr<void, Free> allocate_lines(std::size_t bytes) {
  return std::unique_ptr<void, Free>(os::allocate_lines(bytes));
}

Status no_memory(std::size_t bytes) {
  return Status::error(StatusCode::out_of_memory, "cannot allocate %zu bytes", bytes);
}

/// The first cache line of an allocation, whose others hold the matrix.
struct Repacked {
  PackedMatrix matrix;
  std::size_t bytes;
};
static_assert(sizeof(Repacked) <= kCacheLine);

}  // namespace

Status about(std::string_view subject, const Status& cause) {
  char text[150] = {};
  std::copy_n(subject.begin(), std::min(subject.size(), sizeof text - 1), text);
  return Status::error(cause.code(), "weights: %s: %s", text, cause.message());
}

struct WeightsFile {
  WeightsFile() = default;
  WeightsFile(const WeightsFile&) = delete;
  ~WeightsFile() {
    for (std::atomic<Repacked*>& copy : repacked) Free()(copy.load());
    std::free(repacked.data());
  }

  Status read(const void* start, std::size_t bytes) {
    const Result<std::size_t> length = header_bytes(start, bytes);
    if (!length.ok()) return length.status();
    const char* text = static_cast<const char*>(start) + kLengthBytes;
    data = text + *length;
    TILEWRIGHT_TRY(header.read({text, *length}, static_cast<int64_t>(bytes - kLengthBytes - *length)));
    const std::size_t count = header.tensors().size(), size = (count + 1) * sizeof repacked[0];
    auto* copies = static_cast<std::atomic<Repacked*>*>(std::malloc(size));
    if (copies == nullptr) return no_memory(size);
    std::uninitialized_value_construct_n(copies, count);
    repacked = {copies, count};
    return {};
  }

  os::MappedFile mapping;
  WeightsHeader header;
  const char* data = nullptr;
  std::span<std::atomic<Repacked*>> repacked;  // one for each tensor
};

namespace {

WeightsFile* make_file() {
  void* memory = std::malloc(sizeof(WeightsFile));
  return memory == nullptr ? nullptr : std::construct_at(static_cast<WeightsFile*>(memory));
}

const StoredTensor* find_stored(const WeightsFile* file, std::string_view name) {
  return file == nullptr ? nullptr : file->header.find_tensor(name);
}

Status no_such_tensor() { return Status::error(kInvalid, "there is no such tensor"); }

Status needs_block_rhs(const BlockLayout& layout) {
  return Status::error(kInvalid, "it is block-quantized as %s; read it as a block rhs",
                       name_of(layout.format));
}

Status check_plain(const WeightsFile* file, const StoredTensor* stored) {
  if (stored == nullptr) return no_such_tensor();
  if (stored->blocks) return needs_block_rhs(*stored->blocks);
  if (stored->packed) {
    return Status::error(kInvalid,
                         "it is packed; read it as a rhs, or give it to `tilewright pack --exclude`");
  }
  if (!stored->dtype->type) {
    return Status::error(StatusCode::unsupported, "it is %s, which has no view", stored->dtype->name);
  }
  const int bytes = size_of(*stored->dtype->type);
  if (reinterpret_cast<std::uintptr_t>(file->data + stored->begin) % bytes == 0) return {};
  return Status::error(StatusCode::bad_file,
                       "it is not aligned to %d bytes; `tilewright pack` aligns every tensor", bytes);
}

/// The same matrix in `layout`, written to `memory`, which has room for it.
Status repack(const MatmulTable& table, const PackedMatrix& from, const PackedLayout& layout, void* memory,
              const Context& context) {
  const auto bytes = static_cast<std::size_t>(layout.k * layout.n * size_of(layout.type));
  const auto plain = allocate_lines(bytes);
  if (!plain) return no_memory(bytes);
  const AnyView matrix = matrix_view(plain.get(), layout.type, layout.k, layout.n);
  TILEWRIGHT_TRY(unpack_rhs(table, from, matrix));
  return pack_rhs(table, matrix, layout, memory, *packed_bytes(layout), context);
}

Result<PackedMatrix> usable_rhs(const WeightsFile* file, const StoredTensor* stored, const MatmulTable& table,
                                const Context& context) {
  if (stored == nullptr) return no_such_tensor();
  if (stored->blocks) return needs_block_rhs(*stored->blocks);
  if (!stored->packed)
    return Status::error(kInvalid, "it is not packed; use `tilewright pack`, or pack_rhs on the tensor");
  const PackedMatrix as_stored = {*stored->packed, file->data + stored->begin};
  if (as_stored.layout.type != table.rhs) {
    return Status::error(kInvalid, "it is %s, not %s", name_of(as_stored.layout.type), name_of(table.rhs));
  }
  TILEWRIGHT_TRY(
      check_packed("rhs", table.rhs, as_stored.layout, as_stored.data, stored->end - stored->begin));
  const Result<PackedLayout> wanted = preferred_layout(table, as_stored.layout.k, as_stored.layout.n);
  if (!wanted.ok()) return wanted.status();
  if (*wanted == as_stored.layout) return as_stored;

  std::atomic<Repacked*>& slot = file->repacked[stored - file->header.tensors().data()];
  Repacked* kept = slot.load();
  if (kept != nullptr) return kept->matrix;
  const std::size_t bytes = *packed_bytes(*wanted);
  auto memory = allocate_lines(kCacheLine + bytes);
  if (!memory) return no_memory(bytes);
  void* tiles = static_cast<char*>(memory.get()) + kCacheLine;
  TILEWRIGHT_TRY(repack(table, as_stored, *wanted, tiles, context));
  auto* made = std::construct_at(static_cast<Repacked*>(memory.get()), Repacked{{*wanted, tiles}, bytes});
  if (!slot.compare_exchange_strong(kept, made)) return kept->matrix;  // another thread was first
  return static_cast<Repacked*>(memory.release())->matrix;
}

Status check_has_blocks(const StoredTensor* stored) {
  if (stored == nullptr) return no_such_tensor();
  if (stored->blocks) return {};
  return Status::error(kInvalid, "it is not block-quantized but %s %s; read it as a %s",
                       stored->packed ? "packed" : "plain",
                       stored->packed ? name_of(stored->packed->type) : stored->dtype->name,
                       stored->packed ? "rhs" : "tensor");
}

}  // namespace

void CloseWeights::operator()(WeightsFile* file) const noexcept {
  std::destroy_at(file);
  std::free(file);
}

Result<PlainTensor> find_plain(const WeightsFile* file, std::string_view name) {
  const StoredTensor* stored = find_stored(file, name);
  if (const Status status = check_plain(file, stored); !status.ok()) return about(name, status);
  return PlainTensor{file->data + stored->begin, *stored->dtype->type, stored->shape};
}

Result<const void*> find_tensor(const WeightsFile* file, std::string_view name, ElementType type,
                                std::size_t rank, int64_t* shape, int64_t* strides) noexcept {
  const Result<PlainTensor> found = find_plain(file, name);
  if (!found.ok()) return found.status();
  if (found->type != type || found->shape.size() != rank) {
    return about(name, Status::error(kInvalid, "it is %s of rank %zu, not %s of rank %zu",
                                     name_of(found->type), found->shape.size(), name_of(type), rank));
  }
  int64_t stride = 1;
  for (std::size_t d = rank; d-- > 0; stride *= shape[d]) {
    shape[d] = found->shape[d];
    strides[d] = stride;
  }
  return found->data;
}

Result<PackedMatrix> find_rhs(const WeightsFile* file, const MatmulTable& table, std::string_view name,
                              const Context& context) noexcept {
  const Result<PackedMatrix> found = usable_rhs(file, find_stored(file, name), table, context);
  if (!found.ok()) return about(name, found.status());
  return found;
}

Result<BlockMatrix> find_stored_blocks(const WeightsFile* file, std::string_view name) {
  const StoredTensor* stored = find_stored(file, name);
  if (const Status status = check_has_blocks(stored); !status.ok()) return about(name, status);
  return BlockMatrix{*stored->blocks, file->data + stored->begin};
}

Result<BlockMatrix> find_blocks(const WeightsFile* file, std::string_view name,
                                const BlockTable* (*table_of)(BlockFormat)) noexcept {
  Result<BlockMatrix> found = find_stored_blocks(file, name);
  if (!found.ok()) return found;
  found->table = table_of(found->layout.format);
  const Status status = check_blocks("block_rhs", *found, *packed_block_bytes(found->layout));
  return status.ok() ? found : about(name, status);
}

}  // namespace tilewright::detail

namespace tilewright {

Result<Weights> Weights::open(const char* path) noexcept {
  if (path == nullptr) return Status::error(StatusCode::invalid_argument, "weights: the path is null");
  Weights weights;
  weights.file_.reset(detail::make_file());
  detail::WeightsFile* file = weights.file_.get();
  Status status = file == nullptr ? detail::no_memory(sizeof *file) : file->mapping.open(path);
  if (status.ok()) status = file->read(file->mapping.data(), file->mapping.size());
  if (!status.ok()) return detail::about(path, status);
  return weights;
}

Result<Weights> Weights::from_bytes(const void* data, std::size_t bytes) noexcept {
  if (bytes != 0 && (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % 8 != 0)) {
    return Status::error(StatusCode::invalid_argument, "weights: the bytes are null or not aligned to 8");
  }
  Weights weights;
  weights.file_.reset(detail::make_file());
  const Status status =
      weights.file_ ? weights.file_->read(data, bytes) : detail::no_memory(sizeof *weights.file_);
  if (!status.ok()) return detail::about("the file in memory", status);
  return weights;
}

std::size_t Weights::tensor_count() const noexcept { return file_ ? file_->header.tensors().size() : 0; }

std::string_view Weights::tensor_name(std::size_t index) const noexcept {
  return index < tensor_count() ? file_->header.tensors()[index].name : std::string_view();
}

bool Weights::contains(std::string_view name) const noexcept {
  return detail::find_stored(file_.get(), name) != nullptr;
}

std::optional<BlockLayout> Weights::block_layout(std::string_view name) const noexcept {
  const detail::StoredTensor* stored = detail::find_stored(file_.get(), name);
  return stored != nullptr ? stored->blocks : std::nullopt;
}

bool Weights::is_packed(std::string_view name) const noexcept {
  const detail::StoredTensor* stored = detail::find_stored(file_.get(), name);
  return stored != nullptr && stored->packed;
}

std::optional<std::string_view> Weights::metadata(std::string_view key) const noexcept {
  const detail::MetadataEntry* entry = file_ ? file_->header.find_metadata(key) : nullptr;
  return entry != nullptr ? std::optional(entry->value) : std::nullopt;
}

std::size_t Weights::repacked_bytes() const noexcept {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < tensor_count(); ++i) {
    if (const detail::Repacked* copy = file_->repacked[i].load()) bytes += copy->bytes;
  }
  return bytes;
}

}  // namespace tilewright
