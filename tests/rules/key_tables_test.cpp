// Properties that hold for every row of every table of keys, on seeded random values. A new row is covered as
// soon as it is added.
#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <map>
#include <random>

#include "rules/each_table.h"
#include "rules/matmul_rules.h"

namespace tilewright::gen {
namespace {

using namespace schema;
using detail::MatmulRule;
using std::int64_t;
using Random = std::mt19937_64;
using Values = std::map<std::string_view, Value>;

constexpr int kRounds = 300;

// ---- Random rules ----

/// Favours the ends of the range, and powers of two.
int64_t random_number(const Kind& kind, Random& random) {
  switch (random() % 4) {
    case 0: return kind.least;
    case 1: return kind.most;
    case 2: return std::clamp(int64_t{1} << random() % 12, kind.least, kind.most);
    default: return std::uniform_int_distribution(kind.least, kind.most)(random);
  }
}

Numbers random_numbers(const Kind& kind, Random& random) {
  for (;;) {
    Numbers numbers(kind.type == Kind::Type::numbers ? 1 + random() % 4 : 1);
    for (int64_t& number : numbers) number = random_number(kind, random);
    if (kind.check == nullptr || kind.check("key", numbers).empty()) return numbers;
  }
}

/// Never a value that means the same as leaving the key out, such as every form or every size.
Value random_value(const Kind& kind, Random& random) {
  if (kind.type == Kind::Type::text) {
    std::string text = "\"\\\n[[map]]'#\t\x7f a";
    std::ranges::shuffle(text, random);
    return {text + "\xC3\xA9"};
  }
  if (kind.type == Kind::Type::range) {
    const int64_t least = std::max<int64_t>(random_number(kind, random), 1);
    return {least, std::max(least, random_number(kind, random))};
  }
  if (kind.words.empty()) {
    const Numbers numbers = random_numbers(kind, random);
    return {numbers.begin(), numbers.end()};
  }
  std::vector<Word> words;
  std::ranges::sample(kind.words, std::back_inserter(words),
                      kind.type == Kind::Type::words ? 1 + static_cast<int>(random() % 3) : 1, random);
  Value value;
  for (const Word& word : words) value.emplace_back(word.spelling);
  return value;
}

/// Each key that is not required is given with a chance of one in `one_in`.
template <class AnyTable>
Values random_values(const AnyTable& table, Random& random, unsigned one_in) {
  Values values;
  for (const auto& key : table.rows) {
    if (key.is_required || random() % one_in == 0) values[key.path] = random_value(key.kind, random);
  }
  return values;
}

std::optional<Value> find(const Values& values, std::string_view path) {
  return values.contains(path) ? std::optional(values.at(path)) : std::nullopt;
}

template <class AnyTable>
auto read_text(const AnyTable& table, const std::string& text) {
  return table.read(parse_rules(text).tables(table.header).at(0));
}

/// Through TOML with dotted keys, which the writer never uses.
template <class AnyTable>
auto keys_with(const AnyTable& table, const Values& values) {
  std::string text = "[[" + std::string(table.header) + "]]\n";
  for (const auto& key : table.rows) {
    if (const auto value = find(values, key.path))
      text += std::string(key.path) + " = " + key.kind.spell(*value) + "\n";
  }
  return read_text(table, text);
}

// ---- Every member has a row ----

struct Anything {
  template <class T>
  operator T() const;
};

/// The most initializers that an aggregate takes. Each element of a C array counts as one.
template <class T, class... Given>
constexpr int count_members() {
  if constexpr (requires { T{Given{}..., Anything{}}; }) return count_members<T, Given..., Anything>();
  return sizeof...(Given);
}

/// What a member of type T adds to the count of its owner's, once its own members take its place.
template <class T>
constexpr int kOpened = count_members<T>() - 1;

TEST(KeyTables, EveryMemberHasARow) {
  const auto names_a_member = [](const auto& key) {
    Random random;
    MatmulKeys keys;
    key.set(keys, random_value(key.kind, random));
    return keys.by_path.empty();
  };
  constexpr int kSource = 1, kByPath = 1;
  EXPECT_EQ(std::ranges::count_if(matmul_key_table().rows, names_a_member),
            count_members<MatmulKeys>() - kSource - kByPath + kOpened<MatmulKeys::When> +
                3 * kOpened<MatmulKeys::Operand> + kOpened<MatmulKeys::DefaultKernels>);
  EXPECT_EQ(map_key_table().rows.size(), count_members<MapRule>() - kSource);
  EXPECT_EQ(reduce_key_table().rows.size(), count_members<ReduceRule>() - kSource);
  EXPECT_EQ(convolution_key_table().rows.size(), count_members<ConvolutionRule>() - kSource);
  EXPECT_EQ(copy_key_table().rows.size(), count_members<RunKeys>());
  EXPECT_EQ(transpose_key_table().rows.size(), count_members<TransposeKeys>());
  EXPECT_EQ(walk_key_table().rows.size(), count_members<WalkKeys>() + kOpened<detail::WalkRule>);
}

// ---- Reading and writing ----

// This also fails if two rows share a member, or if a member is too narrow for its range.
TEST(KeyTables, ARuleHoldsWhatWasReadAndIsWrittenBackAsItself) {
  for_each_table([](const auto& table) {
    Random random(1);
    for (int round = 0; round < kRounds; ++round) {
      const Values values = random_values(table, random, 1 + round % 3);
      const auto keys = keys_with(table, values);
      const std::string text = table.write(keys);
      const auto again = table.inherit(read_text(table, text), table.fallbacks());
      for (const auto& key : table.rows) {
        const std::optional<Value> given = find(values, key.path);
        ASSERT_EQ(key.get(again), given ? given : key.fallback) << key.path << " in\n" << text;
      }
    }
  });
}

TEST(KeyTables, NumbersOutOfRangeAndOtherWordsAreRefused) {
  for_each_table([](const auto& table) {
    Random random(2);
    for (const auto& key : table.rows) {
      const Kind& kind = key.kind;
      if (kind.type == Kind::Type::flag || kind.type == Kind::Type::text) continue;
      std::vector<Item> wrong = {"other"};
      if (kind.words.empty()) wrong = {kind.least - 1};
      if (kind.words.empty() && kind.most < INT64_MAX) wrong.emplace_back(kind.most + 1);
      for (const Item& item : wrong) {
        Values values = random_values(table, random, 1);
        values[key.path][0] = item;
        const std::string name(key.path.substr(key.path.find('.') + 1));
        EXPECT_THAT([&] { keys_with(table, values); },
                    testing::ThrowsMessage<ScheduleError>(testing::HasSubstr("error: " + name + " ")));
      }
    }
  });
}

TEST(KeyTables, AnUnknownKeyIsRefusedBesideEveryKey) {
  for_each_table([](auto table) {
    Random random(3);
    const auto real = table;
    for (auto& key : table.rows) {
      const auto keys = keys_with(real, random_values(real, random, 1));
      const std::string misspelt = std::string(key.path) + "x";
      const std::string_view path = std::exchange(key.path, misspelt);
      key.written = Written::if_present;
      EXPECT_THAT([&] { read_text(real, table.write(keys)); },
                  testing::ThrowsMessage<ScheduleError>(testing::HasSubstr("unknown key")))
          << path;
      key.path = path;
    }
  });
}

// Tuning logs hold digests of this text, so its order may not change.
TEST(KeyTables, TheWrittenOrderStays) {
  const std::string matmul = R"([[matmul]]
when = { name = "x", types = ["f32", "u8xi8"], m = 1, n = [2, 3], k = [4], rhs = "packed", isa = "avx2" }
tile = [1, 2, 3]
vectorize = "k"
kernels = { rows = [1], mask = true }
unroll = 2
block = [4, 5, 6]
order = "MKNmn"
lhs = { pack = "edges", layout = "KMmk", as = "i16" }
prefetch = { lines = 6, ahead = 8 }
threads = { grain = 7, overhead = [8, 4] }
sums_bytes = 9
)";
  EXPECT_EQ(matmul_key_table().write(read_text(matmul_key_table(), matmul)), matmul);
  const std::string walk = R"([[walk]]
when = { max_bytes = 9 }
tile = 8
read = 1
write = 2
block = 3
tile_order = "to"
block_order = "from"
ways = 4096
mirror = false
thread = 5
)";
  EXPECT_EQ(walk_key_table().write(read_text(walk_key_table(), walk)), walk);
}

