// Weights files. What they return points into the file's mapping, and keeps it alive.
#include <memory>

#include "matrix.h"
#include "module.h"
#include "threads.h"

namespace tilewright::python {
namespace {

class WeightsFile {
 public:
  explicit WeightsFile(const nb::bytes& path) {
    tilewright_weights* opened = nullptr;
    const char* text = path.c_str();
    require(without_gil([&] { return tilewright_weights_open(text, &opened); }));
    handle_.reset(opened);
  }

  nb::list names() const {
    nb::list names;
    for (std::size_t i = 0; i < tilewright_weights_tensor_count(handle_.get()); ++i)
      names.append(nb::bytes(tilewright_weights_tensor_name(handle_.get(), i)));
    return names;
  }

  nb::object metadata(const nb::bytes& key) const {
    const char* value = tilewright_weights_metadata(handle_.get(), key.c_str());
    if (value == nullptr) return nb::none();
    return nb::bytes(value);
  }

  bool is_rhs(const nb::bytes& name) const {
    return tilewright_weights_is_packed(handle_.get(), name.c_str()) || is_quantized(name.c_str());
  }

  nb::object tensor(const nb::bytes& name) const {
    tilewright_view view = {};
    require(tilewright_weights_tensor(handle_.get(), name.c_str(), &view));
    return borrowed_array(dtype_of(view.type), view, nb::find(this));
  }

  Matrix rhs(const nb::bytes& given) const {
    const char* name = given.c_str();
    if (is_quantized(name)) {
      tilewright_block_rhs blocks = {};
      require(tilewright_weights_block_rhs(handle_.get(), kBlockKernels, name, &blocks));
      return {.owner = nb::find(this), .blocks = blocks};
    }
    const tilewright_context context = context_of(nullptr);
    tilewright_packed_rhs tiles = {};
    require(without_gil([&] {
      // Only the function for the matrix's own type gets past its arguments.
      tilewright_status status = {};
      for (const RhsFunctions& functions : kRhsFunctions) {
        status = functions.from_weights(handle_.get(), name, &context, &tiles);
        if (status.code != TILEWRIGHT_INVALID_ARGUMENT) break;
      }
      return status;
    }));
    return {nb::find(this), tiles};
  }

 private:
  bool is_quantized(const char* name) const {
    return tilewright_weights_block_layout(handle_.get(), name, nullptr);
  }

  std::unique_ptr<tilewright_weights, void (*)(tilewright_weights*)> handle_ = {nullptr,
                                                                                tilewright_weights_close};
};

}  // namespace

void define_weights(nb::module_& module) {
  nb::class_<WeightsFile>(module, "WeightsFile")
      .def(nb::init<const nb::bytes&>())
      .def("names", &WeightsFile::names)
      .def("metadata", &WeightsFile::metadata)
      .def("is_rhs", &WeightsFile::is_rhs)
      .def("tensor", &WeightsFile::tensor)
      .def("rhs", &WeightsFile::rhs);
}

}  // namespace tilewright::python
