// What each unit of a new library holds, with tuned rules in front of the stock ones.
#pragma once

#include <vector>

#include "kernels/unit.h"
#include "library/objects.h"
#include "library/stock_tree.h"

namespace tilewright::gen {

struct LibraryPart {
  Unit unit;
  StockTree::BuiltUnit built;
  std::vector<Machine> machines;  // from the baseline up
  UnitContents contents;
};

/// `machines` are the library's, from the baseline up. Throws ScheduleError for a rule that is not valid, and
/// std::runtime_error for an instruction set that comes without the one that it extends.
std::vector<LibraryPart> plan_parts(const StockTree& stock, const std::vector<Machine>& machines,
                                    const std::vector<Section>& schedules, const Progress& progress);

/// Writes the source of a part's table to the scratch folder. The object is named as in the stock archives.
NewObject table_object(const LibraryPart& part, const Tools& tools, Tools::Options options = {});

}  // namespace tilewright::gen
