// Runs a compiled program. The package has checked how many arguments there are, and their dtypes.
#include "tilewright/program.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "arrays.h"
#include "linker.h"
#include "module.h"
#include "threads.h"

namespace tilewright::python {
namespace {

/// The name of an argument for messages, and the array.
using Named = std::vector<std::pair<std::string, nb::object>>;

class Views {
 public:
  void add(const char* name, nb::handle array) {
    views_.push_back(arrays_.emplace_back("model", name, array, Array::kAsBits).view());
  }
  Views() = default;
  explicit Views(const Named& arrays) {
    for (const auto& [name, array] : arrays) add(name.c_str(), array);
  }

  const tilewright_view* data() const { return views_.data(); }

 private:
  std::deque<Array> arrays_;
  std::vector<tilewright_view> views_;
};

class Program {
 public:
  /// The dtype and the rank of each.
  using Results = std::vector<std::pair<nb::object, int>>;

  Program(nb::object memory, const std::vector<int64_t>& objects, const std::string& entry, Results results)
      : memory_(std::move(memory)),
        entry_(reinterpret_cast<tilewright_program>(
            link_in_place(bytes_of("compile", "memory", memory_, Array::kWritten), objects, entry))),
        results_(std::move(results)) {}

  /// Returns the bytes that `run` takes as `prepared`.
  nb::object prepare(const Named& given, const Threads* threads) const {
    const Views weights(given);
    std::size_t bytes = 0;
    require(tilewright_program_prepared_bytes(entry_, weights.data(), &bytes, nullptr));
    nb::object prepared = new_aligned_bytes(bytes);
    char* memory = bytes_of("prepare", "memory", prepared).data();
    const tilewright_context context = context_of(threads);
    require(without_gil(
        [&] { return tilewright_program_prepare(entry_, weights.data(), memory, bytes, &context); }));
    return prepared;
  }

  nb::list run(nb::handle prepared, const Named& given, const Threads* threads) const {
    const char* weights = prepared.is_none() ? nullptr : bytes_of("model", "weights", prepared).data();
    const Views arguments(given);
    std::vector<std::vector<int64_t>> shapes;
    std::vector<int64_t*> places;
    for (const auto& [dtype, rank] : results_) places.push_back(shapes.emplace_back(rank).data());
    require(tilewright_program_result_shapes(entry_, weights, arguments.data(), places.data()));

    nb::list arrays;
    Views results;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const nb::object array = new_array(results_[i].first, shapes[i]);
      arrays.append(array);
      results.add("a result", array);
    }
    const tilewright_context context = context_of(threads);
    require(without_gil(
        [&] { return tilewright_program_run(entry_, weights, arguments.data(), results.data(), &context); }));
    return arrays;
  }

 private:
  nb::object memory_;  // of the code and the constants
  tilewright_program entry_;
  Results results_;
};

/// Several times as fast as any hash in hashlib, which a model's weights need. It guards against accidents,
/// not against forgery.
std::size_t hash_bytes(nb::handle array) {
  const std::span bytes = bytes_of("hash_bytes", "the array", array);
  return without_gil([&] { return std::hash<std::string_view>()({bytes.data(), bytes.size()}); });
}

}  // namespace

void define_programs(nb::module_& module) {
  const nb::arg given;
  const auto optional = nb::arg().none();
  nb::class_<Program>(module, "Program")
      .def(nb::init<nb::object, const std::vector<int64_t>&, const std::string&, Program::Results>())
      .def("prepare", &Program::prepare, given, optional)
      .def("run", &Program::run, optional, given, optional);
  module.def("hash_bytes", hash_bytes);
}

}  // namespace tilewright::python
