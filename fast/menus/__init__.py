"""Ordinary MDPs, solved one strongly connected component at a time.

A model without a ball is one, and so is any game once one side's choices are held still.
"""
