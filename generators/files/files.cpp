#include "files/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "files/input_error.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_file(const fs::path& path, std::string_view action, std::string_view reason) {
  throw InputError(fmt::format("{}: error: cannot {} it: {}", path.string(), action, reason));
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t most_bytes) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) refuse_file(path, "read", std::strerror(errno));
  std::error_code no_size;
  const std::uintmax_t size = fs::file_size(path, no_size);
  const auto require_room = [&](std::uintmax_t bytes) {
    if (bytes > most_bytes)
      refuse_file(path, "read", fmt::format("it may have at most {} bytes", most_bytes));
  };
  std::string bytes;
  if (!no_size) {
    require_room(size);
    bytes.reserve(size);
  }
  for (char block[1 << 16]; stream;) {
    stream.read(block, sizeof block);
    bytes.append(block, stream.gcount());
    require_room(bytes.size());
  }
  if (stream.bad()) refuse_file(path, "read", std::strerror(errno));
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFiles files;
  files.write(path, {bytes});
  files.commit();
}

void OutputFiles::write(const fs::path& path, const std::vector<std::string_view>& pieces) {
  write(path, [&](std::ostream& stream) {
    for (const std::string_view piece : pieces) stream << piece;
  });
}

void OutputFiles::write(const fs::path& path, const std::function<void(std::ostream&)>& produce) {
  std::error_code error;
  fs::path written = path;
  // A device or a pipe cannot be replaced, so it is written in place.
  if (const fs::file_status status = fs::status(path, error);
      !fs::exists(status) || fs::is_regular_file(status)) {
    const fs::path destination = fs::weakly_canonical(fs::absolute(path), error);
    if (error) refuse_file(path, "write", error.message());
    if (std::ranges::count(pending_, destination, &host::PartialFile::destination) != 0) {
      refuse_file(path, "write", "it is named as two outputs");
    }
    try {
      written = pending_.emplace_back(destination).path();
    } catch (const fs::filesystem_error& failure) {
      refuse_file(path, "write", failure.code().message());
    }
  }
  std::ofstream stream(written, std::ios::binary);
  if (stream) produce(stream);
  if (stream) stream.close();
  if (!stream) refuse_file(path, "write", std::strerror(errno));
}

void OutputFiles::commit() {
  try {
    host::PartialFile::publish(pending_);
  } catch (const fs::filesystem_error& failure) {
    refuse_file(failure.path1(), "write", failure.code().message());
  }
  pending_.clear();
}

}  // namespace tilewright::gen
