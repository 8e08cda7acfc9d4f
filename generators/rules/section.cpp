#include "rules/section.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cctype>

namespace tilewright::gen {

struct Section::Node {
  std::shared_ptr<const toml::table> document;  // keeps `table` alive
  const toml::table* table;
  std::string file;

  SourcePlace place_of(const toml::source_region& source) const {
    return {file, std::max<int>(source.begin.line, 1), std::max<int>(source.begin.column, 1)};
  }

  /// Null if `key` is absent.
  template <class T>
  auto* get(std::string_view key, std::string_view kind) const {
    const toml::node* node = table->get(key);
    if (node != nullptr && !node->is<T>())
      place_of(node->source()).fail(fmt::format("{} must be {}", key, kind));
    return node != nullptr ? node->as<T>() : nullptr;
  }

  std::int64_t in_range(const toml::node& node, std::string_view key, std::int64_t least,
                        std::int64_t most) const {
    if (!node.is_integer()) place_of(node.source()).fail(fmt::format("{} takes whole numbers", key));
    const std::int64_t value = node.as_integer()->get();
    if (value < least || value > most) {
      place_of(node.source())
          .fail(fmt::format("{} takes numbers from {} to {}, not {}", key, least, most, value));
    }
    return value;
  }

  std::shared_ptr<const Node> child(const toml::table* inner) const {
    return std::make_shared<const Node>(Node{document, inner, file});
  }
};

void SourcePlace::fail(std::string_view reason) const {
  throw ScheduleError(fmt::format("{}:{}:{}: error: {}", file, line, column, reason));
}

Section Section::parse(std::string_view text, const std::string& file) {
  try {
    auto document = std::make_shared<const toml::table>(toml::parse(text));
    return Section(std::make_shared<const Node>(Node{document, document.get(), file}));
  } catch (const toml::parse_error& error) {
    Node{nullptr, nullptr, file}.place_of(error.source()).fail(error.description());
  }
}

SourcePlace Section::place(std::string_view key) const {
  const toml::node* node = node_->table->get(key);
  return node_->place_of((node != nullptr ? node : node_->table)->source());
}

bool Section::has_same_document(const Section& other) const {
  return node_->document == other.node_->document;
}

void Section::allow_only(const std::vector<std::string_view>& keys) const {
  for (const auto& [key, value] : *node_->table) {
    if (std::ranges::find(keys, key.str()) == keys.end()) {
      node_->place_of(key.source())
          .fail(fmt::format("unknown key '{}'; the keys here are {}", key.str(), fmt::join(keys, ", ")));
    }
  }
}

bool Section::is_list(std::string_view key) const { return (*node_->table)[key].is_array(); }

std::optional<bool> Section::flag(std::string_view key) const {
  const auto* value = node_->get<bool>(key, "true or false");
  return value != nullptr ? std::optional(value->get()) : std::nullopt;
}

std::optional<std::int64_t> Section::integer(std::string_view key, std::int64_t least,
                                             std::int64_t most) const {
  const auto* value = node_->get<std::int64_t>(key, "a whole number");
  return value != nullptr ? std::optional(node_->in_range(*value, key, least, most)) : std::nullopt;
}

std::optional<std::vector<std::int64_t>> Section::integers(std::string_view key, std::int64_t least,
                                                           std::int64_t most) const {
  const auto* list = node_->get<toml::array>(key, "a list of whole numbers");
  if (list == nullptr) return std::nullopt;
  std::vector<std::int64_t> values;
  for (const toml::node& item : *list) values.push_back(node_->in_range(item, key, least, most));
  return values;
}

std::optional<std::string> Section::text(std::string_view key) const {
  const auto* value = node_->get<std::string>(key, "a string");
  return value != nullptr ? std::optional(value->get()) : std::nullopt;
}

std::optional<std::vector<std::string>> Section::texts(std::string_view key) const {
  if (!node_->table->contains(key)) return std::nullopt;
  if (!is_list(key)) return std::vector{*text(key)};
  std::vector<std::string> values;
  for (const toml::node& item : *node_->table->get_as<toml::array>(key)) {
    if (!item.is_string()) node_->place_of(item.source()).fail(fmt::format("{} takes strings", key));
    values.push_back(item.as_string()->get());
  }
  return values;
}

std::optional<Section> Section::table(std::string_view key) const {
  const auto* inner = node_->get<toml::table>(key, "a table, as in { key = value }");
  return inner != nullptr ? std::optional(Section(node_->child(inner))) : std::nullopt;
}

std::vector<Section> Section::tables(std::string_view key) const {
  const std::string kind = fmt::format("a list of rules, each headed [[{}]]", key);
  std::vector<Section> sections;
  if (const auto* list = node_->get<toml::array>(key, kind)) {
    for (const toml::node& item : *list) {
      if (!item.is_table()) place(key).fail(fmt::format("{} must be {}", key, kind));
      sections.push_back(Section(node_->child(item.as_table())));
    }
  }
  return sections;
}

}  // namespace tilewright::gen
