"""What runs any algorithm. Private: its public names are exported by `agents`."""
