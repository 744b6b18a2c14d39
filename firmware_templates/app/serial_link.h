/* Messages over the serial port: SLIP frames (RFC 1055) that end in a CRC-32. */
#ifndef SERIAL_LINK_H
#define SERIAL_LINK_H

#include <stddef.h>
#include <stdint.h>

#define LINK_MAX_MESSAGE 516
#define LINK_MAX_REPLY 260

/* Wait for a frame. Returns the length of its message, or 0 if it is damaged or too long. */
size_t link_receive(uint8_t message[LINK_MAX_MESSAGE + 4]);
void link_send(const uint8_t *message, size_t length);

#endif
