#include "program/codegen/archive.h"

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>

#include "contract/basics.h"

namespace tilewright::gen {
namespace {

// With the null character that ends it. The length is one byte of WebAssembly's LEB128.
constexpr std::size_t kPlaceholderBytes = 64;

std::size_t total_bytes(const Archive::Pieces& pieces) {
  std::size_t sum = 0;
  for (const std::string_view piece : pieces) sum += piece.size();
  return sum;
}

[[noreturn]] void refuse_object() {
  throw std::logic_error("the constants are not where they should be in their object file");
}

template <class T>
T field_at(const std::string& object, std::size_t offset) {
  T value = 0;
  object.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

void set_field(std::string& object, std::size_t offset, std::uint64_t value) {
  object.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

// LEB128 has seven bits in a byte, the lowest first, and sets the top bit of all bytes but the last.
std::size_t read_leb128(const std::string& object, std::size_t& at) {
  std::size_t value = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<unsigned char>(object.at(at++));
    value |= std::size_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
}

// Always five bytes, as the format allows for 32 bits.
std::string leb128(std::size_t value) {
  std::string bytes;
  for (int i = 0; i < 5; ++i) bytes += static_cast<char>((value >> 7 * i & 0x7f) | (i < 4 ? 0x80 : 0));
  return bytes;
}

}  // namespace

std::string Archive::placeholder() {
  return fmt::format("{:.<{}}", "the constants go here", kPlaceholderBytes - 1);
}

void Archive::add(std::string symbol, std::string object) {
  members_.push_back({std::move(symbol), {keep(std::move(object))}});
}

void Archive::add(std::string symbol, std::string object, const Pieces& data) {
  const std::size_t at = object.find(placeholder());
  if (at == std::string::npos) refuse_object();
  const auto splice = object.starts_with("\177ELF") ? &Archive::spliced_elf : &Archive::spliced_wasm;
  members_.push_back({std::move(symbol), (this->*splice)(std::move(object), at, data)});
}

// A section may lie anywhere in the file. So the data goes at the end, and the placeholder's section points
// there.
Archive::Pieces Archive::spliced_elf(std::string object, std::size_t at, const Pieces& data) {
  // Offsets in the 64-bit file header, and in a section's header.
  constexpr std::size_t kSectionTable = 40, kSectionCount = 60;
  constexpr std::size_t kOffset = 24, kSize = 32, kAlignment = 48, kSectionHeaderBytes = 64;
  for (std::size_t i = 0; i < field_at<std::uint16_t>(object, kSectionCount); ++i) {
    const std::size_t header = field_at<std::uint64_t>(object, kSectionTable) + i * kSectionHeaderBytes;
    if (field_at<std::uint64_t>(object, header + kOffset) != at ||
        field_at<std::uint64_t>(object, header + kSize) != kPlaceholderBytes)
      continue;
    object.resize(detail::round_up(std::ssize(object), detail::kCacheLine));
    set_field(object, header + kOffset, object.size());
    set_field(object, header + kSize, total_bytes(data));
    set_field(object, header + kAlignment, detail::kCacheLine);
    Pieces pieces = {keep(std::move(object))};
    pieces.insert(pieces.end(), data.begin(), data.end());
    return pieces;
  }
  refuse_object();
}

// Each section is a byte for its kind, its length and its contents. The placeholder ends the data section,
// and follows its own length. Nothing refers to a place in the file.
Archive::Pieces Archive::spliced_wasm(std::string object, std::size_t at, const Pieces& data) {
  constexpr std::size_t kFirstSection = 8;
  for (std::size_t section = kFirstSection; section < at;) {
    std::size_t contents = section + 1;
    const std::size_t length = read_leb128(object, contents);
    const std::size_t end = contents + length;
    if (end == at + kPlaceholderBytes && object[at - 1] == kPlaceholderBytes) {
      const std::string before = object.substr(contents, at - 1 - contents) + leb128(total_bytes(data));
      Pieces pieces = {
          keep(object.substr(0, section + 1) + leb128(before.size() + total_bytes(data)) + before)};
      pieces.insert(pieces.end(), data.begin(), data.end());
      pieces.push_back(keep(object.substr(end)));
      return pieces;
    }
    section = end;
  }
  refuse_object();
}

Archive::Pieces Archive::pieces() {
  const auto append = [this](Pieces& to, std::string_view name, const Pieces& bytes) {
    const std::size_t size = total_bytes(bytes);
    const std::string_view header =
        keep(fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", name, 0, 0, 0, 644, size));
    to.push_back(header);
    to.insert(to.end(), bytes.begin(), bytes.end());
    if (size % 2 != 0) to.emplace_back("\n");
  };
  const auto big_endian = [](std::size_t value) {
    if (value > UINT32_MAX) throw std::runtime_error("a library may have at most 4 GiB");
    return std::string{static_cast<char>(value >> 24), static_cast<char>(value >> 16),
                       static_cast<char>(value >> 8), static_cast<char>(value)};
  };
  std::string names;
  for (const Member& member : members_) names += member.symbol + '\0';
  const auto front = [&](const std::string& index) {
    Pieces start = {"!<arch>\n"};
    append(start, "/", {keep(index + names)});
    return start;
  };
  const std::size_t start = total_bytes(front(std::string(4 + 4 * members_.size(), '\0')));
  std::string index = big_endian(members_.size());
  Pieces objects;
  for (const Member& member : members_) {
    index += big_endian(start + total_bytes(objects));
    append(objects, fmt::format("{}.o/", &member - members_.data()), member.bytes);
  }
  Pieces all = front(index);
  all.insert(all.end(), objects.begin(), objects.end());
  return all;
}

}  // namespace tilewright::gen
