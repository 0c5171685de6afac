#include "resize.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace vqla {
namespace {

constexpr int PILLOW_BITS = 22;  // of its fixed-point weights
constexpr int HALF = 1 << (PILLOW_BITS - 1);

// The kernel's weights are floats, for speed. These are kept between frames, so they can be exactly Pillow's.
void add_window(Axis &axis, int at, long long from, int to) {
    const vqla_window window = vqla_triangle(at, from, to);
    const double scale = static_cast<double>(from) / to, centre = (at + 0.5) * scale, slope = 1 / std::max(scale, 1.0);
    std::vector<double> heights;
    for (long long sample = window.start; sample < window.stop; sample++)
        heights.push_back(std::max(0.0, 1 - std::abs((sample - centre + 0.5) * slope)));
    const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
    axis.windows.push_back({static_cast<int>(window.start), static_cast<int>(heights.size()), axis.weights.size()});
    for (double height : heights) axis.weights.push_back(static_cast<int>(0.5 + height / total * (1 << PILLOW_BITS)));
}

uint8_t byte_of_sum(int sum) { return std::min((sum + HALF) >> PILLOW_BITS, 255); }

// Channels that lie interleaved in one plane, and so share their taps.
template <int Channels>
struct Group {
    explicit Group(const vqla_channel *channels) : stride(channels->row_stride), step(channels->pixel_stride) {
        for (int index = 0; index < Channels; index++)
            first[index] = reinterpret_cast<const uint8_t *>(channels[index].address);
    }
    const uint8_t *first[Channels];
    ptrdiff_t stride, step;
};

template <int Channels>
void linear(const Group<Channels> group, const Axis &across, const Axis &down, uint8_t *__restrict output) {
    for (const vqla_taps rows : down.taps) {
        const uint8_t *upper[Channels], *lower[Channels];
        for (int index = 0; index < Channels; index++) {
            upper[index] = group.first[index] + rows.first * group.stride;
            lower[index] = group.first[index] + rows.second * group.stride;
        }
        for (const vqla_taps columns : across.taps) {
            const ptrdiff_t left = columns.first * group.step, right = columns.second * group.step;
            for (int index = 0; index < Channels; index++) {
                const int above = vqla_mix(upper[index][left], upper[index][right], columns.weight);
                const int below = vqla_mix(lower[index][left], lower[index][right], columns.weight);
                output[index] = vqla_byte_of_mixes(vqla_mix(above, below, rows.weight));
            }
            output += 3;
        }
    }
}

template <int Channels>
void antialias_across(const Group<Channels> group, long long rows, const Axis &across, uint8_t *__restrict output) {
    for (long long row = 0; row < rows; row++)
        for (const Axis::Window window : across.windows) {
            int sums[Channels] = {};
            const int *weights = &across.weights[window.first_weight];
            ptrdiff_t offset = row * group.stride + window.start * group.step;
            for (int tap = 0; tap < window.count; tap++, offset += group.step)
                for (int index = 0; index < Channels; index++) sums[index] += weights[tap] * group.first[index][offset];
            for (int sum : sums) *output++ = byte_of_sum(sum);
        }
}

template <int Channels>
void antialias_down(const uint8_t *narrowed, size_t width, const Axis &down, uint8_t *__restrict output) {
    std::vector<int> sums(width * Channels);
    for (const Axis::Window window : down.windows) {
        std::fill(sums.begin(), sums.end(), 0);
        for (int tap = 0; tap < window.count; tap++) {
            const uint8_t *row = narrowed + (window.start + tap) * sums.size();
            const int weight = down.weights[window.first_weight + tap];
            for (size_t at = 0; at < sums.size(); at++) sums[at] += weight * row[at];
        }
        for (size_t x = 0; x < width; x++, output += 3)
            for (int index = 0; index < Channels; index++) output[index] = byte_of_sum(sums[x * Channels + index]);
    }
}

void convert_colour(const vqla_job job, size_t pixels, uint8_t *__restrict picture) {
    for (uint8_t *pixel = picture; pixel < picture + 3 * pixels; pixel += 3) {
        const int y = pixel[0], u = pixel[1], v = pixel[2];
        for (int index = 0; index < 3; index++) pixel[index] = vqla_colour(job.colour[index], y, u, v);
    }
}

}  // namespace

void Axis::fit(long long side, int positions, bool antialias) {
    if (side == from) return;
    *this = {};
    for (int at = 0; at < positions; at++) {
        if (antialias) add_window(*this, at, side, positions);
        else taps.push_back(vqla_linear_taps(at, side, positions));
    }
    from = side;
}

template <int Channels>
void Resizer::resize(const vqla_channel *channels, int plane, uint8_t *output) {
    Axis &across = across_[plane], &down = down_[plane];
    across.fit(channels->width, spec_.width, spec_.antialias);
    down.fit(channels->height, spec_.height, spec_.antialias);
    if (!spec_.antialias) return linear(Group<Channels>(channels), across, down, output);
    narrowed_.resize(std::max<size_t>(narrowed_.size(), channels->height * spec_.width * Channels));
    antialias_across(Group<Channels>(channels), channels->height, across, narrowed_.data());
    antialias_down<Channels>(narrowed_.data(), spec_.width, down, output);
}

void Resizer::prepare(const Source &source, uint8_t *picture) {
    const vqla_channel *channels = source.job.channels;
    if (!source.is_yuv) return resize<3>(channels, 0, picture);
    resize<1>(channels, 0, picture);
    resize<2>(channels + 1, 1, picture + 1);
    convert_colour(source.job, static_cast<size_t>(spec_.width) * spec_.height, picture);
}

}  // namespace vqla
