#include "matmul/request.h"

#include <algorithm>
#include <cinttypes>

#include "contract/select.h"
#include "matmul/observer.h"
#include "matmul/walker.h"
#include "threads/parallel.h"

namespace tilewright::detail {
namespace {

/// Whether an input's extent along a batch dimension suits out's.
bool serves(int64_t input, int64_t out) { return input == 1 || input == out; }

bool same_elements(const Operand& a, const Operand& b) {
  return a.data == b.data && size_of(a.type) == size_of(b.type) && a.batch_stride == b.batch_stride &&
         a.rows.inner == b.rows.inner && a.columns.inner == b.columns.inner;
}

}  // namespace

ViewRegion::ViewRegion(const char* view_name, const AnyView& view)
    : Region{view_name, view.data, size_of(view.type), std::clamp(view.rank, 0, 4), nullptr, nullptr},
      shape_{view.outer_extent, view.shape[0], view.shape[1], view.shape[2]},
      strides_{view.outer_stride, view.strides[0], view.strides[1], view.strides[2]} {
  shape = std::end(shape_) - rank;
  strides = std::end(strides_) - rank;
}

Status Request::check_one(Region region, bool may_move) const {
  const bool has_no_data_yet = purpose_ == Purpose::prepare && may_move && region.data == nullptr;
  if (purpose_ == Purpose::measure || has_no_data_yet) region.data = this;  // any aligned address
  return check_region(operation_, region);
}

Status Request::begin(ElementType lhs_type, const Region& out_region) {
  out_region_ = out_region;
  TILEWRIGHT_TRY(check_context(operation_, context_));
  TILEWRIGHT_TRY(check_one(out_region, true));
  TILEWRIGHT_TRY(check_distinct_elements(operation_, out_region));
  entry = table_.find(lhs_type);
  if (entry == nullptr) return no_usable_isa(operation_);
  movers = table_.usable_movers();
  return {};
}

Status Request::check_input(const Region& input, bool is_factor) const {
  TILEWRIGHT_TRY(check_one(input, is_factor));
  const bool has_addresses =
      purpose_ != Purpose::measure && input.data != nullptr && out_region_.data != nullptr;
  return has_addresses ? check_disjoint(operation_, out_region_, input) : Status();
}

Status Request::describe(const AnyView& lhs, const AnyRhs& rhs, const AnyView& result) {
  AnyView shaped = rhs.plain;
  if (rhs.packed != nullptr) {
    const PackedLayout& layout = rhs.packed->layout;
    shaped = View<const float, 2>{nullptr, {layout.k, layout.n}};
    shaped.type = layout.type;
  }
  if (shaped.type != table_.rhs || !multiplies(lhs.type, shaped.type, result.type)) {
    return Status::error(StatusCode::invalid_argument, "%s: cannot multiply %s by %s into %s", operation_,
                         name_of(lhs.type), name_of(shaped.type), name_of(result.type));
  }
  TILEWRIGHT_TRY(describe_all_but_rhs(lhs, shaped, result, lhs.type));
  if (rhs.packed != nullptr) return describe_packed(*rhs.packed);
  contraction.rhs = operand_of(rhs.plain);
  return check_input(ViewRegion("rhs", shaped), true);
}

Status Request::describe_all_but_rhs(const AnyView& lhs, const AnyView& shaped, const AnyView& result,
                                     ElementType entry_lhs) {
  const ViewRegion left("lhs", lhs);
  const ViewRegion right("rhs", shaped);
  const ViewRegion& product = out_view_.emplace("out", result);
  for (const ViewRegion* region : {&left, &right, &product}) {
    if (region->rank >= 2 && region->rank <= most_rank) continue;
    return Status::error(StatusCode::invalid_argument,
                         "%s: %s has rank %d but must be a matrix or a batch of them", operation_,
                         region->name, region->rank);
  }
  if (lhs.shape[2] != shaped.shape[1]) {
    return Status::error(StatusCode::invalid_argument, "%s: lhs is %s but rhs is %s", operation_,
                         ListText(left).c_str(), ListText(right).c_str());
  }
  const auto serves_batch = [&](const AnyView& input) {
    return serves(input.shape[0], result.shape[0]) && serves(input.outer_extent, result.outer_extent);
  };
  if (result.shape[1] != lhs.shape[1] || result.shape[2] != shaped.shape[2] || !serves_batch(lhs) ||
      !serves_batch(shaped)) {
    return Status::error(StatusCode::invalid_argument, "%s: lhs is %s and rhs is %s but out is %s",
                         operation_, ListText(left).c_str(), ListText(right).c_str(),
                         ListText(product).c_str());
  }
  TILEWRIGHT_TRY(begin(entry_lhs, product));
  TILEWRIGHT_TRY(check_input(left, true));
  contraction.batch = result.shape[0];
  contraction.extent[kM] = result.shape[1];
  contraction.extent[kN] = result.shape[2];
  contraction.extent[kK] = lhs.shape[2];
  contraction.lhs = operand_of(lhs);
  out = operand_of(result);
  return {};
}

Status Request::describe_packed(const PackedMatrix& packed) {
  PackedSize size = {};
  TILEWRIGHT_TRY(measure_packed(operation_, packed.layout, size));
  TILEWRIGHT_TRY(check_input(bytes_region("the packed rhs", packed.data, size.bytes), true));
  contraction.rhs = operand_of(packed);
  contraction.prepacked = true;
  layout_ = &packed.layout;
  return {};
}

Status Request::check_line(const char* name, const AnyView& line, int64_t count, const char* of_what) const {
  const ViewRegion region(name, line);
  if (line.rank < 1 || line.outer_extent != 1 || line.shape[0] != 1 || line.shape[1] != 1 ||
      line.shape[2] != count) {
    return Status::error(StatusCode::invalid_argument, "%s: %s is %s but out has %" PRId64 " %s", operation_,
                         name, ListText(region).c_str(), count, of_what);
  }
  return check_input(region);
}

Status Request::check_like_out(const char* name, const AnyView& view, ElementType type) const {
  const ViewRegion region(name, view);
  if (view.type != type) {
    return Status::error(StatusCode::invalid_argument, "%s: %s is %s but must be %s", operation_, name,
                         name_of(view.type), name_of(type));
  }
  const int64_t outer_extent = out_region_.rank == 4 ? out_region_.shape[0] : 1;
  if (view.shape[1] != contraction.extent[kM] || view.shape[2] != contraction.extent[kN] ||
      !serves(view.shape[0], contraction.batch) || !serves(view.outer_extent, outer_extent)) {
    return Status::error(StatusCode::invalid_argument, "%s: %s is %s but out is %s", operation_, name,
                         ListText(region).c_str(), ListText(out_region_).c_str());
  }
  const bool is_out = same_elements(operand_of(view), out) &&
                      (outer_extent <= 1 || outer_stride_of(view) == out_region_.strides[0]);
  return is_out ? check_one(region, true) : check_input(region);
}

Status Request::plan() {
  if (out_region_.empty()) return {};
  const MatmulRule* rule = select_rule(entry->rules, contraction);
  if (rule == nullptr) {
    return Status::error(StatusCode::unsupported,
                         "%s: rhs is packed as %.4s in tiles of %d x %d, which the %s kernels cannot read; "
                         "unpack_rhs and pack_rhs convert it",
                         operation_, layout_->order, layout_->tile_k, layout_->tile_n, name_of(entry->isa));
  }
  if (layout_ != nullptr) contraction.rhs.padded = layout_->tile_k % rule->tile[kK] == 0;
  // The out of an mmt4d has more dimensions than its request allows a view.
  if (observes_shapes() && purpose_ != Purpose::measure && out_region_.rank <= most_rank)
    report_shape(shape_of(contraction, out, entry->describe(*rule)));
  if (rule->transposes) epilogue_.value.transpose(contraction);
  // Kernels cover a tile of any height, so a lhs that is cut already keeps its own.
  if (contraction.lhs.rows.tile != 0) {
    rule = &recut_.emplace(*rule);
    recut_.value.tile[kM] = contraction.lhs.rows.tile;
  }
  rule_ = rule;
  const int64_t bytes = blocking_.emplace(contraction, *rule, thread_limit(context_)).workspace_bytes;
  // A workspace that is too small would be so in every call.
  const bool checks_workspace = purpose_ == Purpose::prepare && context_.workspace != nullptr;
  return checks_workspace ? Scratch().acquire(operation_, context_, bytes) : Status();
}

Status Request::run(std::size_t* workspace_bytes) const {
  if (workspace_bytes == nullptr) return rule_ != nullptr ? walk_with_scratch(contraction) : Status();
  *workspace_bytes = rule_ != nullptr ? reported_size(blocking_.value.workspace_bytes) : 0;
  return {};
}

Status Request::run_at(Address lhs, Address rhs, Address result) const {
  if (rule_ == nullptr) return {};
  Contraction placed = contraction;
  Epilogue epilogue = epilogue_.value;
  epilogue.point_at(placed, lhs, rhs, result);
  if (placed.quantization == nullptr || !placed.quantization->column_sums) return walk_with_scratch(placed);
  // They lie behind the tiles of a packed rhs.
  Quantization quantization = *placed.quantization;
  quantization.column_sums->data += rhs - contraction.rhs.data;
  placed.quantization = &quantization;
  return walk_with_scratch(placed);
}

Status Request::walk_with_scratch(const Contraction& placed) const {
  const Blocking& blocking = blocking_.value;
  Scratch scratch;
  if (blocking.workspace_bytes > 0)
    TILEWRIGHT_TRY(scratch.acquire(operation_, context_, blocking.workspace_bytes));
  walk(placed, {rule_, entry->kernels, movers}, blocking, context_, scratch.data());
  return {};
}

}  // namespace tilewright::detail
