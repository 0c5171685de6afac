// A frame becomes the model's input, with the same bytes as preprocessing.py gives.
#pragma once

#include <array>
#include <vector>

#include "description.hpp"
#include "frame.hpp"

namespace vqla {

// Which samples along one side make each output position. It is worked out again only when the side changes.
struct Axis {
    struct Window {
        int start, count;
        size_t first_weight;
    };

    void fit(long long side, int positions, bool antialias);

    long long from = 0;
    std::vector<vqla_taps> taps;  // for `linear`
    std::vector<Window> windows;  // for `antialias`
    std::vector<int> weights;
};

class Resizer {
public:
    explicit Resizer(InputSpec spec) : spec_(spec) {}

    // Writes height x width x 3 bytes of RGB.
    void preprocess(const Source &source, uint8_t *input);

private:
    template <int Channels>
    void resize(const vqla_channel *channels, int plane, uint8_t *output);

    InputSpec spec_;
    std::array<Axis, 2> across_, down_;  // for RGB or Y, and for U and V
    std::vector<uint8_t> narrowed_;      // between the two passes of `antialias`
    std::vector<uint8_t> yuv_;           // before the colour is converted
};

}  // namespace vqla
