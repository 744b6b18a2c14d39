"""A strict simulator of the MAX78000's accelerator. It knows only bus accesses, and nothing of the generator."""
