#include "library/object_cache.h"

#include <chrono>

#include "files/digest.h"
#include "files/files.h"
#include "files/input_error.h"
#include "host/system.h"

namespace tilewright::gen {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kLifetime{30};
constexpr std::size_t kMaxEntryBytes = std::size_t{1} << 28;

/// An entry is this line and then its object. With the name in it, one entry cannot pass for another.
std::string checksum_line(const std::string& name, const std::string& object) {
  return digest(name + object) + "\n";
}

}  // namespace

ObjectCache::ObjectCache(std::string version) : version_(std::move(version)), folder_(host::cache_folder()) {
  if (!folder_) return;
  *folder_ /= "tilewright/objects";
  std::error_code error;
  const auto oldest = fs::file_time_type::clock::now() - kLifetime;
  for (fs::directory_iterator entry(*folder_, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    if (std::error_code ignored; entry->last_write_time(ignored) < oldest) fs::remove(*entry, ignored);
  }
}

std::string ObjectCache::name_of(const std::string& key) const { return digest(version_ + "\n" + key); }

std::optional<std::string> ObjectCache::find(const std::string& key) const {
  const std::string name = name_of(key);
  std::error_code ignored;
  if (!folder_ || !fs::is_regular_file(*folder_ / name, ignored)) return std::nullopt;
  try {
    const std::string entry = read_file(*folder_ / name, kMaxEntryBytes);
    std::string object = entry.substr(entry.find('\n') + 1);
    if (!entry.starts_with(checksum_line(name, object))) return std::nullopt;
    fs::last_write_time(*folder_ / name, fs::file_time_type::clock::now(), ignored);
    return object;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void ObjectCache::keep(const std::string& key, const std::string& object) const {
  if (!folder_) return;
  const std::string name = name_of(key);
  std::error_code ignored;
  fs::create_directories(*folder_, ignored);
  // A damaged entry may be anything, and a new file would take over its permissions.
  fs::remove(*folder_ / name, ignored);
  try {
    write_file(*folder_ / name, checksum_line(name, object) + object);
  } catch (const InputError&) {
    return;
  }
}

}  // namespace tilewright::gen
