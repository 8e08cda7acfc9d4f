#include "matrix.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <array>

#include "module.h"
#include "threads.h"

namespace tilewright::python {
namespace {

/// By tilewright_block_format.
constexpr const char* kFormatNames[] = {
#define TILEWRIGHT_ROW(name, ...) #name,
    TILEWRIGHT_BLOCK_FORMATS(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
};

// The fields of the two C layouts, in order. The package gives them names.
using TileFields = std::tuple<nb::object, int64_t, int64_t, std::int32_t, std::int32_t, std::string>;
using BlockFields = std::tuple<std::string, int64_t, int64_t, std::int32_t, bool, bool>;

tilewright_packed_layout layout_of(const TileFields& fields) {
  const auto& [dtype, k, n, tile_k, tile_n, order] = fields;
  tilewright_packed_layout layout = {type_of(dtype, "the packed matrix"), k, n, tile_k, tile_n, {}};
  order.copy(layout.order, sizeof layout.order - 1);
  return layout;
}

TileFields fields_of(const tilewright_packed_layout& layout) {
  return {dtype_of(layout.type), layout.k, layout.n, layout.tile_k, layout.tile_n, layout.order};
}

tilewright_block_layout layout_of(const BlockFields& fields) {
  const auto& [name, k, n, block, has_f32_scales, has_zero_points] = fields;
  const auto format = static_cast<int>(std::ranges::find(kFormatNames, name) - kFormatNames);
  return {format, k, n, block, has_f32_scales, has_zero_points};
}

BlockFields fields_of(const tilewright_block_layout& layout) {
  return {kFormatNames[layout.format], layout.k, layout.n, layout.block, layout.has_f32_scales,
          layout.has_zero_points};
}

template <class Layout>
std::size_t bytes_for(const Layout& layout) {
  std::size_t bytes = 0;
  if constexpr (std::is_same_v<Layout, tilewright_packed_layout>) {
    require(tilewright_packed_bytes(&layout, &bytes));
  } else {
    require(tilewright_packed_block_bytes(&layout, &bytes));
  }
  return bytes;
}

tilewright_packed_layout preferred_layout(tilewright_type type, int64_t k, int64_t n) {
  tilewright_packed_layout layout = {};
  require(rhs_functions("pack_rhs", type).preferred_layout(k, n, &layout));
  return layout;
}

Matrix pack_rhs(nb::handle array, const Threads* threads) {
  const Array rhs("pack_rhs", "rhs", array);
  if (rhs.rank != 2) refuse_value("pack_rhs: rhs has rank %d but must have rank 2", rhs.rank);
  const tilewright_packed_layout layout = preferred_layout(rhs.type, rhs.shape[0], rhs.shape[1]);
  const nb::object memory = new_aligned_bytes(bytes_for(layout));
  const std::span bytes = bytes_of("pack_rhs", "memory", memory);
  const tilewright_view view = rhs.view();
  const tilewright_context context = context_of(threads);
  const auto pack_into = rhs_functions("pack_rhs", rhs.type).pack_into;
  require(without_gil([&] { return pack_into(&view, &layout, bytes.data(), bytes.size(), &context); }));
  return {memory, tilewright_packed_rhs{layout, bytes.data(), bytes.size()}};
}

/// `fill(memory, context, result)` is one of the C functions that write blocks.
template <class Fill>
Matrix new_blocks(const tilewright_block_layout& layout, const Threads* threads, const Fill& fill) {
  const nb::object memory = new_aligned_bytes(bytes_for(layout));
  const std::span bytes = bytes_of("pack_blocks", "memory", memory);
  const tilewright_context context = context_of(threads);
  tilewright_block_rhs blocks = {};
  require(without_gil([&] { return fill(bytes, &context, &blocks); }));
  return {.owner = memory, .blocks = blocks};
}

Matrix quantize(nb::handle array, const BlockFields& fields, const Threads* threads) {
  const Array rhs("pack_rhs", "rhs", array);
  const tilewright_view view = rhs.view();
  const tilewright_block_layout layout = layout_of(fields);
  return new_blocks(layout, threads, [&](std::span<char> memory, auto... rest) {
    return tilewright_quantize_blocks(kBlockKernels, &view, 1, &layout, memory.data(), memory.size(),
                                      rest...);
  });
}

Matrix pack_blocks(const BlockFields& fields, nb::handle data, nb::handle scales, nb::handle zero_points,
                   const Threads* threads) {
  const auto part = [](const char* name, nb::handle array) {
    return array.is_none() ? std::span<char>() : bytes_of("pack_blocks", name, array);
  };
  const std::span codes = part("data", data);
  const std::span factors = part("scales", scales);
  const std::span zeros = part("zero_points", zero_points);
  const tilewright_raw_blocks raw = {layout_of(fields), codes.data(), codes.size(), factors.data(),
                                     factors.size(),    zeros.data(), zeros.size()};
  return new_blocks(raw.layout, threads, [&](std::span<char> memory, auto... rest) {
    return tilewright_pack_blocks(kBlockKernels, &raw, 1, memory.data(), memory.size(), rest...);
  });
}

/// A copy of `data` that starts on a cache line.
nb::object packed_copy(nb::handle data, std::size_t needed) {
  const std::span given = bytes_of("the packed matrix", "data", data);
  if (given.size() != needed)
    refuse_value("the packed matrix has %zu bytes, but its layout needs %zu", given.size(), needed);
  nb::object memory = new_aligned_bytes(needed);
  std::ranges::copy(given, bytes_of("the packed matrix", "memory", memory).begin());
  return memory;
}

Matrix copy_tiles(const TileFields& fields, nb::handle data) {
  const tilewright_packed_layout layout = layout_of(fields);
  const nb::object memory = packed_copy(data, bytes_for(layout));
  const std::span bytes = bytes_of("the packed matrix", "memory", memory);
  return {memory, tilewright_packed_rhs{layout, bytes.data(), bytes.size()}};
}

Matrix copy_blocks(const BlockFields& fields, nb::handle data) {
  const tilewright_block_layout layout = layout_of(fields);
  const nb::object memory = packed_copy(data, bytes_for(layout));
  const std::span bytes = bytes_of("the packed matrix", "memory", memory);
  tilewright_block_rhs blocks = {};
  require(tilewright_view_blocks(kBlockKernels, &layout, bytes.data(), bytes.size(), &blocks));
  return {.owner = memory, .blocks = blocks};
}

nb::object packed_data(const Matrix& matrix) {
  const auto bytes = static_cast<int64_t>(matrix.tiles ? matrix.tiles->bytes : matrix.blocks->bytes);
  const void* data = matrix.tiles ? matrix.tiles->data : matrix.blocks->data;
  return borrowed_array(dtype_of(types::u8), {data, types::u8, 1, &bytes, nullptr}, matrix.owner);
}

nb::object unpack_rhs(const Matrix& matrix) {
  nb::object result = new_array(dtype_of(matrix.type()), std::array{matrix.k(), matrix.n()});
  const Array plain("unpack", "out", result);
  const tilewright_view out = plain.view();
  const RhsFunctions& functions = rhs_functions("unpack", matrix.type());
  require(without_gil([&] {
    return matrix.tiles ? functions.unpack(&*matrix.tiles, &out)
                        : tilewright_unpack_rhs_blocks(&*matrix.blocks, &out);
  }));
  return result;
}

nb::object read_columns(const Matrix& matrix, nb::handle array) {
  const Array indices("read_columns", "columns", array);
  if (indices.rank != 1) refuse_value("read_columns: columns has rank %d but must have rank 1", indices.rank);
  nb::object result = new_array(dtype_of(matrix.type()), std::array{indices.shape[0], matrix.k()});
  const Array rows("read_columns", "out", result);
  const tilewright_view columns = indices.view();
  const tilewright_view out = rows.view();
  const RhsFunctions& functions = rhs_functions("read_columns", matrix.type());
  require(without_gil([&] {
    return matrix.tiles ? functions.read_columns(&*matrix.tiles, &columns, &out)
                        : tilewright_read_columns_blocks(&*matrix.blocks, &columns, &out);
  }));
  return result;
}

}  // namespace

const RhsFunctions& rhs_functions(const char* operation, tilewright_type type) {
  const RhsFunctions* found = std::ranges::find(kRhsFunctions, type, &RhsFunctions::type);
  if (found != std::end(kRhsFunctions)) return *found;
  std::string names;
  for (const RhsFunctions& each : kRhsFunctions)
    names += (names.empty() ? "" : ", ") + std::string(nb::str(dtype_of(each.type)).c_str());
  refuse_type("%s: rhs is %s but must be one of %s", operation, nb::str(dtype_of(type)).c_str(),
              names.c_str());
}

void define_matrices(nb::module_& module) {
  const nb::arg given;
  const auto optional = nb::arg().none();
  nb::list formats;
  for (const char* name : kFormatNames) formats.append(name);
  module.attr("block_formats") = nb::tuple(formats);
  nb::class_<Matrix>(module, "Matrix")
      .def_prop_ro("is_quantized", [](const Matrix& matrix) { return matrix.blocks.has_value(); })
      .def("tile_layout", [](const Matrix& matrix) { return fields_of(matrix.tiles.value().layout); })
      .def("block_layout", [](const Matrix& matrix) { return fields_of(matrix.blocks.value().layout); })
      .def("data", packed_data)
      .def("unpack", unpack_rhs)
      .def("read_columns", read_columns);
  module.def("preferred_layout", [](nb::handle dtype, int64_t k, int64_t n) {
    return fields_of(preferred_layout(type_of(dtype, "the packed matrix"), k, n));
  });
  module.def("pack_rhs", pack_rhs, given, optional);
  module.def("quantize", quantize, given, given, optional);
  module.def("pack_blocks", pack_blocks, given, given, optional, optional, optional);
  module.def("copy_tiles", copy_tiles);
  module.def("copy_blocks", copy_blocks);
}

}  // namespace tilewright::python
