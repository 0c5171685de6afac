#include "borders.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace vqla {
namespace {

constexpr double LIGHTEST_BLACK = 24, TOLERANCE = 6, KEPT_MARGIN = 0.02, SMALLEST_ROI = 0.25;
constexpr int SAMPLES_PER_LINE = 32;

// The lines that are left without the black ones at either end. `peak` is a line's brightest sample.
template <typename Peak>
std::pair<int, int> lit_span(int count, Peak peak) {
    const int margin = std::ceil(count * KEPT_MARGIN);
    if (std::min(peak(margin - 1), peak(count - margin)) > LIGHTEST_BLACK + TOLERANCE) return {0, count};
    double first = 0, last = 0;
    for (int line = 0; line < margin; line++) first += peak(line), last += peak(count - 1 - line);
    const double black = std::min(first, last) / margin;
    if (black > LIGHTEST_BLACK) return {0, count};
    int start = 0, stop = count;
    while (start < stop && peak(start) <= black + TOLERANCE) start++;
    while (start < stop && peak(stop - 1) <= black + TOLERANCE) stop--;
    if (stop - 1 - start < count * SMALLEST_ROI) return {0, count};
    return {start >= margin ? start : 0, count - stop >= margin ? stop : count};
}

}  // namespace

vqla_rectangle find_roi(const vqla_channel *whole, int range) {
    const vqla_channel luma[] = {whole[0], whole[0], whole[0]};  // its grey is itself
    const auto peak = [&](int line) -> float {
        const int grey = vqla_line_peak(range ? luma : whole, line, SAMPLES_PER_LINE);
        return range == VQLA_RANGE_LIMITED ? (grey - 16.0f) * static_cast<float>(255.0 / 219) : grey;
    };
    const auto [top, bottom] = lit_span(whole->height, peak);
    const auto [left, right] = lit_span(whole->width, [&](int column) { return peak(whole->height + column); });
    return {left, top, right, bottom};
}

}  // namespace vqla
