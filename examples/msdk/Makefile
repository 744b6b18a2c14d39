# The least that a project of the vendor's SDK needs. Their own Makefile works as well: the tracker is in project.mk.
export TARGET = MAX78000
export TARGET_UC = MAX78000
export TARGET_LC = max78000
BOARD ?= EvKit_V1
PROJECT = two_eyes
COMPILER = GCC
export MFLOAT_ABI = softfp

ifeq ($(MAXIM_PATH),)
$(error Set MAXIM_PATH to the folder of the MSDK)
endif
LIBS_DIR = $(abspath $(MAXIM_PATH))/Libraries
export CMSIS_ROOT = $(LIBS_DIR)/CMSIS

include project.mk
SRCS += main.c

.DEFAULT_GOAL := all
include $(LIBS_DIR)/libs.mk
include $(CMSIS_ROOT)/Device/Maxim/MAX78000/Source/GCC/max78000.mk
