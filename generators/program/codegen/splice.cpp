#include "program/codegen/splice.h"

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>

#include "contract/basics.h"
#include "files/binary_fields.h"

namespace tilewright::gen {
namespace {

// With the null character that ends it. The length is one byte of WebAssembly's LEB128.
constexpr std::size_t kPlaceholderBytes = 64;

[[noreturn]] void refuse_object() {
  throw std::logic_error("the constants are not where they should be in their object file");
}

std::size_t whole_lines(std::size_t bytes) {
  return detail::round_up(static_cast<std::int64_t>(bytes), detail::kCacheLine);
}

// In ELF and COFF, a section may lie anywhere in the file. So the constants go at the end, and the
// placeholder's section points there.
Splice splice_elf(std::string object, std::size_t at, std::size_t bytes) {
  // Offsets in the 64-bit file header, and in a section's header.
  constexpr std::size_t kSectionTable = 40, kSectionCount = 60;
  constexpr std::size_t kOffset = 24, kSize = 32, kAlignment = 48, kSectionHeaderBytes = 64;
  for (std::size_t i = 0; i < field_at<std::uint16_t>(object, kSectionCount); ++i) {
    const std::size_t header = field_at<std::uint64_t>(object, kSectionTable) + i * kSectionHeaderBytes;
    if (field_at<std::uint64_t>(object, header + kOffset) != at ||
        field_at<std::uint64_t>(object, header + kSize) != kPlaceholderBytes)
      continue;
    object.resize(whole_lines(object.size()));
    set_field<std::uint64_t>(object, header + kOffset, object.size());
    set_field<std::uint64_t>(object, header + kSize, bytes);
    set_field<std::uint64_t>(object, header + kAlignment, detail::kCacheLine);
    return {std::move(object)};
  }
  refuse_object();
}

Splice splice_coff(std::string object, std::size_t at, std::size_t bytes) {
  constexpr std::size_t kSectionCount = 2, kSectionTable = 20;
  constexpr std::size_t kSize = 16, kOffset = 20, kFlags = 36, kSectionHeaderBytes = 40;
  constexpr std::uint32_t kAlignmentFlags = 0xf00000, kAlignedTo64 = 0x700000;
  for (std::size_t i = 0; i < field_at<std::uint16_t>(object, kSectionCount); ++i) {
    const std::size_t header = kSectionTable + i * kSectionHeaderBytes;
    if (field_at<std::uint32_t>(object, header + kOffset) != at ||
        field_at<std::uint32_t>(object, header + kSize) != kPlaceholderBytes)
      continue;
    set_field<std::uint32_t>(object, header + kOffset, object.size());
    set_field<std::uint32_t>(object, header + kSize, bytes);
    set_field<std::uint32_t>(
        object, header + kFlags,
        (field_at<std::uint32_t>(object, header + kFlags) & ~kAlignmentFlags) | kAlignedTo64);
    return {std::move(object)};
  }
  refuse_object();
}

// Mach-O's sections lie in the file as they do in memory, so the constants take the placeholder's place, and
// all that follows moves. Arm's relocations name symbols, so they stay as they are.
class MachO {
 public:
  MachO(std::string object, std::size_t at, std::size_t bytes)
      : object_(std::move(object)), at_(at), bytes_(bytes) {}

  Splice splice() && {
    constexpr std::size_t kCommandCount = 16, kFirstCommand = 32, kCommandSize = 4;
    constexpr std::uint32_t kSymbols = 0x2, kSegment = 0x19, kDataInCode = 0x29, kLinkerHints = 0x2e;
    constexpr std::size_t kDataOffset = 8;
    std::size_t command = kFirstCommand;
    // The one segment comes first.
    if (u32(command) != kSegment) refuse_object();
    grow_segment(command);
    for (std::size_t i = 0; i < u32(kCommandCount); ++i, command += u32(command + kCommandSize)) {
      if (u32(command) == kSymbols) move_symbols(command);
      if (u32(command) == kDataInCode || u32(command) == kLinkerHints) move_offset(command + kDataOffset);
    }
    return {object_.substr(0, at_) + std::string(lead_, '\0'),
            std::string(kPlaceholderBytes + growth_ - lead_ - bytes_, '\0') +
                object_.substr(at_ + kPlaceholderBytes)};
  }

