#include "kernels/pack_unit.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cstddef>

#include "algorithms/block_fitting.h"
#include "algorithms/block_packing.h"
#include "halide/kernel_builder.h"

namespace tilewright::gen {
namespace {

using detail::BlockCoding;
using detail::kPanelColumns;
using detail::PackArguments;
using Halide::Expr;
using Halide::Func;
using Halide::ImageParam;
using Halide::Var;

/// A kernel for a strip, under construction. Each of the three public functions finishes it.
class StripKernel : public KernelBuilder {
 public:
  explicit StripKernel(const BlockLayout& layout)
      : source_(detail::source_of(layout.format)),
        coding_(detail::coding_of(layout)),
        fit_(detail::fit_of(layout)),
        columns_(integer("columns", offsetof(PackArguments, columns))),
        blocks_(integer("blocks", offsetof(PackArguments, blocks))),
        groups_(takes_any_block() ? integer("groups", offsetof(PackArguments, groups))
                                  : Expr(static_cast<int>(detail::block_of(layout)) / coding_.group)) {}

  void pack() {
    const auto bytes_of = [&](const char* name, std::size_t offset, const Expr& start) -> ByteReader {
      const ImageParam array = rows(name, Halide::UInt(8), offset);
      return [=, this](const Expr& index) -> Expr { return array(start + index, column_); };
    };
    const Expr block_bytes = takes_any_block() ? groups_ * (coding_.group * coding_.bits / 8) : source_.bytes;
    BlockParts parts = raw_parts(bytes_of("source", offsetof(PackArguments, source), block_ * block_bytes),
                                 source_, coding_, group_);
    if (takes_any_block()) {
      const int size = size_of(coding_.scale_type);
      parts.scale =
          little_endian(bytes_of("scales", offsetof(PackArguments, scales), block_ * size), 0, size);
    }
    if (coding_.shift == detail::Shift::zero) {
      parts.shift = raw_zero_point(bytes_of("zero_points", offsetof(PackArguments, zero_points), 0),
                                   coding_.bits, block_);
    }
    store(parts);
  }

  void fit() {
    const ImageParam floats = rows("source", Halide::Float(32), offsetof(PackArguments, source));
    const Expr weights = groups_ * coding_.group;
    const Var field("field");
    const Var lane("lane");
    Func fits("fits");
    const LeastOfBlock least_of = [&](const auto& key) {
      const Halide::RDom vector(0, weights / kLanes);
      const Expr place = vector * kLanes + lane;
      const Expr bits = Halide::reinterpret<std::int32_t>(floats(block_ * weights + place, column_));
      Func lanes;
      lanes(lane, block_, column_) = INT32_MAX;
      lanes(lane, block_, column_) = Halide::min(lanes(lane, block_, column_), key(bits, place));
      Expr of_all = lanes(0, block_, column_);
      for (int i = 1; i < kLanes; ++i) of_all = Halide::min(of_all, lanes(i, block_, column_));
      Func least;
      least(block_, column_) = of_all;

      least.compute_at(fits, block_);
      lanes.compute_at(fits, block_).vectorize(lane).update().vectorize(lane);
      return Expr(least(block_, column_));
    };
    const Fitted fitted = fit_block(fit_, coding_, least_of);
    std::vector<Expr> fields;
    for (const Expr& value : fitted) fields.push_back(bits_of(value));
    fits(field, block_, column_) = Halide::mux(field, fields);
    fits.bound(field, 0, detail::kFitFields).unroll(field);
    output(fits, offsetof(PackArguments, fits), fit_dims());
  }

  void quantize() {
    const ImageParam floats = rows("source", Halide::Float(32), offsetof(PackArguments, source));
    const ImageParam fits = input("fits", Halide::Float(32), offsetof(PackArguments, fits), fit_dims());
    Fitted fitted;
    for (int field = 0; field < detail::kFitFields; ++field) fitted[field] = fits(field, block_, column_);
    const Var place("place");
    Func codes("codes");
    codes(place, column_, group_, block_) =
        code_of(floats(first_of_group() + place, column_), fitted, fit_, coding_);

    const auto stored = [](const Expr& field, ElementType type) {
      return bits_of(type == ElementType::f16 ? narrow(halide_type(type), field)
                                              : Halide::cast(halide_type(type), field));
    };
    BlockParts parts;
    parts.scale = stored(fitted[detail::kFitScale], coding_.scale_type);
    if (coding_.shift != detail::Shift::none)
      parts.shift = stored(fitted[detail::kFitShift], coding_.shift_type());
    parts.codes = [&](int plane, int quad) {
      const ByteReader code = [&](const Expr& index) -> Expr {
        return codes(index, column_, group_, block_);
      };
      return bits_of_each_byte(little_endian(code, quad * detail::kQuad, detail::kQuad),
                               coding_.plane(plane).low_bit, coding_.plane(plane).bits);
    };
    codes.compute_at(store(parts), column_).vectorize(place, detail::kLeastGroup);
  }

 private:
  /// Of 32 bits, in a vector of any baseline that has vectors.
  static constexpr int kLanes = 4;

  bool takes_any_block() const { return source_.bytes == 0; }
  Expr first_of_group() const { return (block_ * groups_ + group_) * coding_.group; }

  Expr row_stride(const std::string& name, std::size_t offset) {
    return integer(name + "_row", offset + offsetof(PackArguments::Rows, stride));
  }

