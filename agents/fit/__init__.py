"""Driving a loop, and telling of it."""
