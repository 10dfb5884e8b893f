"""A log that needs no examination."""

from drqi.core.log import Log


class SoundLog(Log):
    """Drawn from a known model, so it meets every assumption of a bound.

    `fit` and `certify` skip their checks of it, which cost more than the fit and could only raise
    false alarms. They list their warnings without raising them, since a sweep makes thousands.
    """