  ImageParam rows(const std::string& name, Halide::Type type, std::size_t offset) {
    return input(name, type, offset, {{1}, {row_stride(name, offset)}});
  }

  std::vector<BufferDim> fit_dims() {
    constexpr int kFields = detail::kFitFields;
    return {{1, kFields}, {kFields, blocks_}, {row_stride("fits", offsetof(PackArguments, fits)), columns_}};
  }

  /// The blocks of a panel, for an output whose elements have that size.
  BufferDim packed_blocks(const std::string& name, unsigned element_bytes) {
    const std::size_t index = std::countr_zero(element_bytes);
    return {integer(name + "_block", offsetof(PackArguments, block_strides) + index * sizeof(std::int32_t)),
            blocks_};
  }

  void store_field(const char* name, std::size_t offset, const Expr& value, const Expr& groups) {
    if (!value.defined()) return;
    Func field(name);
    field(column_, group_, block_) = value;
    output(field, offset,
           {{1, columns_}, {kPanelColumns, groups}, packed_blocks(name, value.type().bytes())});
  }

  /// Returns the lines. Their loop over columns is inside the others, so what is written is in order, and
  /// what depends only on the group is worked out once for all the columns.
  Func store(const BlockParts& parts) {
    store_field("to_scales", offsetof(PackArguments, to_scales), parts.scale, 1);
    store_field("to_shifts", offsetof(PackArguments, to_shifts), parts.shift, 1);
    store_field("to_sub_scales", offsetof(PackArguments, to_sub_scales), parts.sub_scale, groups_);
    store_field("to_sub_offsets", offsetof(PackArguments, to_sub_offsets), parts.sub_offset, groups_);

    const Expr weights =
        takes_any_block() ? integer("depth", offsetof(PackArguments, depth)) - first_of_group() : Expr();
    const std::vector<Expr> each_line = packed_lines(parts, coding_, weights);
    const auto count = static_cast<int>(each_line.size());
    const Var line("line");
    Func lines("to_codes");
    lines(column_, line, group_, block_) = Halide::mux(line, each_line);
    lines.bound(line, 0, count).reorder(line, column_).unroll(line);
    output(lines, offsetof(PackArguments, to_codes),
           {{1, columns_},
            {kPanelColumns, count},
            {kPanelColumns * count, groups_},
            packed_blocks("to_codes", detail::kQuad)});
    return lines;
  }

  const detail::BlockSource& source_;
  BlockCoding coding_;
  detail::Fit fit_;
  Expr columns_;
  Expr blocks_;
  Expr groups_;
  Var column_{"column"};
  Var group_{"group"};
  Var block_{"block"};
};

/// One for each variant that a format has.
std::vector<BlockLayout> layouts_of(const detail::BlockFormatRow& row) {
  if (row.block != 0) return {{row.format}};
  std::vector<BlockLayout> layouts;
  for (const int block : {detail::kLeastGroup, detail::kMostGroup}) {
    for (const ElementType type : {ElementType::f16, ElementType::f32}) {
      for (const bool has_zero_points : {false, true})
        layouts.push_back({row.format, 0, 0, block, type, has_zero_points});
    }
  }
  return layouts;
}

UnitContents pack_contents(const detail::BlockFormatRow& row, const Machine& machine) {
  UnitContents contents;
  contents.table = "#include \"contract/block_packer.h\"\n\nnamespace tilewright::detail {\n";
  const auto add = [&](const char* verb, void (StripKernel::*define)(), const BlockLayout& layout) {
    const std::string variant = row.block != 0
                                    ? ""
                                    : fmt::format("_g{}_{}{}", layout.block, name_of(layout.scale_type),
                                                  layout.has_zero_points ? "_zero" : "");
    std::string symbol =
        fmt::format("tilewright_{}_{}{}_{}", verb, name_of(row.format), variant, machine.isa_name());
    if (std::ranges::count(contents.kernels, symbol, &UnitKernel::symbol) != 0) return symbol;
    contents.kernels.push_back({symbol, machine, [=] {
                                  StripKernel kernel(layout);
                                  (kernel.*define)();
                                  return kernel.lower(symbol, machine);
                                }});
    contents.table += declare_kernel(symbol);
    return symbol;
  };
  std::array<std::string, detail::kPackVariants> variants;
  for (const BlockLayout& layout : layouts_of(row)) {
    std::string& kernels = variants.at(detail::variant_of(layout));
    kernels = add("pack", &StripKernel::pack, layout);
    if (detail::fit_of(layout) == detail::Fit::none) continue;
    // A fit is the same for any type of scale.
    BlockLayout for_fit = layout;
    for_fit.scale_type = ElementType::f16;
    kernels += ", " + add("fit", &StripKernel::fit, for_fit);
    kernels += ", " + add("quantize", &StripKernel::quantize, layout);
  }
  contents.table += fmt::format(
      "extern \"C\" constexpr BlockPacker tilewright_packer_{} = {{Isa::{}, {{\n    {{{}}}}}}};\n}}\n",
      name_of(row.format), machine.isa_name(), fmt::join(variants, "},\n    {"));
  return contents;
}

}  // namespace

std::vector<Unit> pack_units() {
  std::vector<Unit> units;
  for (const detail::BlockFormatRow& row : detail::kBlockFormats) {
    units.push_back({fmt::format("pack_{}", name_of(row.format)),
                     [&row](const std::vector<Machine>& machines, const ScheduleFolder&) {
                       return pack_contents(row, machines.front());
                     }});
  }
  return units;
}

}  // namespace tilewright::gen