 private:
  std::uint32_t u32(std::size_t field) const { return field_at<std::uint32_t>(object_, field); }
  std::uint64_t u64(std::size_t field) const { return field_at<std::uint64_t>(object_, field); }

  std::size_t shift(std::size_t place, std::size_t placeholder) const {
    return place < placeholder ? 0 : place == placeholder ? lead_ : growth_;
  }
  void move_offset(std::size_t field) {
    set_field<std::uint32_t>(object_, field, u32(field) + shift(u32(field), at_));
  }
  void move_address(std::size_t field) {
    set_field<std::uint64_t>(object_, field, u64(field) + shift(u64(field), address_));
  }

  void grow_segment(std::size_t command) {
    constexpr std::size_t kMemorySize = 32, kFileSize = 48, kSectionCount = 64, kFirstSection = 72;
    constexpr std::size_t kAddress = 32, kSize = 40, kOffset = 48, kAlignment = 52, kRelocations = 56;
    constexpr std::size_t kSectionBytes = 80;
    std::vector<std::size_t> sections(u32(command + kSectionCount));
    for (std::size_t i = 0; i < sections.size(); ++i)
      sections[i] = command + kFirstSection + i * kSectionBytes;
    const auto found = std::ranges::find_if(sections, [&](std::size_t section) {
      return u32(section + kOffset) == at_ && u64(section + kSize) == kPlaceholderBytes;
    });
    if (found == sections.end()) refuse_object();
    address_ = u64(*found + kAddress);
    lead_ = whole_lines(address_) - address_;
    growth_ = whole_lines(lead_ + bytes_);

    set_field<std::uint64_t>(object_, *found + kSize, bytes_);
    set_field<std::uint32_t>(object_, *found + kAlignment, std::countr_zero(std::size_t{detail::kCacheLine}));
    for (const std::size_t section : sections) {
      move_address(section + kAddress);
      move_offset(section + kOffset);
      move_offset(section + kRelocations);
    }
    for (const std::size_t size : {kMemorySize, kFileSize})
      set_field<std::uint64_t>(object_, command + size, u64(command + size) + growth_);
  }

  void move_symbols(std::size_t command) {
    constexpr std::size_t kTable = 8, kCount = 12, kStrings = 16, kValue = 8, kSymbolBytes = 16;
    for (std::size_t i = 0; i < u32(command + kCount); ++i)
      move_address(u32(command + kTable) + i * kSymbolBytes + kValue);
    move_offset(command + kTable);
    move_offset(command + kStrings);
  }

  std::string object_;
  std::size_t at_;
  std::size_t bytes_;
  std::size_t address_ = 0;  // of the placeholder
  std::size_t lead_ = 0;     // from there to the next cache line
  std::size_t growth_ = 0;   // whole lines, so that later sections stay aligned
};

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

// Each section is a byte for its kind, its length and its contents. The placeholder ends the data section,
// and follows its own length. Nothing refers to a place in the file.
Splice splice_wasm(const std::string& object, std::size_t at, std::size_t bytes) {
  constexpr std::size_t kFirstSection = 8;
  for (std::size_t section = kFirstSection; section < at;) {
    std::size_t contents = section + 1;
    const std::size_t length = read_leb128(object, contents);
    const std::size_t end = contents + length;
    if (end == at + kPlaceholderBytes && object[at - 1] == kPlaceholderBytes) {
      const std::string before = object.substr(contents, at - 1 - contents) + leb128(bytes);
      return {object.substr(0, section + 1) + leb128(before.size() + bytes) + before, object.substr(end)};
    }
    section = end;
  }
  refuse_object();
}

}  // namespace

std::string constants_placeholder() {
  return fmt::format("{:.<{}}", "the constants go here", kPlaceholderBytes - 1);
}

Splice splice_constants(ObjectFormat format, std::string object, std::size_t constant_bytes) {
  const std::size_t at = object.find(constants_placeholder());
  if (at == std::string::npos) refuse_object();
  switch (format) {
    case ObjectFormat::elf: return splice_elf(std::move(object), at, constant_bytes);
    case ObjectFormat::coff: return splice_coff(std::move(object), at, constant_bytes);
    case ObjectFormat::mach_o: return MachO(std::move(object), at, constant_bytes).splice();
    case ObjectFormat::wasm: return splice_wasm(object, at, constant_bytes);
  }
  refuse_object();
}

}  // namespace tilewright::gen
