"""Tests of what a bound assumes, run on the log that it is stated for."""
