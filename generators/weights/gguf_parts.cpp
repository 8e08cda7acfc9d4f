#include "weights/gguf_parts.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "files/text.h"
#include "weights/refusal.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;
using std::int64_t;

constexpr const char* kPartKey = "split.no";
constexpr const char* kPartsKey = "split.count";
constexpr const char* kTensorsKey = "split.tensors.count";

GgufHeader read_part(const fs::path& path, std::optional<int64_t> first_alignment = {}) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (error) refuse_file(path, "cannot read it: " + error.message());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) refuse_file(path, fmt::format("cannot read it: {}", std::strerror(errno)));
  return read_gguf(stream, size, path.string(), first_alignment);
}

/// What a file says of its place among the parts.
struct Place {
  int64_t number = 1;  // from 1, as in its name
  int64_t count = 1;

  bool operator==(const Place&) const = default;
  std::string text() const { return fmt::format("part {} of {}", number, count); }
  std::string ending() const { return fmt::format("-{:05}-of-{:05}", number, count); }
};

Place place_of(const fs::path& path, const GgufHeader& header) {
  // Merging the parts leaves a count of 0.
  const std::optional<int64_t> count = header.metadata.contains(kPartsKey) ? header.integer(kPartsKey) : 0;
  if (count == 0 || count == 1) return {};
  const std::optional<int64_t> index = header.integer(kPartKey);
  if (!count || !index || *index < 0 || *index >= *count || !header.integer(kTensorsKey))
    refuse_file(path, fmt::format("it is damaged: its {}, {} and {} describe no part", kPartKey, kPartsKey,
                                  kTensorsKey));
  return {*index + 1, *count};
}

/// What a name such as model-00002-of-00003.gguf says. Any other name is that of the only file.
Place place_in_name(const fs::path& path) {
  const std::string stem = path.stem().string();
  const std::size_t length = Place().ending().size();
  if (stem.size() < length) return {};
  const std::string ending = stem.substr(stem.size() - length);
  const Place place = {std::strtol(&ending[1], nullptr, 10), std::strtol(&ending[length - 5], nullptr, 10)};
  return place.ending() == ending && place.number >= 1 && place.number <= place.count ? place : Place();
}

fs::path path_of(const fs::path& any_part, const Place& place) {
  const std::string stem = any_part.stem().string(), ending = place.ending();
  return any_part.parent_path() /
         (stem.substr(0, stem.size() - ending.size()) + ending + any_part.extension().string());
}

class Parts {
 public:
  void add(const fs::path& path, GgufHeader header) {
    for (const GgufTensor& tensor : header.tensors) {
      if (const auto [other, is_new] = homes_.emplace(tensor.name, model_.parts.size()); !is_new)
        refuse_file(path, fmt::format("tensor '{}' is also in {}", tensor.name,
                                      model_.parts[other->second].path.string()));
    }
    header.metadata.erase(kPartKey);
    for (const auto& [key, value] : header.metadata) {
      if (model_.metadata.emplace(key, value).first->second == value) continue;
      refuse_file(path, fmt::format("it is a part of another model than {}: they differ in the metadata '{}'",
                                    model_.parts.front().path.string(), key));
    }
    model_.parts.push_back({path, std::move(header.tensors)});
  }

  int64_t tensor_count() const { return std::ssize(homes_); }

  GgufModel finish() && {
    model_.metadata.erase(kPartsKey);
    model_.metadata.erase(kTensorsKey);
    return std::move(model_);
  }

 private:
  GgufModel model_;
  std::map<std::string, std::size_t> homes_;  // the part that each tensor is in
};

GgufModel read_split(const fs::path& given, int64_t count) {
  Parts parts;
  std::optional<int64_t> alignment, tensors;
  for (Place place = {1, count}; place.number <= count; ++place.number) {
    const fs::path path = path_of(given, place);
    if (std::error_code error; !fs::exists(path, error) && !error)
      refuse_file(given,
                  fmt::format("{} of the model is missing: there is no {}", place.text(), path.string()));
    GgufHeader header = read_part(path, alignment);
    if (const Place found = place_of(path, header); found != place)
      refuse_file(path, fmt::format("it is named as {}, but it is {}", place.text(), found.text()));
    if (place.number == 1) {
      alignment = header.alignment;
      tensors = header.integer(kTensorsKey);
    }
    parts.add(path, std::move(header));
  }
  if (tensors != parts.tensor_count()) {
    refuse_file(given, fmt::format("its parts have {} tensors, but they say that the model has {}",
                                   parts.tensor_count(), tensors.value_or(0)));
  }
  return std::move(parts).finish();
}

}  // namespace

bool is_gguf(const fs::path& path) {
  if (to_lower(path.extension().string()) == ".gguf") return true;
  std::string start(kGgufMagic.size(), '\0');
  std::error_code ignored;
  // Opening a pipe could wait for ever.
  if (fs::is_regular_file(path, ignored))
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kGgufMagic;
}

GgufModel read_gguf_model(const fs::path& path) {
  const Place named = place_in_name(path);
  std::error_code ignored;
  // A later part cannot be read before the first, whose alignment it may have.
  if (named.number > 1 && fs::exists(path, ignored)) return read_split(path, named.count);
  GgufHeader header = read_part(path);
  const Place place = place_of(path, header);
  if (place.count == 1) {
    Parts parts;
    parts.add(path, std::move(header));
    return std::move(parts).finish();
  }
  if (named.count == 1) {
    refuse_file(path, fmt::format("it is {}, so its name must end in {}.gguf for the others to be found",
                                  place.text(), place.ending()));
  }
  header = {};
  return read_split(path, named.count);
}

}  // namespace tilewright::gen
