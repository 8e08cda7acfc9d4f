#include "weights/joins.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "contract/block_coding.h"

namespace tilewright::gen::packing {
namespace {

using Entries = std::map<std::string, Entry>;

/// What stands before and after the words that a join replaces, such as "blk.7." and ".weight".
struct Frame {
  std::string layer;
  std::string ending;

  std::string around(const std::string& words) const { return layer + words + ending; }
};

std::optional<Frame> frame_of(const std::string& name, const std::string& words) {
  const std::size_t at = ("." + name + ".").find("." + words + ".");
  if (at == std::string::npos) return std::nullopt;
  return Frame{name.substr(0, at), name.substr(at + words.size())};
}

/// Whether some of the names differ only as the parts do.
bool fits(const Join& join, const std::set<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    const std::optional<Frame> frame = frame_of(name, join.parts.front());
    return frame && std::ranges::all_of(
                        join.parts, [&](const auto& part) { return names.contains(frame->around(part)); });
  });
}

/// All that entries must share to be joined.
std::string kind_of(const Entry& entry) {
  const Part& part = entry.parts.front();
  if (entry.method == Method::plain) {
    return fmt::format("plain {} of shape [n{}{}]", entry.dtype->name,
                       part.tensor->shape.size() > 1 ? ", " : "",
                       fmt::join(std::span(part.tensor->shape).subspan(1), ", "));
  }
  if (!entry.blocks) return fmt::format("{} with k = {}", name_of(*entry.dtype->type), part.k());
  const BlockLayout& layout = *entry.blocks;
  const std::string options = layout.block == 0 ? ""
                                                : fmt::format(" (blocks of {}, {} scales{})", layout.block,
                                                              name_of(layout.scale_type),
                                                              layout.has_zero_points ? ", zero points" : "");
  return fmt::format("{}{}{} with k = {}", name_of(layout.format), options,
                     entry.method == Method::quantize ? " from floats" : "", part.k());
}

/// Why an entry can be no part of a join, or nothing if it can.
std::string why_not_a_part(const Entry& entry, bool is_last) {
  const Part& part = entry.parts.back();
  if (entry.method == Method::plain && part.tensor->shape.empty()) return "is a scalar";
  if (entry.method == Method::plain && part.is_k_by_n) return "is K x N, and is not to be packed";
  if (entry.method != Method::keep_packed) return "";
  if (!entry.blocks) return "is not to be packed again";
  // Whole panels can simply follow one another.
  return is_last || part.n() % detail::kPanelColumns == 0
             ? ""
             : "is packed already; join the original model's matrices";
}

/// Why the entries in a frame cannot be joined, or nothing if they can.
std::string obstacle(const Join& join, const Frame& frame, const Entries& entries) {
  const Entry* first = nullptr;
  for (const std::string& words : join.parts) {
    const auto found = entries.find(frame.around(words));
    if (found == entries.end()) return fmt::format("there is no {}", frame.around(words));
    const Entry& entry = found->second;
    if (const std::string why = why_not_a_part(entry, &words == &join.parts.back()); !why.empty())
      return fmt::format("{} {}", words, why);
    if (first == nullptr) first = &entry;
    if (kind_of(entry) != kind_of(*first))
      return fmt::format("{} is {}, but {} is {}", join.parts.front(), kind_of(*first), words,
                         kind_of(entry));
  }
  return "";
}

void merge(const Model& model, const Join& join, const Frame& frame, Entries& entries) {
  Entry joined = entries.at(frame.around(join.parts.front()));
  joined.name = frame.around(join.joined);
  joined.parts.clear();
  for (const std::string& words : join.parts) {
    const auto taken = entries.extract(frame.around(words));
    joined.parts.insert(joined.parts.end(), taken.mapped().parts.begin(), taken.mapped().parts.end());
  }
  if (!entries.emplace(joined.name, joined).second)
    model.refuse(fmt::format("--join {} would make '{}', but there is such a tensor already", join.text(),
                             joined.name));
}

bool is_matrix(const Entry& entry) {
  return entry.method != Method::plain || entry.parts.front().tensor->shape.size() == 2;
}

}  // namespace

std::string Join::text() const { return fmt::format("{}={}", joined, fmt::join(parts, ",")); }

std::optional<Join> parse_join(const std::string& text) {
  Join join;
  std::istringstream stream(text);
  std::getline(stream, join.joined, '=');
  for (std::string part; std::getline(stream >> std::ws, part, ',');) join.parts.push_back(part);
  const std::set<std::string> distinct(join.parts.begin(), join.parts.end());
  const bool is_valid = !join.joined.empty() && distinct.size() >= 2 &&
                        distinct.size() == join.parts.size() && !distinct.contains("");
  return is_valid ? std::optional(join) : std::nullopt;
}

void apply_join(const Model& model, const Join& join, Entries& entries) {
  // The model's own names count too, as an earlier join may have left nothing for this one.
  std::set<std::string> names;
  for (const Model::Tensor& tensor : model.tensors()) names.insert(tensor.name);
  std::vector<Frame> matrices, others;
  for (const auto& [name, entry] : entries) {
    names.insert(name);
    if (const auto frame = frame_of(name, join.parts.front()))
      (is_matrix(entry) ? matrices : others).push_back(*frame);
  }
  if (!fits(join, names)) {
    model.refuse(fmt::format("--join {} fits nothing: no tensors have names that differ only in those words",
                             join.text()));
  }
  // A bias is of use only in the same form as its matrix.
  std::set<std::string> layers_apart;
  for (const std::vector<Frame>* frames : {&matrices, &others}) {
    for (const Frame& frame : *frames) {
      const std::string why = frames == &others && layers_apart.contains(frame.layer)
                                  ? "its layer's matrices stay apart"
                                  : obstacle(join, frame, entries);
      if (why.empty()) {
        merge(model, join, frame, entries);
        continue;
      }
      if (frames == &matrices) layers_apart.insert(frame.layer);
      fmt::print(stderr, "tilewright: warning: {} is not made, and its parts stay apart: {}\n",
                 frame.around(join.joined), why);
    }
  }
}

}  // namespace tilewright::gen::packing
