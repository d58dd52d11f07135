"""The error for a user's bad file or option."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause and the way out."""
