"""What users hold and subclass."""
