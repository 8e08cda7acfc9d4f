#include "program/mlir/text/windowed.h"

#include <algorithm>

namespace tilewright::gen::mlir {
namespace {

// clang-format off
constexpr std::string_view kWindowed[] = {
    "conv_1d", "conv_1d_ncw_fcw", "conv_1d_nwc_wcf",
    "conv_2d", "conv_2d_nchw_fchw", "conv_2d_nchw_fchw_q", "conv_2d_nhwc_fhwc", "conv_2d_nhwc_fhwc_q",
    "conv_2d_nhwc_hwcf", "conv_2d_nhwc_hwcf_q", "conv_2d_ngchw_fgchw", "conv_2d_ngchw_gfchw",
    "conv_2d_ngchw_gfchw_q", "conv_2d_nhwgc_gfhwc", "conv_2d_nhwgc_gfhwc_q",
    "conv_3d", "conv_3d_ncdhw_fcdhw", "conv_3d_ndhwc_dhwcf", "conv_3d_ndhwc_dhwcf_q",
    "depthwise_conv_1d_ncw_cw", "depthwise_conv_1d_nwc_wc", "depthwise_conv_1d_nwc_wcm",
    "depthwise_conv_2d_nchw_chw", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwc_q",
    "depthwise_conv_2d_nhwc_hwcm", "depthwise_conv_2d_nhwc_hwcm_q",
    "depthwise_conv_3d_ncdhw_cdhw", "depthwise_conv_3d_ndhwc_dhwc", "depthwise_conv_3d_ndhwc_dhwcm",
    "pooling_ncw_sum", "pooling_ncw_max", "pooling_nwc_sum", "pooling_nwc_max", "pooling_nwc_min",
    "pooling_nwc_max_unsigned", "pooling_nwc_min_unsigned",
    "pooling_nchw_sum", "pooling_nchw_max", "pooling_nhwc_sum", "pooling_nhwc_max", "pooling_nhwc_min",
    "pooling_nhwc_max_unsigned", "pooling_nhwc_min_unsigned",
    "pooling_ndhwc_sum", "pooling_ndhwc_max", "pooling_ndhwc_min"};
// clang-format on

// Takes the text up to the next underscore off `name`.
std::string_view take_part(std::string_view& name) {
  const std::string_view part = name.substr(0, name.find('_'));
  name.remove_prefix(std::min(name.size(), part.size() + 1));
  return part;
}

// `layout`, with to[i] in place of each from[i].
std::string relettered(std::string_view layout, std::string_view from, std::string_view to) {
  std::string result(layout);
  for (char& letter : result) {
    if (const std::size_t i = from.find(letter); i != std::string_view::npos) letter = to[i];
  }
  return result;
}

}  // namespace

std::optional<Windowed> windowed_named(std::string_view name) {
  constexpr std::string_view kDialect = "linalg.";
  constexpr std::string_view kSpace = "dhw";
  if (!name.starts_with(kDialect)) return std::nullopt;
  name.remove_prefix(kDialect.size());
  if (std::ranges::count(kWindowed, name) == 0) return std::nullopt;

  Windowed op;
  const std::string_view kind = take_part(name);
  if (kind == "pooling") {
    op.out = op.image = relettered(take_part(name), "c", "g");
    op.window = op.space = kSpace.substr(kSpace.size() + 2 - op.image.size());
    op.pooling = name == "sum" ? "add" : name;
  } else {
    if (kind == "depthwise") take_part(name);
    op.space = kSpace.substr(kSpace.size() - (take_part(name)[0] - '0'));
    op.image = name.empty() ? op.space : take_part(name);
    op.window = name.empty() ? op.space : take_part(name);
    op.out = relettered(op.image, "c", "f");
    op.is_quantized = name == "q";
  }
  if (kind == "depthwise") {
    op.image = relettered(op.image, "c", "g");
    op.window = relettered(op.window, "cm", "gf");
    op.out = op.image + (op.window.ends_with('f') ? "f" : "");
  }
  op.taps = relettered(op.space, kSpace, "DHW");
  op.window = relettered(op.window, op.space, op.taps);
  return op;
}

}  // namespace tilewright::gen::mlir
