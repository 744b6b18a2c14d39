# Laid out as CubeMX writes a Makefile. Only the three lines under "Trackers" are added to such a file.
TARGET = two_eyes
OPT = -O0
BUILD_DIR = build

C_SOURCES = Core/Src/main.c Core/Src/camera.c Core/Src/startup.c
C_INCLUDES = -ICore/Inc -I../fake_camera

CC = arm-none-eabi-gcc
MCU = -mcpu=cortex-m33 -mthumb -mfpu=fpv5-sp-d16 -mfloat-abi=hard
CFLAGS += $(MCU) $(C_INCLUDES) $(OPT) -std=c99 -Wall -Wextra -Werror -fdata-sections -ffunction-sections
CFLAGS += -MMD -MP -MF"$(@:%.o=%.d)"
LDFLAGS = $(MCU) -specs=nano.specs -specs=rdimon.specs -nostartfiles -Tqemu.ld -Wl,--gc-sections

all: $(BUILD_DIR)/$(TARGET).elf

# Trackers
include Middlewares/left/left.mk Middlewares/right/right.mk
C_SOURCES += $(LEFT_SOURCES) $(RIGHT_SOURCES)
C_INCLUDES += -I$(LEFT_DIR) -I$(RIGHT_DIR)

# All objects share one folder, so no two sources may have the same name.
OBJECTS = $(addprefix $(BUILD_DIR)/,$(notdir $(C_SOURCES:.c=.o)))
vpath %.c $(sort $(dir $(C_SOURCES)))

$(BUILD_DIR)/%.o: %.c Makefile | $(BUILD_DIR)
	$(CC) -c $(CFLAGS) $< -o $@

$(BUILD_DIR)/$(TARGET).elf: $(OBJECTS) Makefile
	$(CC) $(OBJECTS) $(LDFLAGS) -o $@

$(BUILD_DIR):
	mkdir $@

clean:
	-rm -fR $(BUILD_DIR)

-include $(wildcard $(BUILD_DIR)/*.d)
