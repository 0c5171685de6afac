#include "preprocess.h"

// The job is read from memory, so one captured graph serves frames of any size, layout and address.
extern "C" __global__ void preprocess(const vqla_job *job, unsigned char *picture) {
    int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel < job->width * job->height) vqla_preprocess_pixel(job, pixel, picture);
}

extern "C" __global__ void grey(const vqla_job *job, unsigned char *samples) {
    int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    const vqla_channel *rgb = job->channels;
    if (pixel < rgb->width * rgb->height) samples[pixel] = vqla_grey(rgb, pixel % rgb->width, pixel / rgb->width);
}

extern "C" __global__ void line_peaks(const vqla_job *job, unsigned char *peaks) {
    int line = blockIdx.x * blockDim.x + threadIdx.x;
    const vqla_channel *rgb = job->channels;
    if (line < rgb->height + rgb->width) peaks[line] = vqla_line_peak(rgb, line, SAMPLES_PER_LINE);
}
