// An object's sections are as aligned in its file as they need to be in memory, and none is written to at run
// time. So nothing has to move: all that is left is to fill in the 32-bit distances that the code refers by.
//
// A linker would add two tables: one of addresses, and one of jumps to functions that are too far away. The
// object's own symbol table serves as both. Each symbol's value becomes its address, and its size, which
// nothing needs, becomes a jump through that address.
#include "linker.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <system_error>
#include <vector>

namespace tilewright::python {
namespace {

/// `jmp *-14(%rip)`. The 14 bytes are this instruction and the value before it.
constexpr unsigned char kJumpThroughValue[] = {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff};
static_assert(offsetof(Elf64_Sym, st_size) - offsetof(Elf64_Sym, st_value) + sizeof kJumpThroughValue == 14);

[[noreturn]] void refuse_code(const std::string& why) {
  throw std::runtime_error("cannot load the compiled program: " + why);
}

Elf64_Addr address_of(const void* pointer) { return reinterpret_cast<Elf64_Addr>(pointer); }

class ObjectFile {
 public:
  explicit ObjectFile(char* start) : start_(start) {
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(start);
    sections_ = {reinterpret_cast<const Elf64_Shdr*>(start + header.e_shoff), header.e_shnum};
    if (header.e_machine != EM_X86_64 || sections_.empty())
      refuse_code("it has an object of an unknown kind");
    for (const Elf64_Shdr& section : sections_) {
      const bool is_aligned = section.sh_addralign <= 1 || place_of(section) % section.sh_addralign == 0;
      if ((section.sh_flags & SHF_ALLOC) != 0 && ((section.sh_flags & SHF_WRITE) != 0 || !is_aligned))
        refuse_code("it has a section that cannot be used where it lies");
      if (section.sh_type == SHT_SYMTAB) {
        symbols_ = entries<Elf64_Sym>(section);
        names_ = start + sections_[section.sh_link].sh_offset;
      }
      if (section.sh_type == SHT_SYMTAB || (section.sh_flags & SHF_EXECINSTR) != 0)
        code_end_ = std::max(code_end_, place_of(section) + section.sh_size);
    }
  }

  Elf64_Addr code_end() const { return code_end_; }

  /// Gives the symbols that it defines their addresses, and adds those that others may use to `known`.
  void define(std::map<std::string_view, Elf64_Addr>& known) const {
    for (Elf64_Sym& symbol : symbols_) {
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= SHN_LORESERVE) continue;
      symbol.st_value += place_of(sections_[symbol.st_shndx]);
      if (ELF64_ST_BIND(symbol.st_info) != STB_LOCAL) known[names_ + symbol.st_name] = symbol.st_value;
    }
  }

  /// What no object defines is in the runtime or the C library, both of which this module links.
  void resolve(const std::map<std::string_view, Elf64_Addr>& known) const {
    for (Elf64_Sym& symbol : symbols_) {
      const char* name = names_ + symbol.st_name;
      if (symbol.st_shndx != SHN_UNDEF || *name == '\0') continue;
      const auto found = known.find(name);
      symbol.st_value = found != known.end() ? found->second : address_of(dlsym(RTLD_DEFAULT, name));
      if (symbol.st_value == 0) refuse_code(std::string("nothing defines ") + name);
      std::memcpy(&symbol.st_size, kJumpThroughValue, sizeof kJumpThroughValue);
    }
  }

  void relocate() const {
    for (const Elf64_Shdr& list : sections_) {
      if (list.sh_type != SHT_RELA || (sections_[list.sh_info].sh_flags & SHF_ALLOC) == 0) continue;
      for (const Elf64_Rela& relocation : entries<Elf64_Rela>(list)) {
        char* field = start_ + sections_[list.sh_info].sh_offset + relocation.r_offset;
        const auto distance =
            static_cast<std::int64_t>(target_of(relocation) + relocation.r_addend - address_of(field));
        const auto narrow = static_cast<std::int32_t>(distance);
        if (narrow != distance) refuse_code("its code refers to something more than 2 GB away");
        std::memcpy(field, &narrow, sizeof narrow);
      }
    }
  }

 private:
  Elf64_Addr place_of(const Elf64_Shdr& section) const { return address_of(start_ + section.sh_offset); }

  template <class Entry>
  std::span<Entry> entries(const Elf64_Shdr& section) const {
    return {reinterpret_cast<Entry*>(start_ + section.sh_offset), section.sh_size / sizeof(Entry)};
  }

  Elf64_Addr target_of(const Elf64_Rela& relocation) const {
    const Elf64_Sym& symbol = symbols_[ELF64_R_SYM(relocation.r_info)];
    switch (const auto kind = ELF64_R_TYPE(relocation.r_info)) {
      case R_X86_64_PC32: return symbol.st_value;
      case R_X86_64_PLT32:
        return symbol.st_shndx == SHN_UNDEF ? address_of(&symbol.st_size) : symbol.st_value;
      case R_X86_64_GOTPCREL:
      case R_X86_64_GOTPCRELX:
      case R_X86_64_REX_GOTPCRELX: return address_of(&symbol.st_value);
      default: refuse_code("it has a relocation of the unknown type " + std::to_string(kind));
    }
  }

  char* start_;
  std::span<const Elf64_Shdr> sections_;
  std::span<Elf64_Sym> symbols_;
  const char* names_ = nullptr;
  Elf64_Addr code_end_ = 0;
};

}  // namespace

void* link_in_place(std::span<char> memory, std::span<const std::int64_t> offsets, std::string_view symbol) {
  std::vector<ObjectFile> objects;
  std::map<std::string_view, Elf64_Addr> known;
  for (const std::int64_t offset : offsets) objects.emplace_back(&memory[offset]).define(known);
  Elf64_Addr code_end = address_of(memory.data());
  for (const ObjectFile& object : objects) {
    object.resolve(known);
    object.relocate();
    code_end = std::max(code_end, object.code_end());
  }
  // The weights come last, and need not be executable.
  if (mprotect(memory.data(), memory.size(), PROT_READ) != 0 ||
      mprotect(memory.data(), code_end - address_of(memory.data()), PROT_READ | PROT_EXEC) != 0)
    throw std::system_error(errno, std::generic_category(),
                            "cannot make the compiled program's code executable");
  return reinterpret_cast<void*>(known.at(symbol));
}

}  // namespace tilewright::python
