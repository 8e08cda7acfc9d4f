#include "arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <vector>

#include "module.h"

namespace tilewright::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>);

/// Each is the letter that NumPy has for that kind of type. It has none for bfloat16.
enum Encoding : char {
  ieee_float = 'f',
  brain_float = '\0',
  signed_int = 'i',
  unsigned_int = 'u',
  truth = 'b',
};

struct TypeRow {
  Encoding encoding;
  int bytes;

  bool operator==(const TypeRow&) const = default;
};

/// By tilewright_type.
constexpr TypeRow kTypes[] = {
#define TILEWRIGHT_ROW(name, NAME, Type, bits, encoding, ...) {encoding, (bits) / 8},
    TILEWRIGHT_ELEMENT_TYPES(TILEWRIGHT_ROW)
#undef TILEWRIGHT_ROW
};

/// ml_dtypes is imported only when it is needed. An import may let other threads run, so this must not be a
/// static with an initializer, whose lock they would wait for while they hold the GIL.
nb::handle bfloat16() {
  static constinit PyObject* type = nullptr;
  if (type == nullptr) type = nb::getattr(nb::module_::import_("ml_dtypes"), "bfloat16").release().ptr();
  return type;
}

PyArray_Descr* descriptor(nb::handle dtype) {
  if (!PyArray_DescrCheck(dtype.ptr())) throw nb::type_error("a NumPy dtype is needed");
  return reinterpret_cast<PyArray_Descr*>(dtype.ptr());
}

PyArrayObject* numpy_array(const char* operation, const char* name, nb::handle array, unsigned flags) {
  if (!PyArray_Check(array.ptr())) refuse_type("%s: %s must be an array", operation, name);
  auto* checked = reinterpret_cast<PyArrayObject*>(array.ptr());
  if ((flags & Array::kWritten) != 0 && !PyArray_ISWRITEABLE(checked))
    refuse_value("%s: %s is read-only", operation, name);
  return checked;
}

std::optional<tilewright_type> find_type(PyArray_Descr* dtype, bool as_bits) {
  TypeRow row = {static_cast<Encoding>(dtype->kind), static_cast<int>(PyDataType_ELSIZE(dtype))};
  if (!PyTypeNum_ISNUMBER(dtype->type_num)) {
    if (!bfloat16().is(reinterpret_cast<PyObject*>(dtype->typeobj))) return std::nullopt;
    row.encoding = brain_float;
  }
  if (as_bits && row.encoding == truth) row.encoding = unsigned_int;
  if (as_bits && row.encoding == unsigned_int && row.bytes > 1) row.encoding = signed_int;
  const TypeRow* found = std::ranges::find(kTypes, row);
  if (found == std::end(kTypes) || !PyArray_ISNBO(dtype->byteorder)) return std::nullopt;
  return found - kTypes;
}

[[noreturn]] void refuse_dtype(const std::string& what, PyArray_Descr* dtype) {
  refuse_type("%s is %s, %s", what.c_str(), nb::str(nb::handle(reinterpret_cast<PyObject*>(dtype))).c_str(),
              PyArray_ISNBO(dtype->byteorder) ? "which this operation does not take"
                                              : "whose byte order is not this machine's");
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object new_dtype(TypeRow row) {
  const nb::object name = row.encoding == brain_float ? nb::borrow(bfloat16())
                                                      : nb::str("{:c}{}").format(+row.encoding, row.bytes);
  PyArray_Descr* dtype = nullptr;
  PyArray_DescrConverter(name.ptr(), &dtype);
  return checked(reinterpret_cast<PyObject*>(dtype));
}

/// With null `data`, NumPy allocates it.
nb::object make_array(nb::handle dtype, Extents shape, const int64_t* byte_strides, const void* data,
                      int flags) {
  PyArray_Descr* taken = descriptor(dtype);
  dtype.inc_ref();
  return checked(PyArray_NewFromDescr(&PyArray_Type, taken, static_cast<int>(shape.size()), shape.data(),
                                      byte_strides, const_cast<void*>(data), flags, nullptr));
}

std::optional<TypeRow> row_of(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::pair<Code, Encoding> kCodes[] = {{Code::Float, ieee_float},
                                                  {Code::Bfloat, brain_float},
                                                  {Code::Int, signed_int},
                                                  {Code::UInt, unsigned_int},
                                                  {Code::Bool, truth}};
  for (const auto& [code, encoding] : kCodes) {
    const bool has_width =
        encoding == brain_float ? dtype.bits == 16 : dtype.bits % 8 == 0 && dtype.bits <= 64;
    if (dtype.code == static_cast<int>(code) && dtype.lanes == 1 && has_width)
      return TypeRow{encoding, dtype.bits / 8};
  }
  return std::nullopt;
}

/// NumPy's own from_dlpack has no bfloat16. `room` is the bytes that exist from the first element on, if that
/// is known: PyTorch lets a tensor's storage shrink under it.
nb::object from_dlpack(nb::handle capsule, std::optional<int64_t> room) {
  using Tensor = nb::ndarray<nb::ro>;
  nb::ndarray<> writable;
  auto tensor = std::make_unique<Tensor>();
  const bool is_writable = nb::try_cast(capsule, writable, false);
  if (is_writable) *tensor = Tensor(writable);
  if (!is_writable && !nb::try_cast(capsule, *tensor, false)) refuse_type("it gave no valid DLPack capsule");
  if (tensor->device_type() != nb::device::cpu::value) refuse_value("it is not in the CPU's memory");
  const std::optional<TypeRow> row = row_of(tensor->dtype());
  if (!row) refuse_type("its elements are not real numbers of 8 to 64 bits that tilewright takes");

  const tilewright_view view = {tensor->data(), 0, static_cast<int>(tensor->ndim()), tensor->shape_ptr(),
                                tensor->stride_ptr()};
  if (room && tensor->size() != 0) {
    int64_t last = 0;
    for (int d = 0; d < view.rank; ++d) last += (view.shape[d] - 1) * view.strides[d];
    if (last >= *room / row->bytes) refuse_value("its elements are not in memory");
  }
  const nb::capsule owner(tensor.release(), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const TypeRow* known = std::ranges::find(kTypes, *row);
  const nb::object dtype = known != std::end(kTypes) ? dtype_of(known - kTypes) : new_dtype(*row);
  return borrowed_array(dtype, view, owner, is_writable);
}

}  // namespace

std::string shape_text(Extents shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : "x") + std::to_string(extent);
  return shape.empty() ? "a scalar" : text;
}

