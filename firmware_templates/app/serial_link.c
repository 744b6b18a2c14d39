#include "serial_link.h"

#include <string.h>

#include "board_api.h"

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };

static uint32_t crc32(const uint8_t *bytes, size_t count)
{
    uint32_t crc = ~0u;
    while (count--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
    }
    return ~crc;
}

size_t link_receive(uint8_t message[LINK_MAX_MESSAGE + 4])
{
    size_t length = 0;
    int escaped = 0, too_long = 0;
    for (uint8_t byte; (byte = board_read()) != END || !length; escaped = byte == ESCAPE) {
        if (byte == END || byte == ESCAPE)
            continue;
        if (length < LINK_MAX_MESSAGE + 4)
            message[length++] = !escaped ? byte : byte == ESCAPED_END ? END : ESCAPE;
        else
            too_long = 1;
    }
    if (too_long || length <= 4)
        return 0;
    const uint32_t crc = crc32(message, length - 4);
    return memcmp(&crc, message + length - 4, 4) ? 0 : length - 4;
}

static size_t escape(uint8_t *frame, size_t length, const uint8_t *bytes, size_t count)
{
    for (; count--; bytes++) {
        if (*bytes == END || *bytes == ESCAPE)
            frame[length++] = ESCAPE;
        frame[length++] = *bytes == END ? ESCAPED_END : *bytes == ESCAPE ? ESCAPED_ESCAPE : *bytes;
    }
    return length;
}

void link_send(const uint8_t *message, size_t length)
{
    uint8_t frame[2 * (LINK_MAX_REPLY + 4) + 2];
    const uint32_t crc = crc32(message, length);
    frame[0] = END;
    length = escape(frame, escape(frame, 1, message, length), (const uint8_t *)&crc, 4);
    frame[length] = END;
    board_write(frame, length + 1);
}
