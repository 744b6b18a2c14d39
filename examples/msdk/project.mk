include eye/eye.mk
SRCS += $(EYE_SOURCES)
IPATH += $(EYE_DIR) ../fake_camera
