#include "program/codegen/archive.h"

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>

#include "contract/basics.h"
#include "files/binary_fields.h"
#include "program/codegen/splice.h"

namespace tilewright::gen {
namespace {

std::size_t total_bytes(const Archive::Pieces& pieces) {
  std::size_t sum = 0;
  for (const std::string_view piece : pieces) sum += piece.size();
  return sum;
}

std::string big_endian(std::uint32_t value) { return field_bytes<std::uint32_t>(__builtin_bswap32(value)); }

std::string little_endian(std::uint32_t value) { return field_bytes<std::uint32_t>(value); }

std::string member_header(std::string_view name, std::size_t size) {
  return fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", name, 0, 0, 0, 644, size);
}

}  // namespace

void Archive::add(std::string symbol, std::string object) {
  members_.push_back({std::move(symbol), {keep(std::move(object))}});
}

void Archive::add(std::string symbol, std::string object, const Pieces& constants) {
  Splice splice = splice_constants(format_, std::move(object), total_bytes(constants));
  Pieces pieces = {keep(std::move(splice.before))};
  pieces.insert(pieces.end(), constants.begin(), constants.end());
  pieces.push_back(keep(std::move(splice.after)));
  members_.push_back({std::move(symbol), pieces});
}

void Archive::append(Pieces& to, const std::string& name, const Pieces& bytes) {
  const std::size_t size = total_bytes(bytes);
  std::size_t padding = size % 2;
  if (is_bsd()) {
    // The name follows the header and counts as part of the member. Apple's linker wants each object's start
    // on 8 bytes, which this length gives.
    constexpr std::size_t kNameBytes = 12;
    padding = -size % 8;
    to.push_back(keep(member_header(fmt::format("#1/{}", kNameBytes), kNameBytes + size + padding) + name +
                      std::string(kNameBytes - name.size(), '\0')));
  } else {
    to.push_back(keep(member_header(name + "/", size)));
  }
  to.insert(to.end(), bytes.begin(), bytes.end());
  to.push_back(keep(std::string(padding, '\n')));
}

Archive::Pieces Archive::front(const std::vector<std::uint32_t>& offsets) {
  std::string table, names;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    table += is_bsd() ? little_endian(names.size()) + little_endian(offsets[i]) : big_endian(offsets[i]);
    names += (is_bsd() ? "_" : "") + members_[i].symbol + '\0';
  }
  Pieces start = {"!<arch>\n"};
  if (is_bsd()) {
    append(start, "__.SYMDEF",
           {keep(little_endian(table.size()) + table + little_endian(names.size()) + names)});
  } else {
    append(start, "", {keep(big_endian(members_.size()) + table + names)});
  }
  return start;
}

Archive::Pieces Archive::pieces() {
  std::vector<std::uint32_t> offsets(members_.size());
  const std::size_t start = total_bytes(front(offsets));
  Pieces objects;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    offsets[i] = start + total_bytes(objects);
    append(objects, fmt::format("{}.o", i), members_[i].bytes);
  }
  // ELF's offsets have 64 bits, so there only the start of the last member, which has the constants, counts.
  const std::size_t reach =
      start + total_bytes(objects) - (format_ == ObjectFormat::elf ? total_bytes(members_.back().bytes) : 0);
  if (reach > UINT32_MAX) throw std::runtime_error("a library may have at most 4 GiB");
  Pieces all = front(offsets);
  all.insert(all.end(), objects.begin(), objects.end());
  return all;
}

}  // namespace tilewright::gen
