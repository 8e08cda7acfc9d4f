// Puts object files together as a static library. A model's constants are most of that, so nothing here
// copies them: a file is a list of views.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "rules/targets.h"

namespace tilewright::gen {

class Archive {
 public:
  using Pieces = std::vector<std::string_view>;

  explicit Archive(ObjectFormat format) : format_(format) {}

  // Adds an object file, which defines the one `symbol`.
  void add(std::string symbol, std::string object);
  // The same for an object with the placeholder of splice.h. The constants must outlive the archive.
  void add(std::string symbol, std::string object, const Pieces& constants);

  // The archive, whose first member lists the symbols. Valid while this lives.
  Pieces pieces();

  struct Member {
    std::string symbol;
    Pieces bytes;
  };
  const std::vector<Member>& members() const { return members_; }

 private:
  std::string_view keep(std::string text) { return kept_.emplace_back(std::move(text)); }
  // Apple's linkers read BSD's format, and all others that of System V.
  bool is_bsd() const { return format_ == ObjectFormat::mach_o; }
  void append(Pieces& to, const std::string& name, const Pieces& bytes);
  // All that comes before the members, which start at `offsets`.
  Pieces front(const std::vector<std::uint32_t>& offsets);

  ObjectFormat format_;
  std::vector<Member> members_;
  std::deque<std::string> kept_;
};

}  // namespace tilewright::gen
