CREATE SCHEMA IF NOT EXISTS "$SCHEMA";

SET LOCAL search_path = "$SCHEMA";

CREATE TABLE asyncreactor_migrations (number integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now());

INSERT INTO asyncreactor_migrations VALUES (1);

CREATE TABLE runs (
    number bigint PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    reactor text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    position text COLLATE "C" NOT NULL,  -- the creation time in 13 digits, then the id
    attention boolean NOT NULL,
    due bigint,                          -- the agenda
    expires bigint,
    helping boolean NOT NULL,
    state bytea NOT NULL,                -- the lease and the rest of the summary
    UNIQUE (id, namespace)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);
-- Each has a condition, so that a plan made for an empty table cannot use it to look for an id.
CREATE INDEX runs_listed ON runs (namespace, status, reactor, position) WHERE status IS NOT NULL;
CREATE INDEX runs_attention ON runs (namespace, reactor, position) WHERE attention;
CREATE INDEX runs_due ON runs (namespace, queue, due) WHERE due IS NOT NULL;
CREATE INDEX runs_expiring ON runs (namespace, expires) WHERE expires IS NOT NULL;
CREATE INDEX runs_helping ON runs (namespace, queue) WHERE helping;

-- How many runs each reactor has in each status is the sum of these rows. Every server process
-- has rows of its own, so that no commit waits for another.
CREATE TABLE tallies (
    namespace text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    reactor text COLLATE "C" NOT NULL,
    runs bigint NOT NULL,
    writer integer NOT NULL DEFAULT pg_backend_pid(),
    PRIMARY KEY (namespace, status, reactor, writer)
) WITH (fillfactor = 30, vacuum_truncate = false);

-- How many runs started, completed and failed in the five minutes from `period` on. As with the
-- tallies, every server process has its own rows. Those of a past period are folded into one,
-- whose `writer` is negative.
CREATE TABLE activity (
    namespace text COLLATE "C" NOT NULL,
    period bigint NOT NULL,
    writer integer NOT NULL,
    started bigint NOT NULL,
    completed bigint NOT NULL,
    failed bigint NOT NULL,
    PRIMARY KEY (namespace, period, writer)
) WITH (fillfactor = 30, vacuum_truncate = false);

