"""The tables that are kept in the application's database. Times are on the store's clock."""

STEPS, OUTBOX = "asyncreactor_steps", "asyncreactor_outbox"
DIALECTS = ("postgresql", "sqlite")

_STATEMENTS = (
    """CREATE TABLE IF NOT EXISTS asyncreactor_steps (
    nonce TEXT NOT NULL,
    path TEXT NOT NULL,
    kind TEXT NOT NULL,
    namespace TEXT NOT NULL,
    run_id TEXT NOT NULL,
    fence INTEGER NOT NULL,
    result {bytes},
    due BIGINT NOT NULL,
    PRIMARY KEY (nonce, path, kind)
)""",
    "CREATE INDEX IF NOT EXISTS asyncreactor_steps_due ON asyncreactor_steps (namespace, due)",
    """CREATE TABLE IF NOT EXISTS asyncreactor_outbox (
    position {serial},
    namespace TEXT NOT NULL,
    run_id TEXT NOT NULL,
    nonce TEXT NOT NULL,
    line TEXT,
    request {bytes},
    due BIGINT NOT NULL,
    UNIQUE (namespace, run_id)
)""",
)
_TYPES = {
    "postgresql": {"bytes": "BYTEA", "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"},
    "sqlite": {"bytes": "BLOB", "serial": "INTEGER PRIMARY KEY AUTOINCREMENT"},
}


def statements(dialect: str, role: str | None = None) -> list[str]:
    """They make the tables if they are missing, and let `role` use them."""
    made = [statement.format_map(_TYPES[dialect]) for statement in _STATEMENTS]
    if role is not None:
        quoted = role.replace('"', '""')
        made.append(f'GRANT SELECT, INSERT, UPDATE, DELETE ON {STEPS}, {OUTBOX} TO "{quoted}"')
    return made


def as_column(run_id: str) -> str:
    """PostgreSQL has no text with a NUL in it."""
    return run_id.replace("%", "%25").replace("\0", "%00")


def from_column(text: str) -> str:
    return text.replace("%00", "\0").replace("%25", "%")
