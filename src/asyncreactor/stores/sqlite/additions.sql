-- The labels and marks of runs.
CREATE TABLE IF NOT EXISTS labels (
    namespace TEXT NOT NULL,
    label TEXT NOT NULL,
    position TEXT NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (namespace, label, position)
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS labels_of_run ON labels (run);

-- The lanes that have runs on the agenda. A run's `queue` column names its lane.
CREATE TABLE IF NOT EXISTS lanes (
    namespace TEXT NOT NULL,
    lane TEXT NOT NULL,
    queue TEXT NOT NULL,
    due INTEGER,       -- none of its runs is due before this, unless it has a turn
    priority INTEGER,
    turn INTEGER,      -- its place among the lanes that are due
    PRIMARY KEY (namespace, lane)
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS lanes_due ON lanes (namespace, queue, due, lane);

CREATE INDEX IF NOT EXISTS lanes_in_turn ON lanes (namespace, queue, priority DESC, turn)
    WHERE turn IS NOT NULL;

CREATE TABLE IF NOT EXISTS schedules (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    revision TEXT NOT NULL,
    due INTEGER,
    waits INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (namespace, name)
);

CREATE INDEX IF NOT EXISTS schedules_due ON schedules (namespace, due, name) WHERE due IS NOT NULL;

-- How many runs started, completed and failed in the five minutes from `period` on.
CREATE TABLE IF NOT EXISTS activity (
    namespace TEXT NOT NULL,
    period INTEGER NOT NULL,
    writer INTEGER NOT NULL,  -- always 0, as there is one at a time
    started INTEGER NOT NULL,
    completed INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (namespace, period, writer)
) WITHOUT ROWID;

-- These are triggers so that they also hold for what release 0.1.0 writes.
CREATE TRIGGER IF NOT EXISTS run_deleted AFTER DELETE ON runs BEGIN
    DELETE FROM labels WHERE run = old.number;
    DELETE FROM lanes
    WHERE namespace = old.namespace AND lane = old.queue AND NOT EXISTS (
        SELECT 1 FROM runs WHERE namespace = old.namespace AND queue = old.queue AND due IS NOT NULL
    );
END;

CREATE TRIGGER IF NOT EXISTS run_made_in_lane AFTER INSERT ON runs
WHEN instr(new.queue, char(31)) AND new.due IS NOT NULL BEGIN
    INSERT INTO lanes (namespace, lane, queue, due)
    VALUES (new.namespace, new.queue, substr(new.queue, 1, instr(new.queue, char(31)) - 1), new.due)
    ON CONFLICT (namespace, lane) DO UPDATE SET due = min(ifnull(due, new.due), new.due);
END;

CREATE TRIGGER IF NOT EXISTS run_moved_in_lane AFTER UPDATE OF due ON runs
WHEN instr(new.queue, char(31)) BEGIN
    INSERT INTO lanes (namespace, lane, queue, due)
    SELECT new.namespace, new.queue, substr(new.queue, 1, instr(new.queue, char(31)) - 1), new.due
    WHERE new.due IS NOT NULL
    ON CONFLICT (namespace, lane) DO UPDATE SET due = min(ifnull(due, new.due), new.due);
    DELETE FROM lanes
    WHERE namespace = new.namespace AND lane = new.queue AND NOT EXISTS (
        SELECT 1 FROM runs WHERE namespace = new.namespace AND queue = new.queue AND due IS NOT NULL
    );
END;
