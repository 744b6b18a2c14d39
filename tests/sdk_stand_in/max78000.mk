# Does what the vendor's makefile does with SRCS and IPATH, with an export's start-up code from $(LIBS_DIR)/app.
SRCS += $(addprefix $(LIBS_DIR)/,app/startup.c app/board_max78000.c mxc.c)
VPATH += $(sort $(dir $(SRCS)))
CPU = -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=$(MFLOAT_ABI)
CFLAGS = $(CPU) -O0 -Wall -Wextra -Werror -ffunction-sections $(addprefix -I,$(IPATH) $(LIBS_DIR) $(LIBS_DIR)/app)

all: $(addprefix build/,$(notdir $(SRCS:.c=.o)))
	arm-none-eabi-gcc $(CPU) -specs=nano.specs -specs=nosys.specs -nostartfiles \
	    -T $(LIBS_DIR)/app/link.ld $^ -o build/$(PROJECT).elf

build/%.o: %.c
	@mkdir -p build
	arm-none-eabi-gcc $(CFLAGS) -c $< -o $@
