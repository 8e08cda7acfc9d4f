// The table and the schedule that some records come to.
#include "tuning/report/report.h"

#include <gmock/gmock.h>

#include <sstream>

#include "tuning/report/changed_keys.h"
#include "tuning/report/schedule_text.h"

namespace tilewright::tuning {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

/// Jobs that start from "old = NAME", and that are tuned to "new = NAME" at twice the speed or not at all.
class Results {
 public:
  void add(const std::string& name, double seconds, bool is_tuned, double members = 1, double share = 0) {
    jobs_.push_back({name, name});
    Record record;
    record.job = record.name = name;
    record.kind = Record::Kind::start;
    record.rules = "[[matmul]]\nold = '" + name + "'\n";
    record.timings = {std::vector(8, seconds), std::vector(8, seconds / 2)};
    record.shapes = {{name, 4e6, 2, seconds, 2}};
    record.members = members;
    record.share = share;
    record.peak = 16e9;
    records_.push_back(record);
    if (!is_tuned) return;
    record.kind = Record::Kind::race;
    record.rules = "[[matmul]]\nnew = '" + name + "'\n";
    record.won = true;
    records_.push_back(record);
  }

  std::string table() const { return table_text({}, summarize(jobs_, records_)); }

  /// As in "new a, old b".
  std::string rules() const {
    std::istringstream lines(schedule_text({}, summarize(jobs_, records_), ""));
    std::string list;
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with('\''))
        list += (list.empty() ? "" : ", ") + line.substr(0, 4) + line[line.size() - 2];
    }
    return list;
  }

 private:
  std::vector<Job> jobs_;
  std::vector<Record> records_;
};

TEST(Report, GivesTheRateItsShareOfThePeakAndWhatChanged) {
  Results results;
  results.add("f32 a", 1e-3, true);
  results.add("f32 b", 1e-3, false);
  EXPECT_THAT(results.table(), HasSubstr("The peak for f32 is 16.0 GFLOP/s on each thread"));
  EXPECT_THAT(results.table(),
              ContainsRegex("f32 a +1 ms +500 us +2.000 +8.0 +25% .*\n +changed: new = f32 a"));
  EXPECT_THAT(results.table(),
              ContainsRegex("f32 b +1 ms +1 ms +1.000 +4.0 +12% [^\n]*\ngeometric mean +1.414"));
}

TEST(Report, NamesOnlyTheKeysThatChanged) {
  EXPECT_THAT(changed_keys("[[matmul]]\nwhen = { m = 1 }\nblock = [1, 2, 3]\nunroll = 2\nrhs = { pack = "
                           "'block', fuse = true }",
                           "[[matmul]]\nwhen = { m = 2 }\nblock = [1, 2, 4]\norder = 'NKMmn'\nrhs = { pack = "
                           "'block', fuse = false }"),
              ElementsAre("block = [1, 2, 4] (was [1, 2, 3])", "order = NKMmn", "rhs.fuse = false (was true)",
                          "unroll = default (was 2)"));
  EXPECT_THAT(changed_keys("", "[[map]]\nwhen = { name = 'x' }\nunroll = 2"), ElementsAre("x: unroll = 2"));
}

TEST(ScheduleText, AShapeGoesBeforeARangeThatMayHoldIt) {
  Results results;
  results.add("a", 1e-3, true, 500);
  results.add("b", 1e-8, false, 9);
  results.add("c", 1e-3, true);
  results.add("d", 1e-3, true, 20);
  EXPECT_EQ(results.rules(), "new c, new d, new a");
}

TEST(ScheduleText, QuickFamiliesGoFirstEvenWithTheirOldRule) {
  Results results;
  results.add("a", 1e-3, true, 100, 0.01);
  results.add("b", 1e-6, true, 100, 0.01);
  results.add("c", 1e-2, false, 100, 0.01);
  results.add("d", 3e-8, false, 100, 0.01);
  EXPECT_EQ(results.rules(), "old d, new b, new a");
  Results untuned;
  untuned.add("d", 3e-8, false, 100, 0.01);
  untuned.add("c", 1e-2, false, 100, 0.01);
  EXPECT_EQ(untuned.rules(), "");
}

TEST(Report, ProgressShowsTheBestAndTheTimeLeft) {
  EXPECT_EQ(progress_line("f32 1x2x3", 100, 74.5, 1.25, 80),
            "[#####               ] 1:15 left, best 1.250x, f32 1x2x3");
}

}  // namespace
}  // namespace tilewright::tuning
