"""Calling the code under test so that whatever it does wrong becomes a `Fault`."""
