#include "frame.hpp"

#include <cmath>
#include <iterator>

#include "borders.hpp"
#include "failure.hpp"

namespace vqla {
namespace {

using std::to_string;

struct ChannelLayout {
    int plane;
    int offset, step;  // in bytes: of the first sample, and from one to the next
    int across, down;  // pixels that a sample covers
};

struct Format {
    ChannelLayout channels[3];  // R, G and B, or Y, U and V
    bool is_yuv;
};

constexpr Format FORMATS[] = {
    {{{0, 0, 3, 1, 1}, {0, 1, 3, 1, 1}, {0, 2, 3, 1, 1}}, false},  // RGB
    {{{0, 2, 3, 1, 1}, {0, 1, 3, 1, 1}, {0, 0, 3, 1, 1}}, false},  // BGR
    {{{0, 0, 4, 1, 1}, {0, 1, 4, 1, 1}, {0, 2, 4, 1, 1}}, false},  // RGBA
    {{{0, 2, 4, 1, 1}, {0, 1, 4, 1, 1}, {0, 0, 4, 1, 1}}, false},  // BGRA
    {{{0, 0, 1, 1, 1}, {1, 0, 2, 2, 2}, {1, 1, 2, 2, 2}}, true},   // NV12
    {{{0, 1, 2, 1, 1}, {0, 0, 4, 2, 1}, {0, 2, 4, 2, 1}}, true},   // UYVY
    {{{0, 0, 2, 1, 1}, {0, 1, 4, 2, 1}, {0, 3, 4, 2, 1}}, true},   // YUYV
};

constexpr double RED_AND_BLUE_WEIGHTS[][2] = {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}};

[[noreturn]] void refuse(const std::string &message) { throw Failure(VQLA_ERROR_ARGUMENT, message); }

long long divide_up(long long dividend, long long divisor) { return (dividend + divisor - 1) / divisor; }

std::string size_of(const vqla_frame &frame) { return to_string(frame.width) + "x" + to_string(frame.height); }

vqla_rectangle checked_roi(const vqla_frame &frame) {
    const auto [left, top, right, bottom] = frame.picture;
    if (left < 0 || left >= right || right > frame.width || top < 0 || top >= bottom || bottom > frame.height)
        refuse("the picture is empty or outside the " + size_of(frame) +
               " frame; give its left, top, right and bottom, or four zeros to have it found");
    return frame.picture;
}

void check_plane(const vqla_frame &frame, int number, size_t row_bytes, size_t rows) {
    const vqla_plane &plane = frame.planes[number];
    const auto name = [&] { return "planes[" + to_string(number) + "]"; };
    if (!plane.data) refuse(name() + ".data is NULL; point it at the plane's top row");
    if (plane.stride < row_bytes || plane.stride > PTRDIFF_MAX)
        refuse(name() + ".stride is " + to_string(static_cast<ptrdiff_t>(plane.stride)) + "; give the bytes from one " +
               "row to the next, at least " + to_string(row_bytes));
    // Dividing cannot overflow. The last row needs no padding.
    if (plane.size < row_bytes || plane.size > PTRDIFF_MAX || (plane.size - row_bytes) / plane.stride < rows - 1)
        refuse(name() + ".size is " + to_string(plane.size) + " bytes, which does not fit " + to_string(rows) +
               " rows with a stride of " + to_string(plane.stride) + "; check the size, height and format");
}

vqla_channel checked_channel(const vqla_frame &frame, const ChannelLayout &layout, const vqla_rectangle &roi) {
    const long long width = divide_up(frame.width, layout.across), height = divide_up(frame.height, layout.down);
    check_plane(frame, layout.plane, width * layout.step, height);
    const long long left = roi.left * width / frame.width, right = divide_up(roi.right * width, frame.width);
    const long long top = roi.top * height / frame.height, bottom = divide_up(roi.bottom * height, frame.height);
    const vqla_plane &plane = frame.planes[layout.plane];
    const auto *first = static_cast<const uint8_t *>(plane.data) + top * plane.stride + left * layout.step;
    const auto address = reinterpret_cast<intptr_t>(first + layout.offset);
    return {address, static_cast<long long>(plane.stride), layout.step, right - left, bottom - top, false};
}

void set_colour(const vqla_frame &frame, vqla_job &job) {
    if (frame.matrix < VQLA_MATRIX_BT601 || frame.matrix > VQLA_MATRIX_BT2020)
        refuse("the matrix is " + to_string(frame.matrix) + "; a YUV frame needs one, such as VQLA_MATRIX_BT709");
    if (frame.range != VQLA_RANGE_LIMITED && frame.range != VQLA_RANGE_FULL)
        refuse("the range is " + to_string(frame.range) + "; a YUV frame needs VQLA_RANGE_LIMITED or VQLA_RANGE_FULL");
    const auto [red, blue] = RED_AND_BLUE_WEIGHTS[frame.matrix - VQLA_MATRIX_BT601];
    const double green = 1 - red - blue;
    const double of_u_and_v[3][2] = {
        {0, 2 * (1 - red)}, {-2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green}, {2 * (1 - blue), 0}};
    const bool full = frame.range == VQLA_RANGE_FULL;
    const double y = full ? 1 : 255.0 / 219, chroma = full ? 1 : 255.0 / 224, black = full ? 0 : 16;
    for (int row = 0; row < 3; row++) {
        const double u = of_u_and_v[row][0] * chroma, v = of_u_and_v[row][1] * chroma;
        const double weights[] = {y, u, v, -(y * black + u * 128 + v * 128)};
        for (int column = 0; column < 4; column++) job.colour[row][column] = std::llround(weights[column] * 1024);
    }
}

}  // namespace

Source checked_source(const vqla_frame &frame) {
    if (frame.format < 1 || frame.format > static_cast<int>(std::size(FORMATS)))
        refuse("the pixel format is " + to_string(frame.format) + "; state one, such as VQLA_FORMAT_BGR");
    if (frame.width < 1 || frame.width > VQLA_MAX_SIDE || frame.height < 1 || frame.height > VQLA_MAX_SIDE)
        refuse("the frame is " + size_of(frame) + "; a side must be from 1 to " + to_string(VQLA_MAX_SIDE) + " pixels");
    if (frame.width * frame.height > VQLA_MAX_PIXELS)
        refuse("the frame is " + size_of(frame) + ", over " + to_string(VQLA_MAX_PIXELS) + " pixels; scale it down");
    if ((frame.format == VQLA_FORMAT_UYVY || frame.format == VQLA_FORMAT_YUYV) && frame.width % 2)
        refuse("the frame is " + size_of(frame) + "; UYVY and YUYV need an even width");

    const Format &format = FORMATS[frame.format - 1];
    const auto [left, top, right, bottom] = frame.picture;
    const bool is_stated = left || top || right || bottom;
    Source source{{}, format.is_yuv, is_stated ? checked_roi(frame) : vqla_rectangle{0, 0, frame.width, frame.height}};
    const auto set_channels = [&] {
        for (int index = 0; index < 3; index++)
            source.job.channels[index] = checked_channel(frame, format.channels[index], source.roi);
    };
    set_channels();
    if (format.is_yuv) set_colour(frame, source.job);
    if (is_stated) return source;
    source.roi = find_roi(source.job.channels, format.is_yuv ? frame.range : 0);
    set_channels();
    return source;
}

}  // namespace vqla
