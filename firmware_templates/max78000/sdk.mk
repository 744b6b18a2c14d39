# The build through the vendor's SDK, which brings its own start-up code, linker script and drivers.
# Put your overrides into project.mk.
-include project.mk

export TARGET = MAX78000
export TARGET_UC = MAX78000
export TARGET_LC = max78000
export MFLOAT_ABI = softfp
export CMSIS_ROOT = $(LIBS_DIR)/CMSIS
LIBS_DIR = $(abspath $(MAXIM_PATH))/Libraries
COMPILER = GCC
PROJECT = firmware
BUILD_DIR := $(CURDIR)/build/$(BOARD)
MXC_OPTIMIZE_CFLAGS = -O2

SRCS += $(notdir $(EET_SOURCES) $(APP_FILES)) board_max78000_sdk.c
VPATH += app tracker/src
IPATH += $(INCLUDES)

.DEFAULT_GOAL := all
include $(LIBS_DIR)/libs.mk
include $(CMSIS_ROOT)/Device/Maxim/MAX78000/Source/GCC/max78000.mk

.PHONY: flash
flash: flash.openocd