CREATE TABLE chunks (
    run bigint NOT NULL,
    log text COLLATE "C" NOT NULL,
    n bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (run, log, n)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
-- Compression would take longer than the write.
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;

CREATE TABLE slots (
    run bigint NOT NULL,
    slot text COLLATE "C" NOT NULL,
    sender text COLLATE "C" NOT NULL,
    PRIMARY KEY (run, slot)
) WITH (vacuum_truncate = false);

CREATE TABLE names (
    namespace text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    run text COLLATE "C" NOT NULL,
    expires bigint,
    PRIMARY KEY (name, namespace)
) WITH (vacuum_truncate = false);
CREATE INDEX names_expiring ON names (namespace, expires) WHERE expires IS NOT NULL;

CREATE TABLE labels (
    namespace text COLLATE "C" NOT NULL,
    label text COLLATE "C" NOT NULL,
    position text COLLATE "C" NOT NULL,
    run bigint NOT NULL,
    PRIMARY KEY (namespace, label, position)
) WITH (vacuum_truncate = false);
CREATE INDEX labels_of_run ON labels (run);

CREATE TABLE gates (
    number bigint PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    due bigint NOT NULL,
    state bytea NOT NULL,
    UNIQUE (name, namespace)
) WITH (fillfactor = 70, vacuum_truncate = false);
CREATE INDEX gates_due ON gates (namespace, due) WHERE due IS NOT NULL;

CREATE TABLE entries (
    gate bigint NOT NULL,
    holder text COLLATE "C" NOT NULL,
    granted boolean NOT NULL,
    place bigint NOT NULL,  -- a holder's expiry, or a waiter's ticket
    state bytea NOT NULL,
    PRIMARY KEY (holder, gate)
) WITH (fillfactor = 70, vacuum_truncate = false);
CREATE INDEX entries_in_order ON entries (gate, granted, place, holder) WHERE granted IS NOT NULL;

CREATE TABLE charges (
    gate bigint NOT NULL,
    charge text COLLATE "C" NOT NULL,  -- the length of its run's id, a colon, that id, and its name
    at bigint NOT NULL,
    serial bigint NOT NULL,
    PRIMARY KEY (charge, gate)
) WITH (vacuum_truncate = false);
CREATE INDEX charges_in_order ON charges (gate, at) WHERE at IS NOT NULL;
CREATE INDEX charges_counted ON charges (gate, serial) WHERE serial IS NOT NULL;

-- The lanes that have runs on the agenda. A run's `queue` column names its lane.
CREATE TABLE lanes (
    namespace text COLLATE "C" NOT NULL,
    lane text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    due bigint,  -- none of its runs is due before this, unless it has a turn
    priority bigint,
    turn bigint,  -- its place among the lanes that are due
    PRIMARY KEY (namespace, lane)
) WITH (vacuum_truncate = false);
CREATE INDEX lanes_due ON lanes (namespace, queue, due, lane) WHERE queue IS NOT NULL;
CREATE INDEX lanes_in_turn ON lanes (namespace, queue, priority DESC, turn) WHERE turn IS NOT NULL;

CREATE TABLE schedules (
    namespace text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    revision text NOT NULL,
    due bigint,
    waits boolean NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (namespace, name)
) WITH (vacuum_truncate = false);
CREATE INDEX schedules_due ON schedules (namespace, due, name) WHERE due IS NOT NULL;

-- The latest hints, for processes that cannot LISTEN. Each takes the slot of an older one.
CREATE UNLOGGED TABLE hints (
    slot integer PRIMARY KEY,
    number bigint NOT NULL,
    channel text NOT NULL,
    payload text NOT NULL
) WITH (fillfactor = 50, vacuum_truncate = false);

-- The store's clock, in milliseconds.
CREATE FUNCTION clock() RETURNS bigint LANGUAGE sql AS $$
    SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint
$$;

-- The first half of the key of a namespace's advisory locks.
CREATE FUNCTION locks_of(space text) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT hashtext(current_schema() || ' ' || space)
$$;

-- Writes what a batch has done to its runs, and gives the time. If the batch was worked out from
-- memory and the runs or the time are not as `expected`, it writes nothing and gives NULL.
-- It goes row by row, because those plans stay good whatever the tables' statistics say.
CREATE FUNCTION save(space text, changes jsonb, bytes bytea, expected jsonb)
RETURNS bigint LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '15s' AS $$
DECLARE
    item jsonb;
    stored bytea;
BEGIN
    IF expected IS NOT NULL THEN
        FOR i IN 0 .. jsonb_array_length(expected->'runs') - 1 LOOP
            item := expected->'runs'->i;
            SELECT state INTO stored FROM runs
            WHERE id = item->>'id' AND namespace = space FOR UPDATE;
            IF stored IS DISTINCT FROM decode(item->>'state', 'base64') THEN
                RETURN NULL;
            END IF;
        END LOOP;
        IF clock() NOT BETWEEN (expected->'from')::bigint AND (expected->'to')::bigint THEN
            RETURN NULL;
        END IF;
    END IF;

    FOR i IN 0 .. jsonb_array_length(changes->'runs') - 1 LOOP
        item := changes->'runs'->i;
        IF item ? 'id' THEN
            INSERT INTO runs VALUES (
                (item->'number')::bigint, space, item->>'id', item->>'reactor', item->>'queue',
                item->>'status', item->>'position', (item->'attention')::boolean,
                (item->>'due')::bigint, (item->>'expires')::bigint, (item->'helping')::boolean,
                decode(item->>'state', 'base64')
            );
        ELSIF item ? 'status' THEN
            UPDATE runs SET
                status = item->>'status', attention = (item->'attention')::boolean,
                due = (item->>'due')::bigint, expires = (item->>'expires')::bigint,
                helping = (item->'helping')::boolean, state = decode(item->>'state', 'base64')
            WHERE number = (item->'number')::bigint;
        ELSE
            UPDATE runs SET state = decode(item->>'state', 'base64')
            WHERE number = (item->'number')::bigint;
        END IF;
    END LOOP;

    FOR i IN 0 .. jsonb_array_length(changes->'chunks') - 1 LOOP
        item := changes->'chunks'->i;
        LOOP
            INSERT INTO chunks VALUES (
                (item->'run')::bigint, item->>'log', (item->'n')::bigint,
                substr(bytes, (item->'start')::integer + 1, (item->'size')::integer)
            ) ON CONFLICT DO NOTHING;
            EXIT WHEN FOUND;
            -- It rewrites a log, and ends it there.
            DELETE FROM chunks
            WHERE run = (item->'run')::bigint AND log = item->>'log' AND n >= (item->'n')::bigint;
        END LOOP;
    END LOOP;

    FOR i IN 0 .. jsonb_array_length(changes->'tallies') - 1 LOOP
        item := changes->'tallies'->i;
        INSERT INTO tallies VALUES (space, item->>0, item->>1, (item->2)::bigint)
        ON CONFLICT (namespace, status, reactor, writer)
        DO UPDATE SET runs = tallies.runs + excluded.runs;
    END LOOP;

    IF changes ? 'activity' THEN
        item := changes->'activity';
        INSERT INTO activity AS a VALUES (
            space, (item->0)::bigint, pg_backend_pid(),
            (item->1)::bigint, (item->2)::bigint, (item->3)::bigint
        ) ON CONFLICT (namespace, period, writer) DO UPDATE SET
            started = a.started + excluded.started, completed = a.completed + excluded.completed,
            failed = a.failed + excluded.failed;
    END IF;
    RETURN clock();
END $$;

-- Enters a lane as a run in it becomes due, and removes it with its last one.
CREATE FUNCTION keep_lane() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(locks_of(coalesce(new.namespace, old.namespace)), -1);
    IF new.due IS NOT NULL THEN
        INSERT INTO lanes VALUES (new.namespace, new.queue, split_part(new.queue, chr(31), 1), new.due)
        ON CONFLICT (namespace, lane) DO UPDATE SET due = least(lanes.due, excluded.due);
    ELSE
        DELETE FROM lanes WHERE namespace = old.namespace AND lane = old.queue AND NOT EXISTS (
            SELECT FROM runs WHERE namespace = old.namespace AND queue = old.queue AND due IS NOT NULL
        );
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER made_in_lane AFTER INSERT ON runs FOR EACH ROW
WHEN (strpos(new.queue, chr(31)) > 0 AND new.due IS NOT NULL) EXECUTE FUNCTION keep_lane();

-- A lane's time may be too early, so a lease that is renewed need not wait for the lock.
CREATE TRIGGER moved_in_lane AFTER UPDATE OF due ON runs FOR EACH ROW
WHEN (strpos(new.queue, chr(31)) > 0 AND (new.due < old.due OR num_nulls(new.due, old.due) = 1))
EXECUTE FUNCTION keep_lane();

CREATE TRIGGER deleted_in_lane AFTER DELETE ON runs FOR EACH ROW
WHEN (strpos(old.queue, chr(31)) > 0 AND old.due IS NOT NULL) EXECUTE FUNCTION keep_lane();

-- Tells the processes that LISTEN, and those that read `hints`.
CREATE FUNCTION hint(target text, message text) RETURNS void LANGUAGE plpgsql
SET search_path FROM CURRENT SET lock_timeout = '1s' AS $$
BEGIN
    -- Hints must become visible in the order of their numbers.
    PERFORM pg_advisory_xact_lock(locks_of(''), -1);
    INSERT INTO hints SELECT next % 512, next, target, message
    FROM (SELECT coalesce(max(number), 0) + 1 AS next FROM hints) AS latest
    ON CONFLICT (slot) DO UPDATE
    SET number = excluded.number, channel = excluded.channel, payload = excluded.payload;
    PERFORM pg_notify(target, message);
END $$;
