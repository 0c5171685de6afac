#include "resize.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

// A second copy of a loop for processors with AVX2, chosen as the library loads.
#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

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
        const auto by_address = [](const auto &one, const auto &other) { return one.address < other.address; };
        const auto [lowest, highest] = std::minmax_element(channels, channels + Channels, by_address);
        start = reinterpret_cast<const uint8_t *>(lowest->address);
        row_bytes = (channels->width - 1) * step + highest->address - lowest->address + 1;
        for (int index = 0; index < Channels; index++) offsets[index] = channels[index].address - lowest->address;
    }
    const uint8_t *start;
    ptrdiff_t stride, step, row_bytes, offsets[Channels];
};

// Where a group's resized channels go: RGB is interleaved, and Y, U and V are planes, which convert faster.
template <int Channels>
uint8_t &sample_at(uint8_t *output, size_t pixels, size_t pixel, int channel) {
    return Channels == 3 ? output[3 * pixel + channel] : output[channel * pixels + pixel];
}

VECTORISED void mix_rows(const uint8_t *upper, const uint8_t *lower, uint16_t weight, size_t count,
                         uint16_t *__restrict mixed) {
    for (size_t at = 0; at < count; at++) mixed[at] = vqla_mix(upper[at], lower[at], weight);
}

// vqla_mix and vqla_byte_of_mixes for a pixel's three colours at once, which lie in order or reversed.
VECTORISED void mix_rgb(const uint16_t *row, ptrdiff_t step, bool reversed, const std::vector<vqla_taps> &taps,
                        uint8_t *__restrict rgb) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the third byte of each sum is taken as its result");
    using Sums = int32_t __attribute__((vector_size(16)));
    using Bytes = uint8_t __attribute__((vector_size(16)));
    for (const vqla_taps &columns : taps) {
        const uint16_t *one = row + columns.first * step, *other = one + step;
        const Sums left = {one[0], one[1], one[2], one[3]}, right = {other[0], other[1], other[2], other[3]};
        const auto sums = reinterpret_cast<Bytes>(left * 256 + (right - left) * columns.weight + 32768);
        const auto pixel = reversed ? __builtin_shufflevector(sums, sums, 10, 6, 2, 2)
                                    : __builtin_shufflevector(sums, sums, 2, 6, 10, 10);
        std::memcpy(rgb, &pixel, 3);
        rgb += 3;
    }
}

// Mixing whole rows first takes few vector instructions, and halves the work that is left for each pixel.
template <int Channels>
void linear(const Group<Channels> group, const Axis &across, const Axis &down, uint8_t *__restrict output) {
    const size_t pixels = across.taps.size() * down.taps.size();
    std::vector<uint16_t> row(group.row_bytes + 8);  // what is read past the edge has no weight
    const uint16_t *first[Channels];
    for (int index = 0; index < Channels; index++) first[index] = row.data() + group.offsets[index];
    size_t pixel = 0;
    for (const vqla_taps &rows : down.taps) {
        const uint8_t *upper = group.start + rows.first * group.stride;
        const uint8_t *lower = group.start + rows.second * group.stride;
        mix_rows(upper, lower, rows.weight, group.row_bytes, row.data());
        if (Channels == 3) {
            mix_rgb(row.data(), group.step, group.offsets[0] != 0, across.taps, output + 3 * pixel);
            pixel += across.taps.size();
            continue;
        }
        for (const vqla_taps columns : across.taps) {
            const ptrdiff_t left = columns.first * group.step, right = left + group.step;
            for (int index = 0; index < Channels; index++)
                sample_at<Channels>(output, pixels, pixel, index) =
                    vqla_byte_of_mixes(vqla_mix(first[index][left], first[index][right], columns.weight));
            pixel++;
        }
    }
}

template <int Channels>
void antialias_across(const Group<Channels> group, long long rows, const Axis &across, uint8_t *__restrict output) {
    for (long long row = 0; row < rows; row++)
        for (const Axis::Window window : across.windows) {
            int sums[Channels] = {};
            const int *weights = &across.weights[window.first_weight];
            const uint8_t *samples = group.start + row * group.stride + window.start * group.step;
            for (int tap = 0; tap < window.count; tap++)
                for (int index = 0; index < Channels; index++)
                    sums[index] += weights[tap] * samples[tap * group.step + group.offsets[index]];
            for (int sum : sums) *output++ = byte_of_sum(sum);
        }
}

VECTORISED void add_row(const uint8_t *row, int weight, size_t count, int *__restrict sums) {
    for (size_t at = 0; at < count; at++) sums[at] += weight * row[at];
}

template <int Channels>
void antialias_down(const uint8_t *narrowed, size_t width, const Axis &down, uint8_t *__restrict output) {
    const size_t pixels = width * down.windows.size();
    std::vector<int> sums(width * Channels);
    size_t pixel = 0;
    for (const Axis::Window window : down.windows) {
        std::fill(sums.begin(), sums.end(), 0);
        for (int tap = 0; tap < window.count; tap++) {
            const uint8_t *row = narrowed + (window.start + tap) * sums.size();
            add_row(row, down.weights[window.first_weight + tap], sums.size(), sums.data());
        }
        for (size_t x = 0; x < width; x++, pixel++)
            for (int index = 0; index < Channels; index++)
                sample_at<Channels>(output, pixels, pixel, index) = byte_of_sum(sums[x * Channels + index]);
    }
}

VECTORISED void convert_colour(const vqla_job job, const uint8_t *yuv, size_t pixels, uint8_t *__restrict rgb) {
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        const int y = yuv[pixel], u = yuv[pixels + pixel], v = yuv[2 * pixels + pixel];
        for (int index = 0; index < 3; index++) rgb[3 * pixel + index] = vqla_colour(job.colour[index], y, u, v);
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

void Resizer::preprocess(const Source &source, uint8_t *input) {
    const vqla_channel *channels = source.job.channels;
    if (!source.is_yuv) return resize<3>(channels, 0, input);
    const size_t pixels = static_cast<size_t>(spec_.width) * spec_.height;
    yuv_.resize(3 * pixels);
    resize<1>(channels, 0, yuv_.data());
    resize<2>(channels + 1, 1, yuv_.data() + pixels);
    convert_colour(source.job, yuv_.data(), pixels, input);
}

}  // namespace vqla
