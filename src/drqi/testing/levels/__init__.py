"""The kinds of code that can be checked, one subclass of `Level` for each."""
