"""The MAX78000 and its CNN accelerator."""
