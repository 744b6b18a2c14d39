/* The inner loop of the Winograd kernel: two tiles by two output channels, from transformed operands to pixels.
 *
 * Both operands are ordered by the 16 places of a tile (rows 0, 3, 1, 2; within a row, columns 1, 2, 0, 3), then by
 * chunk of four input channels, then by tile or output, with two words each. The place at row i and column j gives
 * one product m[i][j], and each pixel of the 2x2 result is a signed sum of nine of them:
 *
 *     first row or column:   m0 + m1 + m2          second:   m1 - m2 + m3
 *
 * `sums` is indexed by [column][row][tile][output]. Sums may wrap on the way; the results do not. */
#ifndef EET_WINOGRAD_PRODUCTS_H
#define EET_WINOGRAD_PRODUCTS_H

#include "eet_dsp.h"

typedef void eet_products(const uint32_t *tiles, const uint32_t *weights, int32_t *sums);

#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__)

/* All 14 registers are in use: r0-r3 sum, r4-r7 hold two tiles and r8-r11 two outputs' weights, r12 and lr point. */
#define EET_LOAD_CHUNK "ldm r12!, {r4-r7}\n ldm lr!, {r8-r11}\n"
#define EET_SECOND_WORDS "smlad r0, r5, r9, r0\n smlad r1, r5, r11, r1\n smlad r2, r7, r9, r2\n smlad r3, r7, r11, r3\n"
#define EET_START_SUMS \
    EET_LOAD_CHUNK "smuad r0, r4, r8\n smuad r1, r4, r10\n smuad r2, r6, r8\n smuad r3, r6, r10\n" EET_SECOND_WORDS
#define EET_ADD_CHUNKS(count)                                                                           \
    ".rept " count "\n" EET_LOAD_CHUNK                                                                  \
    "smlad r0, r4, r8, r0\n smlad r1, r4, r10, r1\n smlad r2, r6, r8, r2\n smlad r3, r6, r10, r3\n" \
    EET_SECOND_WORDS ".endr\n"

/* Joins one column of the four rows' frames on the stack. They lie in the order 2, 1, 3, 0, 52 bytes apart. */
#define EET_JOIN_ROWS(offset)                                                                     \
    "add lr, sp, #" offset "\n ldm lr, {r8-r11}\n add lr, #52\n ldm lr, {r4-r7}\n"                \
    "adds r0, r4, r8\n adds r1, r5, r9\n adds r2, r6, r10\n adds r3, r7, r11\n"                   \
    "subs r4, r8\n subs r5, r9\n subs r6, r10\n subs r7, r11\n"                                   \
    "add lr, #52\n ldm lr, {r8-r11}\n add r4, r8\n add r5, r9\n add r6, r10\n add r7, r11\n"      \
    "add lr, #52\n ldm lr, {r8-r11}\n add r0, r8\n add r1, r9\n add r2, r10\n add r3, r11\n"      \
    "stm r12!, {r0-r7}\n"

/* Each row leaves a frame: its second column, the rows still to do, its first column, and a dead value. */
#define EET_DEFINE_PRODUCTS(chunks)                                                                                 \
    __attribute__((naked, noinline)) static void eet_products_##chunks(                                             \
        __attribute__((unused)) const uint32_t *tiles, __attribute__((unused)) const uint32_t *weights,             \
        __attribute__((unused)) int32_t *sums)                                                                      \
    {                                                                                                               \
        __asm__(".syntax unified\n push {r2, r4-r11, lr}\n mov r12, r0\n mov lr, r1\n movs r4, #4\n push {r0-r4}\n" \
                "1:\n" EET_START_SUMS EET_ADD_CHUNKS(#chunks " - 1") /* m1 */                                       \
                "push {r0-r3}\n" EET_ADD_CHUNKS(#chunks)             /* m1 + m2 */                                  \
                "pop {r4-r7}\n rsb r4, r0, r4, lsl #1\n rsb r5, r1, r5, lsl #1\n"                                   \
                "rsb r6, r2, r6, lsl #1\n rsb r7, r3, r7, lsl #1\n"  /* m1 - m2 */                                  \
                "push {r4-r7}\n" EET_ADD_CHUNKS(#chunks)             /* m1 + m2 + m0 */                             \
                "push {r0-r3}\n ldrd r0, r1, [sp, #16]\n ldrd r2, r3, [sp, #24]\n"                                  \
                EET_ADD_CHUNKS(#chunks)                              /* m1 - m2 + m3 */                             \
                "ldr r4, [sp, #48]\n subs r4, #1\n push {r0-r4}\n bne 1b\n"                                         \
                "ldr r12, [sp, #228]\n" EET_JOIN_ROWS("20") EET_JOIN_ROWS("0")                                      \
                "add sp, #232\n pop {r4-r11, pc}\n");                                                               \
    }

#else

EET_INLINE void eet_portable_products(const uint32_t *tiles, const uint32_t *weights, int32_t *sums, int chunks)
{
    static const int8_t row_signs[2][4] = {{1, 0, 1, 1}, {0, 1, 1, -1}};
    static const int8_t column_signs[2][4] = {{1, 1, 1, 0}, {1, -1, 0, 1}};
    uint32_t totals[16] = {0};
    for (int place = 0; place < 16; place++)
        for (int chunk = 0; chunk < chunks; chunk++, tiles += 4, weights += 4)
            for (int index = 0; index < 16; index++) {
                const uint32_t *tile = tiles + (index & 2), *weight = weights + (index & 1) * 2;
                const int sign = column_signs[index / 8][place % 4] * row_signs[index / 4 % 2][place / 4];
                totals[index] += (uint32_t)sign * eet_dot16(tile[0], weight[0], eet_dot16(tile[1], weight[1], 0));
            }
    memcpy(sums, totals, sizeof totals);
}

#define EET_DEFINE_PRODUCTS(chunks)                                                                  \
    static void eet_products_##chunks(const uint32_t *tiles, const uint32_t *weights, int32_t *sums) \
    {                                                                                                \
        eet_portable_products(tiles, weights, sums, chunks);                                         \
    }

#endif

#endif
