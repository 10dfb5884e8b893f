"""Proved bounds in rational arithmetic, which rest on no solver of this library."""
