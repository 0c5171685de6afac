/* A frame becomes the model's input, a pixel at a time: resize each channel, then convert the colour.
 *
 * This is imaging/preprocessing.py for C and CUDA. `linear` gives the same bytes as Python, and `antialias` is within
 * one grey level. Compile it without fused multiply-adds (--fmad=false, -ffp-contract=off).
 * The kernel calls vqla_preprocess_pixel; the C library calls its parts, with the taps kept from frame to frame.
 * It includes nothing, since NVRTC has no standard headers.
 */
#ifndef VQLA_PREPROCESS_H
#define VQLA_PREPROCESS_H

#ifdef __CUDACC__
#define VQLA_INLINE static __device__ inline
#else
#define VQLA_INLINE static inline
#endif

/* Every field is 64 bits wide, so Python fills these as an array of int64 (job.py). */
typedef struct {
    long long address;                  /* of the first sample */
    long long row_stride, pixel_stride; /* in bytes */
    long long width, height;
    long long paired_rows; /* only the two rows that each output row needs are stored, pair after pair */
} vqla_channel;

typedef struct {
    vqla_channel channels[3]; /* R, G and B, or Y, U and V, with black borders already left out */
    long long width, height;  /* of the input */
    long long antialias;
    long long colour[3][4]; /* R, G and B as weights of the channels and an offset, in 1024ths */
} vqla_job;

VQLA_INLINE int vqla_sample(const vqla_channel *channel, long long x, long long y) {
    return *(const unsigned char *)(channel->address + y * channel->row_stride + x * channel->pixel_stride);
}

/* The two samples around an output position, and the second one's weight in 256ths. */
typedef struct {
    long long first, second;
    int weight;
} vqla_taps;

VQLA_INLINE vqla_taps vqla_linear_taps(long long at, long long from, long long to) {
    double position = 1.0 / ((double)to / from) * (at + 0.5) - 0.5;
    vqla_taps taps = {0, 0, 0};
    if (position >= from - 1) {
        taps.first = taps.second = from - 1;
    } else if (position >= 0) {
        taps.first = (long long)position;
        taps.second = taps.first + 1;
        double weight = (position - taps.first) * 256;
        taps.weight = (int)(weight + 0.5);
        if (taps.weight - weight == 0.5) taps.weight &= ~1; /* OpenCV rounds a tie to even */
    }
    return taps;
}

/* Two values mixed, times 256. Nothing is rounded, so mixing across or down first gives the same sum. */
VQLA_INLINE int vqla_mix(int first, int second, int weight) { return first * 256 + (second - first) * weight; }

VQLA_INLINE int vqla_byte_of_mixes(int mixed_twice) { return (mixed_twice + 32768) >> 16; }

/* OpenCV's INTER_LINEAR_EXACT. */
VQLA_INLINE int vqla_linear(const vqla_job *job, const vqla_channel *channel, long long x, long long y) {
    vqla_taps across = vqla_linear_taps(x, channel->width, job->width);
    vqla_taps down = vqla_linear_taps(y, channel->height, job->height);
    long long rows[2] = {channel->paired_rows ? 2 * y : down.first, channel->paired_rows ? 2 * y + 1 : down.second};
    int sums[2];
    for (int row = 0; row < 2; row++)
        sums[row] = vqla_mix(vqla_sample(channel, across.first, rows[row]),
                             vqla_sample(channel, across.second, rows[row]), across.weight);
    return vqla_byte_of_mixes(vqla_mix(sums[0], sums[1], down.weight));
}

/* A triangle over the samples that an output position covers. */
typedef struct {
    long long start, stop;
    float centre, slope; /* the centre is measured from the middle of sample `start` */
} vqla_window;

VQLA_INLINE vqla_window vqla_triangle(long long at, long long from, long long to) {
    double scale = (double)from / to, reach = scale > 1 ? scale : 1, centre = (at + 0.5) * scale;
    vqla_window window = {(long long)(centre - reach + 0.5), (long long)(centre + reach + 0.5), 0, (float)(1 / reach)};
    if (window.start < 0) window.start = 0;
    if (window.stop > from) window.stop = from;
    window.centre = (float)(centre - window.start - 0.5);
    return window;
}

VQLA_INLINE float vqla_weight(vqla_window window, long long at) {
    float distance = ((int)(at - window.start) - window.centre) * window.slope;
    float weight = distance < 0 ? 1 + distance : 1 - distance;
    return weight > 0 ? weight : 0;
}

/* Pillow's bilinear, which rounds to bytes between its two passes. */
VQLA_INLINE int vqla_antialias(const vqla_job *job, const vqla_channel *channel, long long x, long long y) {
    vqla_window across = vqla_triangle(x, channel->width, job->width);
    vqla_window down = vqla_triangle(y, channel->height, job->height);
    float sum = 0, total = 0;
    for (long long row = down.start; row < down.stop; row++) {
        float row_sum = 0, row_total = 0;
        for (long long column = across.start; column < across.stop; column++) {
            row_sum += vqla_weight(across, column) * vqla_sample(channel, column, row);
            row_total += vqla_weight(across, column);
        }
        sum += vqla_weight(down, row) * (int)(row_sum / row_total + 0.5f);
        total += vqla_weight(down, row);
    }
    return (int)(sum / total + 0.5f);
}

/* One of R, G and B, from its row of the job's `colour` and the three resized channels. */
VQLA_INLINE unsigned char vqla_colour(const long long *row, int first, int second, int third) {
    int value = ((int)row[0] * first + (int)row[1] * second + (int)row[2] * third + (int)row[3] + 512) >> 10;
    return (unsigned char)(value < 0 ? 0 : value > 255 ? 255 : value);
}

/* Writes the three bytes of pixel number `pixel` of the input. */
VQLA_INLINE void vqla_preprocess_pixel(const vqla_job *job, int pixel, unsigned char *picture) {
    int x = pixel % (int)job->width, y = pixel / (int)job->width, values[3];
    for (int index = 0; index < 3; index++) {
        const vqla_channel *channel = &job->channels[index];
        values[index] = job->antialias ? vqla_antialias(job, channel, x, y) : vqla_linear(job, channel, x, y);
    }
    for (int index = 0; index < 3; index++)
        picture[3 * pixel + index] = vqla_colour(job->colour[index], values[0], values[1], values[2]);
}

/* OpenCV's RGB2GRAY. */
VQLA_INLINE int vqla_grey(const vqla_channel *rgb, long long x, long long y) {
    int sum = 9798 * vqla_sample(rgb, x, y) + 19235 * vqla_sample(rgb + 1, x, y) + 3735 * vqla_sample(rgb + 2, x, y);
    return (sum + 16384) >> 15;
}

/* The brightest of about `samples` pixels of an RGB frame's line: rows are numbered first, then columns.
 * From these, Python finds the borders of a frame that it cannot read (borders.py). */
VQLA_INLINE unsigned char vqla_line_peak(const vqla_channel *rgb, long long line, int samples) {
    int is_row = line < rgb->height, peak = 0;
    long long length = is_row ? rgb->width : rgb->height, step = length > samples ? length / samples : 1;
    for (long long at = step / 2; at < length; at += step) {
        long long x = is_row ? at : line - rgb->height, y = is_row ? line : at;
        int grey = vqla_grey(rgb, x, y);
        if (grey > peak) peak = grey;
    }
    return (unsigned char)peak;
}

#endif
