// Checks a caller's frame, and says where its three channels lie: frames.py for C.
#pragma once

#include "preprocess.h"
#include "vqla.h"

namespace vqla {

struct Source {
    vqla_job job;  // only its channels and, for YUV, its colour are set
    bool is_yuv;
    vqla_rectangle roi;
};

// Every byte that the channels name is within the frame's planes.
Source checked_source(const vqla_frame &frame);

}  // namespace vqla
