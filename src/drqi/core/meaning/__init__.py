"""Settling what a log's rows mean: their order, their episodes, and how those ended."""
