#include "rules/schedule_file.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <fstream>

namespace tilewright::gen {

Section parse_schedule(std::string_view text, const std::string& file) {
  const Section top = Section::parse(text, file);
  const auto format = top.integer("format", 1, INT32_MAX);
  if (format && *format != kScheduleFormat) {
    top.place("format").fail(fmt::format("this is schedule format {}, but this tilewright reads format {}",
                                         *format, kScheduleFormat));
  }
  top.allow_only({"format", "matmul", "map", "reduce", "convolution", "copy", "fill", "transpose", "walk"});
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

Section parse_rules(std::string_view rules) {
  return parse_schedule(fmt::format("format = {}\n{}", kScheduleFormat, rules), "candidate");
}

}  // namespace tilewright::gen
