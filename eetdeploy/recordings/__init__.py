"""Camera formats, data-set layouts and labels."""
