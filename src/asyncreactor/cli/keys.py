"""`asyncreactor keys`."""

from asyncreactor.encryption.keys import new_key


def new() -> None:
    """Print a new encryption key, for Runtime(keys=[...]) or ASYNCREACTOR_KEYS."""
    print(new_key())
