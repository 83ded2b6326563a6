"""`asyncreactor keys`: see which encryption keys a process has, and make one."""

from asyncreactor.cli._store import ANYWHERE, Json, Where
from asyncreactor.cli._terminal import columns, say, say_json
from asyncreactor.encryption.keys import VARIABLE, new_key


def view(*, as_json: Json = False, where: Where = ANYWHERE) -> None:
    """List the ids by which errors name the encryption keys, or make a new key."""
    cipher = where.runtime()._cipher
    writes = {id: cipher.encrypts and id == cipher.key_ids[0] for id in cipher.key_ids}
    if as_json:
        say_json([{"id": id, "writes": does} for id, does in writes.items()])
    elif writes:
        say(*columns((id, "writes and reads" if does else "reads") for id, does in writes.items()))
    else:
        say(f"There are no keys. Set {VARIABLE}, or pass --app.", stderr=True)


def new() -> None:
    """Print a new key, for Runtime(keys=[...]) or ASYNCREACTOR_KEYS."""
    print(new_key())
