// Puts object files together as a static library. A model's constants are most of that, so nothing here
// copies them: a file is a list of views.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::gen {

class Archive {
 public:
  using Pieces = std::vector<std::string_view>;

  // What an object holds in place of data that `add` puts in.
  static std::string placeholder();

  // Adds an object file, which defines the one `symbol`.
  void add(std::string symbol, std::string object);
  // The same for an ELF or WebAssembly object whose only data is the placeholder. LLVM would copy `data` many
  // times over, so it goes in afterwards. It must outlive the archive.
  void add(std::string symbol, std::string object, const Pieces& data);

  // The archive in the System V format, whose first member lists the symbols. Valid while this lives.
  Pieces pieces();

  struct Member {
    std::string symbol;
    Pieces bytes;
  };
  const std::vector<Member>& members() const { return members_; }

 private:
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }
  Pieces spliced_elf(std::string object, std::size_t at, const Pieces& data);
  Pieces spliced_wasm(std::string object, std::size_t at, const Pieces& data);

  std::vector<Member> members_;
  std::deque<std::string> kept_;
};

}  // namespace tilewright::gen
