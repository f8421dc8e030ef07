"""The one error that jaxau raises on purpose."""


class InputError(ValueError):
    """Input that jaxau cannot use. The message names the place, the cause and the remedy."""
