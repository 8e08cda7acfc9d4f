// The part of a piece's walk that converts the lhs and accounts for zero points.
//
// With a for the lhs as the kernels read it and za for its zero point, both moved by the same offset:
//
//   sum (a - za)(b - zb)  =  sum ab  -  za * sum b  -  zb * sum a  +  K * za * zb
//
// So the kernels multiply the raw numbers, and three rank-one terms correct each tile. All of it wraps at 32
// bits, so the result is exact whenever it fits.
#include "matmul/piece_walker.h"

namespace tilewright::detail {
namespace {

/// The line whose value for index `first` is at `memory`.
Line line_in(Address memory, int64_t first) { return Line{memory, 1}.from(-first); }

}  // namespace

void PieceWalker::prepare_zero_points() {
  lhs_zero_ = {address_of(zero_sums), 0};
  if (blocking_.finds_column_sums) {
    Dim ones = {blocking_.tile[kK], 0, 1};
    fill(strategy_.movers.of(rule_.kernel_lhs), 1, pointer_to(scratch_ + blocking_.buffers.lhs_ones), &ones,
         1);
  }
  const Quantization* quantization = contraction_.quantization;
  if (quantization == nullptr) return;
  if (quantization->rhs_zero) {
    Dim ones = {rule_.columns[rule_.column_sizes - 1] * blocking_.tile[kK], 0, 1};
    fill(strategy_.movers.of(rhs_.source.type), 1, pointer_to(scratch_ + blocking_.buffers.rhs_ones), &ones,
         1);
  }
  lhs_scale_ = quantization->lhs_scale;
  if (quantization->lhs_zero) lhs_zero_ = *quantization->lhs_zero;
  if (!quantization->find_lhs_scale) return;

  const Span rows = piece_[kM];
  lhs_scale_ = line_in(scratch_ + blocking_.buffers.found_scales, rows.first);
  lhs_zero_ = line_in(scratch_ + blocking_.buffers.found_zeros, rows.first);
  // The two lines hold each row's least and greatest value until every block of k has been seen.
  const Rows most = for_each_row(lhs_scale_.from(rows.first));
  const Rows least = for_each_row(lhs_zero_.from(rows.first));
  for (const Rows& line : {least, most}) {
    Dim zeros = {rows.size, 0, 1};
    fill(strategy_.movers.of(ElementType::f32), 0, pointer_to(line.data), &zeros, 1);
  }
  const StageCall call = {.from = rows_of(lhs_.source, rows.first, 0),
                          .row_scale = most,
                          .row_zero = least,
                          .lowest = lowest_of(quantization->quantize_to)};
  run_stage(helper(kFindRanges), call, rows.size, contraction_.extent[kK]);
  run_stage(helper(kFindScales), call, rows.size, 1);
}

void PieceWalker::convert_lhs(Span rows, Span depth) {
  Operand source = lhs_.source;
  if (blocking_.gathers_lhs) {
    source =
        row_major_operand(scratch_ + blocking_.buffers.lhs_gathered, source.type, rows, depth, depth.size);
    copy_block(strategy_.movers, lhs_.source, source, rows, depth);
  }
  lhs_.current =
      row_major_operand(scratch_ + blocking_.buffers.lhs, rule_.kernel_lhs, rows, depth, blocking_.lhs_row);
  const Quantization* quantization = contraction_.quantization;
  run_stage(helper(kConvertLhs),
            {.from = rows_of(source, rows.first, depth.first),
             .to = rows_of(lhs_.current, rows.first, depth.first),
             .row_scale = for_each_row(lhs_scale_.from(rows.first)),
             .row_zero = for_each_row(lhs_zero_.from(rows.first)),
             .offset = blocking_.lhs_offset,
             .lowest = quantization != nullptr ? lowest_of(quantization->quantize_to) : 0},
            rows.size, depth.size);
  const int64_t padding = round_up(depth.size, blocking_.tile[kK]) - depth.size;
  if (padding > 0) zero_block(strategy_.movers, lhs_.current, rows, {depth.end(), padding});
}

/// The sums of the rhs's columns and of the lhs's rows are one more row and column of tiles, against ones.
/// Whatever the order of blocks, a piece's first row and column of them come before the others that need
/// them.
void PieceWalker::add_line_sums(const Block& block) {
  const auto& [rows, columns, depth] = block.of;
  const auto& [tile_m, tile_n, tile_k] = blocking_.tile;
  const Span one = {0, 1};
  if (blocking_.finds_column_sums && rows.first == piece_[kM].first) {
    Input ones;
    ones.current = {scratch_ + blocking_.buffers.lhs_ones, rule_.kernel_lhs, true, {0}, {1, tile_k, 0}};
    const Operand sums =
        row_major_operand(scratch_ + blocking_.buffers.column_sums, rule_.sum, one, piece_[kN], 0);
    for (int64_t first = columns.first; first < columns.end(); first += tile_n) {
      const Span part = {first, std::min(tile_n, columns.end() - first)};
      multiply(ones, rhs_, one, part, depth, {depth.first == 0 ? nullptr : &sums, nullptr, &sums});
    }
  }
  const Quantization* quantization = contraction_.quantization;
  if (quantization != nullptr && quantization->rhs_zero && columns.first == piece_[kN].first) {
    Input ones;
    ones.current = {scratch_ + blocking_.buffers.rhs_ones, rhs_.source.type, true, {1, tile_k, 0}, {tile_k}};
    const Operand sums =
        row_major_operand(scratch_ + blocking_.buffers.row_sums, rule_.sum, piece_[kM], one, 1);
    for (int64_t first = rows.first; first < rows.end(); first += tile_m) {
      const Span part = {first, std::min(tile_m, rows.end() - first)};
      multiply(lhs_, ones, part, one, depth, {depth.first == 0 ? nullptr : &sums, nullptr, &sums});
    }
  }
}

void PieceWalker::subtract_zero_points(const Operand& sums, Span rows, Span columns) const {
  const Rows tile = rows_of(sums, rows.first, columns.first);
  const auto add = [&](int64_t factor, const Line& of_rows, int32_t offset, const Line& of_columns) {
    run_stage(helper(kAddProducts),
              {.from = tile,
               .to = tile,
               .other = for_each_column(of_columns.from(columns.first)),
               .row_zero = for_each_row(of_rows.from(rows.first)),
               .offset = offset,
               .factor = static_cast<int32_t>(factor)},
              rows.size, columns.size);
  };
  const Quantization* quantization = contraction_.quantization;
  if (blocking_.subtracts_lhs_zero) {
    add(-1, lhs_zero_, blocking_.lhs_offset,
        blocking_.finds_column_sums ? line_in(scratch_ + blocking_.buffers.column_sums, piece_[kN].first)
                                    : *quantization->column_sums);
  }
  if (quantization == nullptr || !quantization->rhs_zero) return;
  add(-1, line_in(scratch_ + blocking_.buffers.row_sums, piece_[kM].first), 0, *quantization->rhs_zero);
  if (blocking_.subtracts_lhs_zero)
    add(contraction_.extent[kK], lhs_zero_, blocking_.lhs_offset, *quantization->rhs_zero);
}

}  // namespace tilewright::detail
