"""Events, windows, the window file, regions of interest and input frames."""
