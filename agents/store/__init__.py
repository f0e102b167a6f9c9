"""What goes to disk, as plain data. It knows no Agent."""