// ---- Inheriting ----

/// The conditions of Inherit, stated on the values and not on the members.
bool should_inherit(Inherit inherit, const Values& own, const Values& base) {
  if (inherit == Inherit::never || inherit == Inherit::always) return inherit == Inherit::always;
  if (inherit == Inherit::same_block) return !own.contains("block");
  const auto tile = find(own, "tile"), base_tile = find(base, "tile");
  const bool same_vectors =
      !own.contains("vectorize") || own.at("vectorize") == find(base, "vectorize").value_or(Value{"n"});
  const bool same_depth = same_vectors && (!tile || !base_tile || tile->back() == base_tile->back());
  if (inherit == Inherit::same_depth) return same_depth;
  if (inherit == Inherit::same_lhs) {
    const auto pack = find(own, "lhs.pack");
    return same_depth && !own.contains("lhs.layout") && pack != Value{"tile"} && pack != Value{"whole"};
  }
  return same_vectors && (!tile || tile == base_tile) && !own.contains("kernels.lanes") &&
         !own.contains("kernels.mask");
}

template <class AnyTable>
void check_inheritance(const AnyTable& table) {
  Random random(4);
  for (int round = 0; round < kRounds; ++round) {
    const Values base = random_values(table, random, 1 + round % 2);
    Values own = random_values(table, random, 3);
    if (round % 3 == 0 && base.contains("tile")) own["tile"] = base.at("tile");
    const auto base_keys = keys_with(table, base);
    const auto merged = table.inherit(keys_with(table, own), base_keys);
    for (const auto& key : table.rows) {
      const bool inherits = !own.contains(key.path) && should_inherit(key.inherit, own, base);
      ASSERT_EQ(key.get(merged), find(inherits ? base : own, key.path)) << key.path << ", round " << round;
    }

    // A key that the writer leaves out must come back from the base.
    const auto complete = [&](const auto& keys) {
      return table.inherit(table.inherit(keys, base_keys), table.fallbacks());
    };
    const auto again = complete(read_text(table, table.write(merged, base_keys)));
    for (const auto& key : table.rows) ASSERT_EQ(key.get(again), key.get(complete(merged))) << key.path;
  }
}