tilewright_type type_of(nb::handle dtype, const std::string& what) {
  const std::optional<tilewright_type> type = find_type(descriptor(dtype), false);
  if (!type) refuse_dtype(what, descriptor(dtype));
  return *type;
}

nb::object dtype_of(tilewright_type type) {
  static constinit PyObject* made[std::size(kTypes)] = {};
  if (made[type] == nullptr) made[type] = new_dtype(kTypes[type]).release().ptr();
  return nb::borrow(made[type]);
}

// NOLINTNEXTLINE(*-member-init): clearing the unused dimensions would cost more than a small product does.
Array::Array(const char* operation, const char* argument, nb::handle array, unsigned flags) : name(argument) {
  PyArrayObject* given = numpy_array(operation, name, array, flags);
  const std::optional<tilewright_type> found = find_type(PyArray_DESCR(given), (flags & kAsBits) != 0);
  if (!found) refuse_dtype(std::string(operation) + ": " + name, PyArray_DESCR(given));
  data = PyArray_BYTES(given);
  type = *found;
  element_bytes = kTypes[type].bytes;
  rank = PyArray_NDIM(given);
  const int shift = std::countr_zero<unsigned>(element_bytes);
  for (int d = 0; d < rank; ++d) {
    const int64_t bytes = PyArray_STRIDES(given)[d];
    shape[d] = PyArray_DIMS(given)[d];
    strides[d] = shape[d] == 1 ? 0 : bytes >> shift;
    if (shape[d] > 1 && strides[d] << shift != bytes && PyArray_SIZE(given) != 0) {
      refuse_value("%s: %s has a stride of %ld bytes, which is not a whole number of its elements", operation,
                   name, bytes);
    }
  }
}

void Array::insert_dimension(int d) {
  std::copy_backward(shape + d, shape + rank, shape + rank + 1);
  std::copy_backward(strides + d, strides + rank, strides + rank + 1);
  shape[d] = 1;
  strides[d] = 0;
  ++rank;
}

void Array::erase_dimension(int d) {
  std::copy(shape + d + 1, shape + rank, shape + d);
  std::copy(strides + d + 1, strides + rank, strides + d);
  --rank;
}

bool Array::broadcast(Extents front, int kept) {
  const int missing = static_cast<int>(front.size()) + kept - rank;
  if (missing < 0) return false;
  for (int d = 0; d < rank - kept; ++d) {
    if (shape[d] != 1 && shape[d] != front[missing + d]) return false;
  }
  for (int d = 0; d < missing; ++d) insert_dimension(0);
  std::ranges::copy(front, shape);
  return true;
}

std::span<char> bytes_of(const char* operation, const char* name, nb::handle array, unsigned flags) {
  PyArrayObject* given = numpy_array(operation, name, array, flags);
  if (!PyArray_IS_C_CONTIGUOUS(given)) refuse_value("%s: %s must be contiguous", operation, name);
  return {PyArray_BYTES(given), static_cast<std::size_t>(PyArray_NBYTES(given))};
}

nb::object new_array(nb::handle dtype, Extents shape) {
  return make_array(dtype, shape, nullptr, nullptr, 0);
}

nb::object new_aligned_bytes(std::size_t count) {
  constexpr int64_t kCacheLine = 64;
  const auto extent = static_cast<int64_t>(count);
  const nb::object dtype = dtype_of(TILEWRIGHT_U8);
  const nb::object whole = new_array(dtype, std::array{extent + kCacheLine - 1});
  char* start = bytes_of("", "", whole).data();
  start += -reinterpret_cast<std::uintptr_t>(start) % kCacheLine;
  return borrowed_array(dtype, {start, TILEWRIGHT_U8, 1, &extent, nullptr}, whole, true);
}

nb::object borrowed_array(nb::handle dtype, const tilewright_view& view, nb::handle owner, bool is_writable) {
  std::vector<int64_t> byte_strides;
  for (int d = 0; view.strides != nullptr && d < view.rank; ++d) {
    if (__builtin_mul_overflow(view.strides[d], PyDataType_ELSIZE(descriptor(dtype)),
                               &byte_strides.emplace_back()))
      refuse_value("its strides are too large for any memory");
  }
  // An empty tensor may have no address, and then NumPy allocates one.
  const Extents shape(view.shape, view.rank);
  if (view.data == nullptr) {
    if (std::ranges::count(shape, 0) == 0) refuse_value("its elements are not in memory");
    return new_array(dtype, shape);
  }
  nb::object array =
      make_array(dtype, shape, byte_strides.data(), view.data, is_writable ? NPY_ARRAY_WRITEABLE : 0);
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.inc_ref().ptr()) != 0)
    throw nb::python_error();
  return array;
}

void define_arrays(nb::module_& module) {
  module.def("from_dlpack", from_dlpack, nb::arg().none(), nb::arg().none());
}

}  // namespace tilewright::python
