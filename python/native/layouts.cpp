// Pack, unpack, pad and transpose. The package makes `out`, and checks that each list is as long as the C
// functions expect.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "arrays.h"
#include "module.h"
#include "threads.h"

namespace tilewright::python {
namespace {

using List = std::vector<int64_t>;

struct LayoutFunctions {
  decltype(&tilewright_pack_x8) pack;
  decltype(&tilewright_unpack_x8) unpack;
  decltype(&tilewright_pad_x8) pad;
  decltype(&tilewright_transpose_x8) transpose;
};

/// For elements of 1, 2, 4 and 8 bytes.
constexpr LayoutFunctions kLayoutFunctions[] = {
#define TILEWRIGHT_ROW(size) \
  {tilewright_pack_##size, tilewright_unpack_##size, tilewright_pad_##size, tilewright_transpose_##size}
    TILEWRIGHT_ROW(x8),
    TILEWRIGHT_ROW(x16),
    TILEWRIGHT_ROW(x32),
    TILEWRIGHT_ROW(x64),
#undef TILEWRIGHT_ROW
};

/// The two arrays of a call.
class Move {
 public:
  Move(const char* operation, nb::handle source, nb::handle out, const Threads* threads)
      : source_(operation, "source", source, Array::kAsBits),
        out_(operation, "out", out, Array::kAsBits | Array::kWritten),
        context_(context_of(threads)) {}

  const LayoutFunctions& functions() const {
    return kLayoutFunctions[std::countr_zero<unsigned>(out_.element_bytes)];
  }
  bool converts() const { return source_.type != out_.type; }

  template <class Function, class... Arguments>
  void run(Function function, Arguments... arguments) const {
    const tilewright_view source = source_.view();
    const tilewright_view out = out_.view();
    require(without_gil([&] { return function(&source, &out, arguments..., &context_); }));
  }

 private:
  Array source_;
  Array out_;
  tilewright_context context_;
};

struct Tiling {
  tilewright_tiling view() const {
    return {static_cast<int>(tiles.size()), positions.data(), tiles.data(),
            permutation ? permutation->data() : nullptr};
  }

  List positions;
  List tiles;
  std::optional<List> permutation;
};

List packed_shape(const List& shape, const Tiling& tiling) {
  const tilewright_tiling lists = tiling.view();
  List packed(shape.size() + tiling.tiles.size());
  require(
      tilewright_packed_shape(static_cast<int>(shape.size()), shape.data(), &lists, packed.data(), nullptr));
  return packed;
}

void pack(nb::handle source, nb::handle out, const Tiling& tiling, nb::handle padding,
          const Threads* threads) {
  const Move move("pack", source, out, threads);
  const tilewright_tiling lists = tiling.view();
  const char* value = padding.is_none() ? nullptr : bytes_of("pack", "padding_value", padding).data();
  move.run(move.converts() ? tilewright_convert_and_pack : move.functions().pack, &lists, value);
}

void unpack(nb::handle source, nb::handle out, const Tiling& tiling, const Threads* threads) {
  const Move move("unpack", source, out, threads);
  const tilewright_tiling lists = tiling.view();
  move.run(move.functions().unpack, &lists);
}

void pad(nb::handle source, nb::handle out, const List& low, const List& high, nb::handle value,
         const Threads* threads) {
  const Move move("pad", source, out, threads);
  move.run(move.functions().pad, low.data(), high.data(), bytes_of("pad", "value", value).data());
}

void transpose(nb::handle source, nb::handle out, const List& permutation, const Threads* threads) {
  const Move move("transpose", source, out, threads);
  move.run(move.functions().transpose, permutation.data());
}

}  // namespace

void define_layouts(nb::module_& module) {
  const nb::arg given;
  const auto optional = nb::arg().none();
  nb::class_<Tiling>(module, "Tiling")
      .def(nb::init<List, List, std::optional<List>>(), given, given, optional);
  module.def("packed_shape", packed_shape);
  module.def("pack", pack, given, given, given, optional, optional);
  module.def("unpack", unpack, given, given, given, optional);
  module.def("pad", pad, given, given, given, given, given, optional);
  module.def("transpose", transpose, given, given, given, optional);
}

}  // namespace tilewright::python
