"""Which Hypothesis profile the tests run under."""

import os

PROFILE = os.environ.get("HYPOTHESIS_PROFILE", "quick")
IS_DEEP = PROFILE == "deep"