TEST(KeyTables, EachKeyIsInheritedAsItsRowSays) {
  check_inheritance(matmul_key_table());
  check_inheritance(map_key_table());
  check_inheritance(reduce_key_table());
}

TEST(KeyTables, AMatmulRuleInheritsAllButItsConditionsAndTransposing) {
  for (const auto& key : matmul_key_table().rows)
    EXPECT_EQ(key.inherit == Inherit::never, key.role == Role::condition || key.path == "transpose")
        << key.path;
}

TEST(KeyTables, ALaterKeyIsWrittenOnlyWhereItDiffersFromTheBase) {
  const MatmulKeyTable& table = matmul_key_table();
  const MatmulKeys base = read_text(table, "[[matmul]]\nlhs.copy_factor = 3\nthreads.work_per_byte = 5");
  const MatmulKeys own = read_text(table, "[[matmul]]\nlhs.copy_factor = 3\nthreads.work_per_byte = 6");
  EXPECT_EQ(table.write(own, base), "[[matmul]]\nthreads = { work_per_byte = 6 }\n");
}

// ---- Reaching the runtime ----

TEST(KeyTables, EveryFieldTakesItsKeysValue) {
  const MatmulKeyTable& table = matmul_key_table();
  Random random(5);
  for (int round = 0; round < kRounds; ++round) {
    const Values values = random_values(table, random, 1);
    MatmulRule rule;
    table.fill(keys_with(table, values), rule);
    for (const auto& key : table.rows) {
      if (!key.field) continue;
      ASSERT_EQ(key.field.get(rule, key.kind), values.at(key.path)) << key.path;
    }
  }
}

TEST(KeyTables, EveryKeyOfTheRuntimeChangesItsRule) {
  const MatmulRules rules(stock_schedule, find_machine("x86-64-linux", "avx2"),
                          {ElementType::f32, ElementType::f32, ElementType::f32});
  const MatmulRule general = rules.resolve({}).rule;
  Random random(6);
  for (const auto& key : matmul_key_table().rows) {
    if (key.role != Role::runtime) continue;
    bool changes = false;
    for (int round = 0; round < kRounds && !changes; ++round) {
      MatmulKeys keys;
      key.set(keys, random_value(key.kind, random));
      const MatmulRule rule = rules.resolve(keys).rule;
      changes = std::memcmp(&rule, &general, sizeof rule) != 0;
    }
    EXPECT_TRUE(changes) << key.path;
  }
}

TEST(KeyTables, AWalksBytesAreItsRule) {
  const auto& table = walk_key_table();
  Random random(7);
  const WalkKeys keys = keys_with(table, random_values(table, random, 1));
  WalkKeys copy = keys;
  copy.rule = std::bit_cast<detail::WalkRule>(keys.rule_bytes());
  EXPECT_EQ(table.write(copy), table.write(keys));
}

}  // namespace
}  // namespace tilewright::gen
