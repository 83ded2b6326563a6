CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    reactor TEXT NOT NULL,
    queue TEXT NOT NULL,
    status TEXT NOT NULL,
    position TEXT NOT NULL,  -- the creation time in 13 digits, then the id
    attention INTEGER NOT NULL,
    due INTEGER,             -- the agenda
    expires INTEGER,
    helping INTEGER NOT NULL,
    state BLOB NOT NULL,     -- the lease and the rest of the summary
    UNIQUE (namespace, id)
);
CREATE INDEX runs_listed ON runs (namespace, status, reactor, position);
CREATE INDEX runs_attention ON runs (namespace, reactor, position) WHERE attention;
CREATE INDEX runs_due ON runs (namespace, queue, due) WHERE due IS NOT NULL;
CREATE INDEX runs_expiring ON runs (namespace, expires) WHERE expires IS NOT NULL;
CREATE INDEX runs_helping ON runs (namespace, queue) WHERE helping;

-- How many runs each reactor has in each status, so that counting and listing need no scan.
CREATE TABLE tallies (
    namespace TEXT NOT NULL,
    status TEXT NOT NULL,
    reactor TEXT NOT NULL,
    runs INTEGER NOT NULL,
    PRIMARY KEY (namespace, status, reactor)
) WITHOUT ROWID;

-- This one has row ids: without them, every search would read the large chunks that it passes.
CREATE TABLE chunks (
    run INTEGER NOT NULL,
    log TEXT NOT NULL,
    n INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (run, log, n)
);

CREATE TABLE slots (
    run INTEGER NOT NULL,
    slot TEXT NOT NULL,
    sender TEXT NOT NULL,
    PRIMARY KEY (run, slot)
) WITHOUT ROWID;

CREATE TABLE names (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    run TEXT NOT NULL,
    expires INTEGER,
    PRIMARY KEY (namespace, name)
) WITHOUT ROWID;
CREATE INDEX names_expiring ON names (namespace, expires) WHERE expires IS NOT NULL;

CREATE TABLE gates (
    number INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    due INTEGER NOT NULL,
    state BLOB NOT NULL,
    UNIQUE (namespace, name)
);
CREATE INDEX gates_due ON gates (namespace, due);

CREATE TABLE entries (
    gate INTEGER NOT NULL,
    holder TEXT NOT NULL,
    granted INTEGER NOT NULL,
    place INTEGER NOT NULL,  -- a holder's expiry, or a waiter's ticket
    state BLOB NOT NULL,
    PRIMARY KEY (gate, holder)
) WITHOUT ROWID;
CREATE INDEX entries_in_order ON entries (gate, granted, place);

CREATE TABLE charges (
    gate INTEGER NOT NULL,
    charge TEXT NOT NULL,  -- the length of its run's id in bytes, a colon, that id, and its name
    at INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    PRIMARY KEY (gate, charge)
) WITHOUT ROWID;
CREATE INDEX charges_in_order ON charges (gate, at);
CREATE INDEX charges_counted ON charges (gate, serial);

-- Hints for other processes, which poll this table. Rows are kept for a few seconds.
CREATE TABLE hints (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace TEXT NOT NULL,
    sender TEXT NOT NULL,
    channel TEXT NOT NULL,
    text TEXT NOT NULL,
    at INTEGER NOT NULL
);
