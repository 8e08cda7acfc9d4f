// Holds docs/schedules.md against the tables of keys, in both directions.
//
// A table of the page lists keys if its first heading names kinds of rule, as in "`[[map]]` key". The first
// cell of each row then gives paths, the second their values, and the heading of its section their role.
#include <gmock/gmock.h>

#include <bit>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "rules/each_table.h"
#include "rules/schedule_file.h"

namespace tilewright::gen {
namespace {

using namespace schema;
using Texts = std::vector<std::string>;

Texts split(const std::string& text, char separator) {
  Texts parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

/// What stands between backticks.
Texts code_in(const std::string& text) {
  const Texts parts = split(text, '`');
  Texts code;
  for (std::size_t i = 1; i < parts.size(); i += 2) code.push_back(parts[i]);
  return code;
}

struct Page {
  struct Row {
    std::string section;
    Texts heads;  // of its table
    Texts cells;
  };

  Page() {
    std::ifstream file(TILEWRIGHT_SCHEDULES_PAGE);
    std::string section;
    Texts heads;
    for (std::string line; std::getline(file, line);) {
      if (line == "```toml") {
        std::getline(file, listings.emplace_back(), '`');
      } else if (line.starts_with('#')) {
        section = line.substr(line.find(' ') + 1);
      } else if (!line.starts_with('|')) {
        heads.clear();
      } else if (heads.empty()) {
        heads = split(line.substr(1), '|');
      } else if (!line.starts_with("|-")) {
        rows.push_back({section, heads, split(line.substr(1), '|')});
      }
    }
  }

  /// By path. A key that has two rows is here twice.
  std::multimap<std::string, Row> keys_of(std::string_view header) const {
    std::multimap<std::string, Row> keys;
    for (const Row& row : rows) {
      if (std::ranges::count(code_in(row.heads[0]), "[[" + std::string(header) + "]]") == 0) continue;
      for (const std::string& path : code_in(row.cells[0])) keys.emplace(path, row);
    }
    return keys;
  }

  std::vector<Row> rows;
  Texts listings;
};

const char* section_of(Role role) {
  if (role == Role::condition) return "Conditions";
  return role == Role::kernel ? "Keys that need new kernels" : "Keys that the runtime reads";
}

/// The page gives large limits as powers of two.
std::string as_on_page(std::uint64_t limit) {
  if (limit < 1 << 20) return std::to_string(limit);
  if (std::has_single_bit(limit)) return "2^" + std::to_string(std::countr_zero(limit));
  return std::has_single_bit(limit + 1) ? as_on_page(limit + 1) + " - 1" : std::to_string(limit);
}

TEST(SchedulesPage, HasOneRowForEachKeyAndNoOther) {
  for_each_table([page = Page()](const auto& table) {
    Texts listed, real;
    for (const auto& [path, row] : page.keys_of(table.header)) listed.push_back(path);
    for (const auto& key : table.rows) real.emplace_back(key.path);
    EXPECT_THAT(listed, testing::UnorderedElementsAreArray(real)) << table.header;
  });
}

TEST(SchedulesPage, GivesEachKeyItsRoleAndRange) {
  for_each_table([page = Page()](const auto& table) {
    const auto listed = page.keys_of(table.header);
    for (const auto& key : table.rows) {
      const auto found = listed.find(std::string(key.path));
      ASSERT_NE(found, listed.end()) << key.path;
      EXPECT_EQ(found->second.section, section_of(key.role)) << key.path;
      const Kind& kind = key.kind;
      if ((kind.type != Kind::Type::number && kind.type != Kind::Type::numbers) || kind.most == INT64_MAX)
        continue;
      EXPECT_THAT(found->second.cells[1],
                  testing::EndsWith(" " + as_on_page(kind.least) + " to " + as_on_page(kind.most) + " "))
          << key.path;
    }
  });
}

TEST(SchedulesPage, GroupsTheKeysThatAreNotAlwaysInherited) {
  std::map<Inherit, std::set<std::string>> real;
  for (const auto& key : matmul_key_table().rows) {
    if (key.inherit != Inherit::never && key.inherit != Inherit::always) real[key.inherit].emplace(key.path);
  }
  std::set<std::set<std::string>> listed, groups;
  for (const auto& [condition, paths] : real) groups.insert(paths);
  for (const Page::Row& row : Page().rows) {
    const Texts paths = code_in(row.cells[0]);
    if (row.heads[1].starts_with(" Is inherited only if")) listed.emplace(paths.begin(), paths.end());
  }
  EXPECT_EQ(listed, groups);
}

TEST(SchedulesPage, ShowsOnlyRulesThatCanBeRead) {
  std::set<std::string_view> shown;
  for (const std::string& listing : Page().listings) {
    const Section schedule =
        listing.starts_with("format") ? parse_schedule(listing, "listing") : parse_rules(listing);
    for_each_table([&](const auto& table) {
      for (const Section& rule : schedule.tables(table.header)) {
        EXPECT_NO_THROW(table.read(rule)) << listing;
        shown.insert(table.header);
      }
    });
  }
  for_each_table([&](const auto& table) { EXPECT_THAT(shown, testing::Contains(table.header)); });
}

}  // namespace
}  // namespace tilewright::gen
