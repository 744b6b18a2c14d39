/* Sends printf to the serial port, line by line. */
#include "board_api.h"

int _write(int file, const uint8_t *bytes, int count)
{
    (void)file;
    board_write(bytes, (size_t)count);
    return count;
}

void *_sbrk(int bytes)
{
    static uint64_t heap[256];
    static int used;
    return (char *)heap + (used += bytes) - bytes;
}
