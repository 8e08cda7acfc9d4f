// Each kind of rule has one table, with a row for each of its keys. The table is all that knows the keys: it
// reads a rule, refuses any other key, fills in what the rule inherits, copies plain values into the
// runtime's rule, and writes the rule back as TOML.
//
// `Keys` is the struct that holds a rule as its file spells it. `Rule` is the struct that the runtime reads,
// where that is another one. The tests in tests/rules fail if a member of `Keys` has no row, or if the rows
// and docs/schedules.md disagree.
#pragma once

#include "rules/key_slot.h"

namespace tilewright::gen::schema {

enum class Role : std::uint8_t {
  condition,  // says which operations the rule is for
  kernel,     // a change to it may need new kernels
  runtime,    // only the runtime reads it
};

/// When a rule that leaves a key out takes the value of the rule that it inherits from, its base. A value
/// that was chosen for one shape of kernel must not carry over to another.
enum class Inherit : std::uint8_t {
  never,
  always,
  same_block,  // if the rule gives no `block`
  same_depth,  // if the rule keeps the base's `vectorize` and the k of its tile
  same_lhs,    // likewise, and if it asks for no layout of the lhs and no copy by tile or as a whole
  same_tile,   // if it keeps the base's `vectorize` and all of its tile, and gives no lanes and no mask
};

enum class Written : std::uint8_t {
  if_present,
  /// Only where leaving it out would mean another value. An older tilewright refuses a key that it does not
  /// know, so this suits every key that is added after a release.
  if_changed,
};

template <class Keys, class Rule = Keys>
struct Key {
  /// As in "unroll", or "threads.grain" for a key of an inline table.
  std::string_view path;
  Kind kind;
  Role role;
  Inherit inherit = Inherit::never;
  Slot<Keys> member = {};
  /// Where the runtime's rule takes the value as it is. An absent key leaves the field's initial value.
  Slot<Rule> field = {};
  /// The value if no schedule gives one. Users keep their own copies of the stock schedules, so this may
  /// never change.
  std::optional<Value> fallback = {};
  bool is_required = false;
  Written written = Written::if_present;

  std::optional<Value> get(const Keys& keys) const { return member.get(keys, kind); }
  void set(Keys& keys, const Value& value) const { member.set(keys, kind, value); }
};

/// Name this type before a braced list of rows. GCC 12 crashes on a bare one.
template <class Keys, class Rule = Keys>
using Rows = std::vector<Key<Keys, Rule>>;

struct KeyToRead {
  std::string_view path;
  const Kind* kind;
  bool is_required;
};

/// The value of each key in `rule`, or nothing where it is absent.
std::vector<std::optional<Value>> read_values(const Section& rule, const std::vector<KeyToRead>& keys);

struct KeyToWrite {
  std::string_view path;
  std::string value;
};

/// A whole rule, from its [[header]] to its last newline.
std::string write_values(std::string_view header, std::vector<KeyToWrite> keys,
                         const std::vector<std::string_view>& written_first);

template <class Keys, class Rule = Keys>
struct Table {
  /// As in [[matmul]].
  std::string_view header;
  /// In the order that messages list them. The keys of an inline table stand together.
  Rows<Keys, Rule> rows;
  /// Paths of keys or of inline tables. The others are written after these, in the order of the rows.
  std::vector<std::string_view> written_first = {};
  /// Whether a rule meets the condition. It is needed for any other than `never` and `always`.
  bool (*meets)(Inherit condition, const Keys& keys, const Keys& base) = nullptr;

  /// Throws ScheduleError for a key that is unknown, missing or wrong in itself.
  Keys read(const Section& rule) const {
    std::vector<KeyToRead> wanted;
    for (const auto& key : rows) wanted.push_back({key.path, &key.kind, key.is_required});
    const std::vector<std::optional<Value>> values = read_values(rule, wanted);
    Keys keys = {};
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto& value = values[i] || rows[i].inherit != Inherit::never ? values[i] : rows[i].fallback;
      if (value) rows[i].set(keys, *value);
    }
    return keys;
  }

  /// The base of last resort.
  Keys fallbacks() const {
    Keys keys = {};
    for (const auto& key : rows) {
      if (key.fallback) key.set(keys, *key.fallback);
    }
    return keys;
  }

  Keys inherit(const Keys& keys, const Keys& base) const {
    Keys merged = keys;
    for (const auto& key : rows) {
      if (!inherits(key, keys, base) || key.get(keys)) continue;
      if (const std::optional<Value> value = key.get(base)) key.set(merged, *value);
    }
    return merged;
  }

  void fill(const Keys& keys, Rule& rule) const {
    for (const auto& key : rows) {
      const std::optional<Value> value = key.field ? key.get(keys) : std::nullopt;
      if (value) key.field.set(rule, key.kind, *value);
    }
  }

  /// `base` is what the text will inherit from when it is read.
  std::string write(const Keys& keys, const Keys& base = {}) const {
    std::vector<KeyToWrite> spelt;
    for (const auto& key : rows) {
      const std::optional<Value> value = key.get(keys);
      if (!value) continue;
      if (key.written == Written::if_changed) {
        const std::optional<Value> inherited = inherits(key, keys, base) ? key.get(base) : std::nullopt;
        if (value == (inherited ? inherited : key.fallback)) continue;
      }
      spelt.push_back({key.path, key.kind.spell(*value)});
    }
    return write_values(header, std::move(spelt), written_first);
  }

 private:
  bool inherits(const Key<Keys, Rule>& key, const Keys& keys, const Keys& base) const {
    if (key.inherit == Inherit::never) return false;
    return key.inherit == Inherit::always || meets(key.inherit, keys, base);
  }
};

}  // namespace tilewright::gen::schema
