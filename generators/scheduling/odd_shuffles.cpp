// Tiles that have a size which is no power of two. Their elements are numbered as mark_tile fuses them: by
// their place in a cell, then by their row, then by their column.
#include <algorithm>
#include <bit>
#include <numeric>

#include "scheduling/move_shuffles.h"

namespace tilewright::gen {
namespace {

using detail::OddTile;
using Layer = std::vector<Elements>;

int log2_of(int value) { return std::bit_width(static_cast<unsigned>(value)) - 1; }
int power_above(int value) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(value))); }

/// Takes `run` positions from `a` and from `b` in turn, out of the lower or the upper half of each.
Elements zip(const Elements& a, const Elements& b, int run, int half) {
  const int size = static_cast<int>(a.size());
  Elements zipped;
  for (int p = 0; p < size; ++p)
    zipped.push_back((p / run % 2 == 0 ? a : b)[half * size / 2 + p / run / 2 * run + p % run]);
  return zipped;
}

/// Zips each vector with the one whose number differs in `bit`.
Layer zip_pairs(const Layer& layer, int bit, int run) {
  Layer zipped;
  for (int v = 0; v < std::ssize(layer); ++v)
    zipped.push_back(zip(layer[v & ~(1 << bit)], layer[v | 1 << bit], run, v >> bit & 1));
  return zipped;
}

/// The layers that interleave any number of vectors of `width` units, a power of two. Unit u of vector v is
/// numbered u * count + v, so the last layer counts upwards.
///
/// Zips deal with the factors of two in `count`, and leave groups of units that stay together. The odd factor
/// that remains has no divisor in common with the number of groups in a vector. So the groups of one vector
/// all end at different positions, and one shuffle puts each at its own. From then on they only change
/// vectors. At each position that is a rotation, which takes one blend for each bit of its amount.
ShuffleLayers interleave(int count, int width) {
  ShuffleLayers layers = {Layer(count)};
  for (int unit = 0; unit < count * width; ++unit) layers[0][unit % count].push_back(unit);
  const int zips = std::min(std::countr_zero(static_cast<unsigned>(count)), log2_of(width));
  for (int bit = 0; bit < zips; ++bit) layers.push_back(zip_pairs(layers.back(), bit, width >> (zips - bit)));

  Layer placed = layers.back();
  for (Elements& vector : placed) std::ranges::sort(vector, {}, [&](int unit) { return unit % width; });
  layers.push_back(placed);
  const int odd = count >> zips;
  for (int bit = 0; 1 << bit < std::min(odd, width >> zips); ++bit) {
    Layer blended = layers.back();
    for (int v = 0; v < count; ++v) {
      for (int p = 0; p < width; ++p) {
        if (((p >> zips) % odd >> bit & 1) != 0)
          blended[v][p] = layers.back()[(v + (1 << bit << zips)) % count][p];
      }
    }
    layers.push_back(blended);
  }
  std::ranges::sort(layers.back());
  return layers;
}

/// Interleaves the units of the last layer's vectors, within each stretch of `span` elements on its own.
void append_interleave(ShuffleLayers& layers, int unit, int span) {
  const Layer start = layers.back();
  const int count = static_cast<int>(start.size());
  const ShuffleLayers steps = interleave(count, span / unit);
  for (const Layer& step : std::span(steps).subspan(1)) {
    Layer next = start;
    for (int v = 0; v < count; ++v) {
      for (int p = 0; p < std::ssize(start[v]); ++p) {
        const int from = step[v][p % span / unit];
        next[v][p] = start[from % count][p - p % span + from / count * unit + p % unit];
      }
    }
    if (next != layers.back()) layers.push_back(next);
  }
}

int number_of(const OddTile& tile, int row, int column, int element) {
  return element + tile.cell * (row + tile.rows * column);
}

/// Each row is one vector. Their cells are interleaved within lanes, where shuffles are cheap, and then their
/// lanes are. The opposite move goes through the same layers backwards.
ShuffleLayers dense_layers(const OddTile& tile, int element_bytes) {
  const bool is_backwards = tile.dense == OddTile::Dense::from;
  const int count = is_backwards ? tile.columns : tile.rows;
  const int width = (is_backwards ? tile.rows : tile.columns) * tile.cell;
  ShuffleLayers layers = {Layer(count)};
  for (int v = 0; v < count; ++v) {
    for (int p = 0; p < width; ++p) {
      const int cell = p / tile.cell;
      layers[0][v].push_back(
          number_of(tile, is_backwards ? cell : v, is_backwards ? v : cell, p % tile.cell));
    }
  }
  const int lane = std::clamp(kLaneBytes / element_bytes, tile.cell, width);
  append_interleave(layers, tile.cell, lane);
  append_interleave(layers, lane, width);
  if (is_backwards) std::ranges::reverse(layers);
  return layers;
}

/// Covers `line`, which is adjacent in memory, with one vector for every `step` elements. Each is `width`
/// long, and so hangs over the next. Those that would hang over the end are shifted inwards.
void append_windows(Layer& layer, const Elements& line, int step, int width, bool is_stored) {
  const int size = static_cast<int>(line.size());
  for (int first = 0; first < size; first += step) {
    const int start = std::min(first, size - width);
    Elements& window = layer.emplace_back(line.begin() + start, line.begin() + start + width);
    for (int p = 0; p < width; ++p) {
      if (start + p >= first + step || (start + p < first && !is_stored)) window[p] = kAnyElement;
    }
  }
}

/// Each cell moves with the few bytes after it that round it up to a power of two. Where several such cells
/// fit a lane, squares of them are transposed in registers, and the extra bytes are squeezed out again.
ShuffleLayers odd_cell_layers(const OddTile& tile, int element_bytes, int vector_bytes) {
  const int lane = kLaneBytes / element_bytes;
  const int padded = power_above(tile.cell);
  const int side = std::clamp(lane / padded, 1, std::min(tile.rows, tile.columns) / 2);
  const int width = padded > lane && padded * element_bytes > vector_bytes
                        ? static_cast<int>(detail::round_up(tile.cell, lane))
                        : side * padded;
  const auto cells = [&](int row, int column, int down, int count, int length) {
    Elements line;
    for (int p = 0; p < count * length; ++p) {
      const int step = p / length;
      line.push_back(p % length >= tile.cell
                         ? kAnyElement
                         : number_of(tile, row + down * step, column + (1 - down) * step, p % length));
    }
    return line;
  };
  ShuffleLayers layers(side == 1 ? 2 : 3 + log2_of(side));
  for (int row = 0; row < tile.rows; ++row)
    append_windows(layers.front(), cells(row, 0, 0, tile.columns, tile.cell), side * tile.cell, width, false);
  for (int column = 0; column < tile.columns; ++column)
    append_windows(layers.back(), cells(0, column, 1, tile.rows, tile.cell), side * tile.cell, width, true);
  if (side == 1) return layers;
  for (int column = 0; column < tile.columns; column += side) {
    for (int row = 0; row < tile.rows; ++row) layers[1].push_back(cells(row, column, 0, side, padded));
  }
  for (int bit = 0; 1 << bit < side; ++bit) layers[bit + 2] = zip_pairs(layers[bit + 1], bit, padded << bit);
  return layers;
}

}  // namespace

ShuffleLayers transposing_layers(const OddTile& tile, int element_bytes, int vector_bytes) {
  return tile.dense == OddTile::Dense::neither ? odd_cell_layers(tile, element_bytes, vector_bytes)
                                               : dense_layers(tile, element_bytes);
}

}  // namespace tilewright::gen
