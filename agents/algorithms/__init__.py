"""One algorithm a file, written from public names alone."""
