// The course of each job's search, as a picture.
#pragma once

#include "tuning/report/summary.h"

namespace tilewright::tuning {

std::string plot_svg(std::span<const Summary> summaries);

}  // namespace tilewright::tuning
