#include "rules/schedule_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <ranges>

namespace tilewright::gen {

Section parse_schedule(std::string_view text, const std::string& file) {
  const Section top = Section::parse(text, file);
  const auto format = top.integer("format", 1, INT32_MAX);
  if (format && *format != kScheduleFormat) {
    top.place("format").fail(fmt::format("this is schedule format {}, but this tilewright reads format {}",
                                         *format, kScheduleFormat));
  }
  top.allow_only({"format", "matmul", "map", "copy", "fill", "transpose", "walk"});
  if (!format) top.place().fail(fmt::format("a schedule must begin with format = {}", kScheduleFormat));
  return top;
}

Section read_schedule(const std::filesystem::path& path) {
  const SourcePlace start{path.string()};
  std::ifstream stream(path, std::ios::binary);
  std::string text(kMaxScheduleBytes + 1, '\0');
  stream.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!stream.is_open() || stream.bad()) start.fail(fmt::format("cannot read it: {}", std::strerror(errno)));
  text.resize(stream.gcount());
  if (text.size() > kMaxScheduleBytes) {
    start.fail(fmt::format("a schedule may have at most {} bytes", kMaxScheduleBytes));
  }
  return parse_schedule(text, path.string());
}

std::vector<detail::Isa> read_isas(const Section& when) {
  std::vector<detail::Isa> isas;
  for (const std::string& word : when.texts("isa").value_or(std::vector<std::string>{})) {
    const auto* found = std::ranges::find(detail::kIsas, to_lower(word), &detail::IsaRow::name);
    if (found == std::end(detail::kIsas)) {
      when.place("isa").fail(
          fmt::format(R"(isa has "{}", which is not an instruction set. They are {})", word,
                      fmt::join(std::views::transform(detail::kIsas, &detail::IsaRow::name), ", ")));
    }
    isas.push_back(found->isa);
  }
  return isas;
}

std::vector<detail::Cpu> read_cpus(const Section& when) {
  const std::span families = std::span(detail::kCpuNames).subspan(1);
  std::vector<detail::Cpu> cpus;
  for (const std::string& word : when.texts("cpu").value_or(std::vector<std::string>{})) {
    const auto found = std::ranges::find(families, to_lower(word));
    if (found == families.end()) {
      when.place("cpu").fail(fmt::format(R"(cpu has "{}", but takes {})", word, fmt::join(families, ", ")));
    }
    cpus.push_back(static_cast<detail::Cpu>(&*found - detail::kCpuNames));
  }
  return cpus;
}

}  // namespace tilewright::gen
