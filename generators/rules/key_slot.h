// A slot is where a struct keeps the value of one key. It converts between the member's own type and a Value,
// so that one loop over a table can read, inherit or write keys of every type.
//
// A member may be an integer, a flag, an enumerator or a string; an array or a vector of those; or an
// optional of any of them. The key is absent if the optional is, or if a bare string or vector is empty. A
// member of any other type needs a slot with functions of its own.
#pragma once

#include <functional>
#include <ranges>
#include <type_traits>

#include "rules/key_kinds.h"

namespace tilewright::gen::schema {

template <class T>
Value to_value(const T& member, const Kind& kind) {
  if constexpr (std::is_same_v<T, std::string>) {
    return {Item(member)};
  } else if constexpr (std::is_enum_v<T>) {
    return {Item(kind.word_numbered(static_cast<std::int64_t>(member)).spelling)};
  } else if constexpr (std::is_integral_v<T>) {
    return {Item(static_cast<std::int64_t>(member))};
  } else {
    Value value;
    for (const auto& each : member) value.push_back(to_value(each, kind)[0]);
    return value;
  }
}

template <class T>
void from_value(const Value& value, const Kind& kind, T& member) {
  if constexpr (std::is_same_v<T, std::string>) {
    member = std::get<std::string>(value.at(0));
  } else if constexpr (std::is_enum_v<T>) {
    member = static_cast<T>(kind.word_spelt(std::get<std::string>(value.at(0))).number);
  } else if constexpr (std::is_integral_v<T>) {
    member = static_cast<T>(std::get<std::int64_t>(value.at(0)));
  } else {
    if constexpr (requires { member.resize(0); }) member.resize(value.size());
    for (std::size_t i = 0; i < std::size(member); ++i) from_value({value.at(i)}, kind, member[i]);
  }
}

template <class T>
void from_value(const Value& value, const Kind& kind, std::optional<T>& member) {
  from_value(value, kind, member.emplace());
}

template <class T>
std::optional<Value> value_if_present(const T& member, const Kind& kind) {
  if constexpr (requires { member.has_value(); }) {
    return member ? std::optional(to_value(*member, kind)) : std::nullopt;
  } else if constexpr (requires { member.empty(); }) {
    return member.empty() ? std::nullopt : std::optional(to_value(member, kind));
  } else {
    return to_value(member, kind);
  }
}

template <class Owner>
struct Slot {
  using Get = std::function<std::optional<Value>(const Owner&, const Kind&)>;
  using Set = std::function<void(Owner&, const Kind&, const Value&)>;

  Slot() = default;
  Slot(Get getter, Set setter) : get(std::move(getter)), set(std::move(setter)) {}

  template <class T>
  Slot(T Owner::* member)
      : get([=](const Owner& owner, const Kind& kind) { return value_if_present(owner.*member, kind); }),
        set([=](Owner& owner, const Kind& kind, const Value& value) {
          from_value(value, kind, owner.*member);
        }) {}

  /// A member of a member.
  template <class Part>
  Slot(Part Owner::* part, std::type_identity_t<Slot<Part>> inner)
      : get([=](const Owner& owner, const Kind& kind) { return inner.get(owner.*part, kind); }),
        set([=](Owner& owner, const Kind& kind, const Value& value) {
          inner.set(owner.*part, kind, value);
        }) {}

  explicit operator bool() const { return static_cast<bool>(get); }

  Get get;
  Set set;
};

}  // namespace tilewright::gen::schema
