// Finds the region of interest inside a frame's black borders: borders.py for C.
#pragma once

#include "preprocess.h"
#include "vqla.h"

namespace vqla {

// `whole` has the channels of the whole frame. `range` is a VQLA_RANGE_ for YUV, and 0 for RGB.
vqla_rectangle find_roi(const vqla_channel *whole, int range);

}  // namespace vqla
