#include "block_packing/destination.h"

#include <cinttypes>
#include <cstdlib>
#include <cstring>

#include "contract/isa.h"
#include "os/memory.h"

namespace tilewright::detail {
namespace {

consteval bool sources_are_sound() {
  for (const BlockFormatRow& row : kBlockFormats) {
    const BlockSource& source = source_of(row.format);
    if (source.format != row.format || (source.bytes == 0) != (row.block == 0)) return false;
    for (const SourcePlane& plane : source.planes) {
      if (plane.run != 1 && plane.run % kQuad != 0) return false;
    }
  }
  return true;
}
static_assert(sources_are_sound(),
              "kBlockSources must have a row for each of kBlockFormats, and a run must be 1 or whole quads");

}  // namespace

Status check_parts(const char* operation, const void* array, std::size_t size) {
  if (array != nullptr && size != 0) return {};
  return Status::error(StatusCode::invalid_argument, "%s: the list of parts is empty or null", operation);
}

Status Destination::plan(const char* operation, const BlockPacker* packer, const BlockLayout& layout,
                         const BlockMemory* memory, const Context& context) {
  TILEWRIGHT_TRY(check_context(operation, context));
  TILEWRIGHT_TRY(measure_blocks(operation, layout, bytes_));
  if (packer == nullptr) {
    return Status::error(
        StatusCode::unsupported,
        "%s: the matrix is %s, which is not among the formats that the app named for packing", operation,
        name_of(layout.format));
  }
  if (!contains(usable_isas(), packer->isa)) return no_usable_isa(operation);
  operation_ = operation;
  kernels_ = &packer->variants[variant_of(layout)];
  layout_ = layout;
  context_ = context;
  end_ = layout.n;
  panel_bytes_ = panel_bytes_of(layout);
  if (memory == nullptr) return {};

  const int64_t all_panels = ceil_div(layout.n, kPanelColumns);
  if (memory->first_panel < 0 || memory->first_panel > all_panels || memory->most_panels < 0) {
    return Status::error(StatusCode::invalid_argument, "%s: the band is not among the %" PRId64 " panels",
                         operation, all_panels);
  }
  const int64_t panels = std::min(memory->most_panels, all_panels - memory->first_panel);
  first_ = memory->first_panel * kPanelColumns;
  end_ = std::min(first_ + panels * kPanelColumns, layout.n);
  bytes_ = panels * panel_bytes_;
  data_ = memory->data;
  is_callers_ = true;
  return check_block_memory(operation, data_, memory->bytes, bytes_);
}

Status Destination::check_source(const Region& source) const {
  TILEWRIGHT_TRY(check_region(operation_, source));
  if (!is_callers_) return {};
  return check_disjoint(operation_, bytes_region("the packed memory", data_, bytes_), source);
}

Status Destination::open() {
  if (!is_callers_) {
    owned_.reset(os::allocate_lines(bytes_));
    if (!owned_) {
      return Status::error(StatusCode::out_of_memory, "%s: cannot allocate %" PRId64 " bytes", operation_,
                           bytes_);
    }
    data_ = owned_.get();
  }
  if (bytes_ != 0 && end_ % kPanelColumns != 0)
    std::memset(static_cast<std::byte*>(data_) + bytes_ - panel_bytes_, 0, panel_bytes_);
  return {};
}

BlockMatrix Destination::finish() { return {layout_, is_callers_ ? data_ : owned_.release()}; }

void Destination::aim(PackArguments& arguments, int64_t column, int64_t first_k, int64_t depth) const {
  const BlockCoding coding = coding_of(layout_);
  const int64_t block = block_of(layout_);
  const int64_t groups = block / coding.group;
  const int64_t lane = column % kPanelColumns;
  const Address start = address_of(data_) + (column - first_) / kPanelColumns * panel_bytes_ +
                        first_k / block * coding.block_bytes(groups);
  arguments.to_scales = start + lane * size_of(coding.scale_type);
  arguments.to_shifts = start + coding.shifts_at() + lane * size_of(coding.shift_type());
  arguments.to_sub_scales = start + coding.sub_scales_at() + lane;
  arguments.to_sub_offsets = start + coding.sub_offsets_at(groups) + lane;
  arguments.to_codes = start + coding.codes_at(groups) + lane * kQuad;
  for (int i = 0; i < std::ssize(arguments.block_strides); ++i)
    arguments.block_strides[i] = static_cast<int32_t>(coding.block_bytes(groups) >> i);
  arguments.blocks = static_cast<int32_t>(ceil_div(depth, block));
  arguments.groups = static_cast<int32_t>(groups);
  arguments.depth = static_cast<int32_t>(depth);
}

}  // namespace tilewright::detail
