"""Why code fails: which change to the problem makes its answers right, and which inputs fail.

A cause is stated only for inputs on which every answer that was seen agrees with it.
"""
