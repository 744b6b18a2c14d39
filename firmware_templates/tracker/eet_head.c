/* From the network's outputs to a position. A place is a fraction of the ROI, in units of 1/65536. */
#include "eet_dsp.h"
#include "eet_internal.h"

#define WHOLE_ROI 65536
#define SUBPIXELS 256

/* An output's real value with this many fraction bits, clipped to a power of two. */
EET_INLINE int32_t fixed(int32_t output, int fraction_bits, int32_t limit)
{
    const int shift = EET_HEAD_EXPONENT + fraction_bits;
    if (shift < 0)
        return eet_clamp(output >> -shift, -limit, limit);
    const int32_t reach = (limit >> shift) + 1;
    return eet_clamp(eet_clamp(output, -reach, reach) * (1 << shift), -limit, limit);
}

static int32_t on_sensor(int32_t place, uint16_t first_pixel, uint16_t pixels)
{
    return first_pixel * SUBPIXELS - SUBPIXELS / 2 + (place * pixels >> 8);
}

#if !EET_HEAD_HAS_CELLS

void eet_decode(const int32_t *outputs, const eet_roi *roi, eet_result *result)
{
    result->x = on_sensor(WHOLE_ROI / 2 + fixed(outputs[0], 15, WHOLE_ROI / 2), roi->x, roi->width);
    result->y = on_sensor(WHOLE_ROI / 2 + fixed(outputs[1], 15, WHOLE_ROI / 2), roi->y, roi->height);
    result->has_position = 1;
    result->confidence = (uint8_t)(EET_HEAD_RATED ? eet_clamp(fixed(outputs[2], 8, 256), 0, 255) : 255);
}

#else

#define CELLS (EET_HEAD_COLUMNS * EET_HEAD_ROWS)
#define SCORE_BITS 4
#define MAX_SCORE (1 << 20)
#define MAX_OFFSET (2 * SUBPIXELS)
/* Added before a division and taken off after it, so that the division rounds down. */
#define MAX_PULL (EET_HEAD_REACH * SUBPIXELS + MAX_OFFSET)

#if EET_HEAD_HEATMAP
#define SCORE(cell) fixed(outputs[3 * (cell)], SCORE_BITS, MAX_SCORE)
#define OFFSET(cell, axis) fixed(outputs[3 * (cell) + 1 + (axis)], 8, MAX_OFFSET)
#define HIDDEN_SCORE 0
#else
#define SCORE(cell) fixed(outputs[cell], SCORE_BITS, MAX_SCORE)
#define OFFSET(cell, axis) 0
#define HIDDEN_SCORE SCORE(CELLS)
#endif

/* The softmax's weight, 4096 * 2^(-below_top / 16). */
EET_INLINE int32_t weight_of(int32_t below_top)
{
    static const uint16_t falloff[16] = {4096, 3922, 3756, 3597, 3444, 3298, 3158, 3025,
                                         2896, 2774, 2656, 2543, 2435, 2332, 2233, 2139};
    return below_top < (13 << SCORE_BITS) ? falloff[below_top & 15] >> (below_top >> SCORE_BITS) : 0;
}

static int32_t place_of(int32_t peak, int32_t pull, int32_t weight, int32_t cells)
{
    const int32_t mean_pull = (pull + MAX_PULL * weight) / (weight ? weight : 1) - (weight ? MAX_PULL : 0);
    return eet_clamp(peak * SUBPIXELS + SUBPIXELS / 2 + mean_pull, 0, cells * SUBPIXELS) * 256 / cells;
}

/* The softmax-weighted mean of the cells around the best one. */
void eet_decode(const int32_t *outputs, const eet_roi *roi, eet_result *result)
{
    int32_t peak = 0, top = SCORE(0), total = 0, near = 0, pull_x = 0, pull_y = 0;

    for (int32_t cell = 1; cell < CELLS; cell++)
        if (SCORE(cell) > top)
            top = SCORE(peak = cell);
    top = top > HIDDEN_SCORE ? top : HIDDEN_SCORE;

    const int32_t peak_x = peak % EET_HEAD_COLUMNS, peak_y = peak / EET_HEAD_COLUMNS;
    for (int32_t cell = 0; cell < CELLS; cell++) {
        const int32_t weight = weight_of(top - SCORE(cell));
        if (!weight)
            continue;
        const int32_t step_x = cell % EET_HEAD_COLUMNS - peak_x, step_y = cell / EET_HEAD_COLUMNS - peak_y;
        total += weight;
        if (step_x < -EET_HEAD_REACH || step_x > EET_HEAD_REACH || step_y < -EET_HEAD_REACH || step_y > EET_HEAD_REACH)
            continue;
        near += weight;
        pull_x += weight * (step_x * SUBPIXELS + OFFSET(cell, 0));
        pull_y += weight * (step_y * SUBPIXELS + OFFSET(cell, 1));
    }

    total += weight_of(top - HIDDEN_SCORE);
    const int visible = 2 * near >= total;
    result->has_position = (uint8_t)visible;
    result->confidence = (uint8_t)(near * 255 / total);
    result->x = visible * on_sensor(place_of(peak_x, pull_x, near, EET_HEAD_COLUMNS), roi->x, roi->width);
    result->y = visible * on_sensor(place_of(peak_y, pull_y, near, EET_HEAD_ROWS), roi->y, roi->height);
}

#endif
