/* The example application: a self test at boot, then the commands that `eetdeploy verify` sends.
 *
 * A request is a command, a sequence number and its arguments. A reply repeats the first two, then has a status
 * and the results. Numbers are little-endian. */
#include <string.h>

#include "board_api.h"
#include "eet_internal.h"
#include "serial_link.h"

enum { HELLO = 1, BEGIN, EVENTS, LOCATE, FRAME, WRITE_INPUT, RUN, STEP, READ, CHECKSUM };
enum { READ_INPUT = 0xFFFE, READ_OUTPUT = 0xFFFF };
enum { PROTOCOL_VERSION = 1, DAMAGED_REQUEST = 0xFF, MAX_ITEMS = 64, GUARD_WORDS = 8 };
#define PAINT 0xA55A3CC3u

extern uint32_t __StackLimit[], __StackTop[];

static struct {
    uint32_t before[GUARD_WORDS];
    eet_arena arena;
    uint32_t after[GUARD_WORDS];
} memory;
static eet_state state;
static board_speed speed;
static eet_status self_test;
static uint8_t request[LINK_MAX_MESSAGE + 4], reply[LINK_MAX_MESSAGE];
static size_t reply_length;

static void paint_guards_and_stack(void)
{
    uint32_t *in_use;
    __asm__ volatile("mov %0, sp" : "=r"(in_use));
    for (volatile uint32_t *word = __StackLimit; word < in_use; word++)
        *word = PAINT;
    for (int index = 0; index < GUARD_WORDS; index++)
        memory.before[index] = memory.after[index] = PAINT;
}

static int guards_intact(void)
{
    for (int index = 0; index < GUARD_WORDS; index++)
        if (memory.before[index] != PAINT || memory.after[index] != PAINT)
            return 0;
    return __StackLimit[0] == PAINT;
}

static uint32_t stack_used(void)
{
    const uint32_t *word = __StackLimit;
    while (word < __StackTop && *word == PAINT)
        word++;
    return 4 * (uint32_t)(__StackTop - word);
}

static uint32_t argument(size_t index)
{
    uint32_t value;
    memcpy(&value, request + 2 + 4 * index, 4);
    return value;
}

static void result(uint32_t value)
{
    memcpy(reply + reply_length, &value, 4);
    reply_length += 4;
}

/* The first result of a command that does the tracker's work is how long it took, without the link. */
#define TIMED(statement)                      \
    do {                                      \
        const uint32_t start = board_ticks(); \
        statement;                            \
        result(board_ticks() - start);        \
    } while (0)

static eet_status hello(void)
{
    result(PROTOCOL_VERSION);
    result(self_test == EET_OK);
    result((uint32_t)guards_intact());
    result(stack_used());
    result(speed.clock_hz);
    result(speed.caches_on);
    memcpy(reply + reply_length, EET_MODEL_HASH, 16);
    reply_length += 16;
    return EET_OK;
}

#if EET_TRACKER
static eet_status begin(void)
{
    const eet_roi roi = {(uint16_t)argument(0), (uint16_t)argument(1), (uint16_t)argument(2), (uint16_t)argument(3)};
    return eet_init(&state, &roi);
}

/* An event is one word: x in bits 15:0, y in bits 30:16, and the polarity in bit 31. */
static eet_status add_events(size_t count)
{
    eet_event events[MAX_ITEMS];
    for (size_t index = 0; index < count; index++) {
        const uint32_t word = argument(index);
        events[index] = (eet_event){(uint16_t)word, word >> 16 & 0x7FFF, (uint8_t)(word >> 31)};
    }
    TIMED(eet_add_events(&state, events, count));
    return EET_OK;
}

static eet_status locate(void)
{
    eet_position position = {0, 0, 0, 0};
    eet_status status;
    TIMED(status = eet_locate(&state, &memory.arena, &position));
    result((uint32_t)position.x);
    result((uint32_t)position.y);
    result(position.visible);
    result(position.confidence);
    return status;
}
#endif

static eet_status write_input(uint32_t first, size_t count)
{
    if (first > EET_INPUT_VALUES || count > EET_INPUT_VALUES - first)
        return EET_BAD_ARGUMENT;
    memcpy(eet_input(&memory.arena) + first, request + 6, count);
    return EET_OK;
}

static uint32_t size_of(uint32_t source)
{
    static const uint32_t step_values[] = EET_STEP_VALUES;
    if (source < EET_STEPS)
        return step_values[source];
    return source == READ_INPUT ? EET_INPUT_VALUES : source == READ_OUTPUT ? EET_OUTPUT_VALUES : 0;
}

static uint32_t value_of(uint32_t source, uint32_t index)
{
    if (source < EET_STEPS)
        return (uint32_t)eet_peek(&memory.arena, source, index);
    return (uint32_t)(source == READ_INPUT ? eet_input(&memory.arena)[index] : eet_output(&memory.arena)[index]);
}

static eet_status read_values(uint32_t source, uint32_t first, uint32_t count)
{
    if (count > MAX_ITEMS || first > size_of(source) || count > size_of(source) - first)
        return EET_BAD_ARGUMENT;
    while (count--)
        result(value_of(source, first++));
    return EET_OK;
}

/* Reading a whole layer would take seconds on a serial line. */
static eet_status checksum(uint32_t source)
{
    uint32_t sum = 0;
    for (uint32_t index = 0; index < size_of(source); index++)
        sum = sum * 16777619 + value_of(source, index);
    result(sum);
    return EET_OK;
}

static eet_status obey(uint8_t command, size_t bytes)
{
    eet_status status = EET_BAD_ARGUMENT;
    if (command == HELLO)
        return hello();
#if EET_TRACKER
    if (command == BEGIN && bytes == 16)
        return begin();
    if (command == EVENTS && bytes % 4 == 0 && bytes <= 4 * MAX_ITEMS)
        return add_events(bytes / 4);
    if (command == LOCATE)
        return locate();
    if (command == FRAME) {
        TIMED(eet_take_frame(&state, eet_input(&memory.arena)));
        return EET_OK;
    }
#endif
    if (command == WRITE_INPUT && bytes >= 4)
        return write_input(argument(0), bytes - 4);
    if (command == READ && bytes == 12)
        return read_values(argument(0), argument(1), argument(2));
    if (command == CHECKSUM && bytes == 4)
        return checksum(argument(0));
    if (command == RUN)
        TIMED(status = eet_run(&memory.arena));
    if (command == STEP && bytes == 4 && argument(0) < EET_STEPS)
        TIMED(status = eet_step(&memory.arena, argument(0)));
    return status;
}

int main(void)
{
    paint_guards_and_stack();
    speed = board_init();
    self_test = eet_start();
    if (self_test == EET_OK)
        self_test = eet_self_test(&state, &memory.arena);

    /* For a person at a terminal. */
    const char *banner = self_test == EET_OK ? "eetdeploy " EET_MODEL_HASH ": self test passed\r\n"
                                             : "eetdeploy " EET_MODEL_HASH ": self test FAILED\r\n";
    board_write((const uint8_t *)banner, strlen(banner));

    for (;;) {
        const size_t length = link_receive(request);
        memcpy(reply, request, 2);
        reply_length = 3;
        reply[2] = length < 2 ? DAMAGED_REQUEST : (uint8_t)obey(request[0], length - 2);
        link_send(reply, reply_length);
    }
}
