"""The operations on one run. `ops.py` says what each does."""

from asyncreactor.stores import ops
from asyncreactor.stores.finding import Erase
from asyncreactor.stores.ops import CLOSED, EXISTS, LOST, MAIL, NEVER, OK
from asyncreactor.stores.sql import activity
from asyncreactor.stores.sql.labels import labels_of, relabel
from asyncreactor.stores.sql.state import Board, Helper, Run
from asyncreactor.stores.sql.transaction import Transaction

_FILL_SLOT = (
    "INSERT INTO slots VALUES (?, ?, ?)"
    " ON CONFLICT (run, slot) DO UPDATE SET sender = excluded.sender"
)


def commit(tx: Transaction, op: ops.Commit) -> int:
    run, made = tx.load(op.key), False
    if op.board is not None:
        return LOST if run is None else _helper_commit(tx, op, run)
    if run and op.opening and op.opening.replaces == run.token and run.ends == 0 and op.seq == 1:
        _delete(tx, run)
        run = None
    if run is None:
        if op.opening is None:
            return OK if op.release and op.release.discard else LOST
        if op.seq != 1 or (op.opening.deadline is not None and tx.now >= op.opening.deadline):
            return LOST
        run, made = _create(tx, op, op.opening), True
    elif op.opening and run.born != op.token:
        return EXISTS
    elif run.token != op.token or run.ends == 0:
        # The reply to a release was lost, and the run has moved on since.
        applied = run.released == op.token or (run.token == op.token and op.seq <= run.seq)
        return OK if op.release and (applied or op.opening) else LOST
    if op.seq > run.seq + 1 or op.epoch not in (None, run.epoch):
        return LOST
    if op.seq < run.seq:
        return OK
    if op.seq > run.seq:
        run.seq = op.seq
        _write(tx, op, run)
        if op.status is not None:
            run.updated = tx.now
            activity.count(tx, run, "" if made else run.status, op.status)
            _set_status(tx, run, op.status)
        if op.labels is not None:
            relabel(tx, run, op.labels)
    if op.release:
        return _let_go(tx, run, op.release)
    tx.save(run)
    return OK


def _set_status(tx: Transaction, run: Run, status: str) -> None:
    if run.marked and status != run.status:
        relabel(tx, run, [], marks=True)
    run.status = status
    tx.tell_watchers(run)


def _delete(tx: Transaction, run: Run) -> None:
    tx.tell_watchers(run)
    tx.delete(run)


def erase(tx: Transaction, op: Erase) -> int:
    if (run := tx.load(op.key)) is not None:
        if run.token != op.follows or run.ends > 0:
            return LOST
        _delete(tx, run)
    return OK


def _write(tx: Transaction, op: ops.Commit, run: Run) -> None:
    tx.write(run, op.chunks)
    if op.format is not None:
        run.format = max(run.format, op.format)


def _create(tx: Transaction, op: ops.Commit, opening: ops.Opening) -> Run:
    now, ends = tx.now, tx.now + opening.ttl
    names = (str(op.key), opening.format, opening.reactor, opening.queue, op.token, op.token)
    run = Run(*names, ends, now, now, now, status=op.status or "", due=ends, kept=opening.kept)
    tx.insert(run)
    return run


def _let_go(tx: Transaction, run: Run, release: ops.Release) -> int:
    unread = run.mail > release.heard
    if unread and not release.force:
        tx.save(run)
        return MAIL
    tx.tell_watchers(run)
    if release.discard:
        tx.delete(run)
        return OK
    if release.marks is not None:
        relabel(tx, run, release.marks, marks=True)
    run.ends, run.heard, run.due = 0, release.heard, release.due
    run.attention, run.note = release.attention, release.note
    if (unread or run.status in run.nudged) and not release.note:
        run.due = tx.now
    if run.due != NEVER:
        run.due = max(run.due, tx.now)
        tx.call_workers(run, run.due)
    run.retention = release.retention if run.due == NEVER else NEVER
    tx.expire(run)
    tx.save(run)
    return OK


def _helper_commit(tx: Transaction, op: ops.Commit, run: Run) -> int:
    helper = run.helpers.get(op.token)
    if helper is None:
        return OK if op.release and op.token not in run.revoked else LOST
    if op.seq > helper.seq + 1:
        return LOST
    if op.seq > helper.seq:
        helper.seq = op.seq
        _write(tx, op, run)
        if op.mail is not None:
            tx.deliver(run, op.mail)
    if op.mail is not None:
        _announce_mail(tx, run)
    if op.release:
        del run.helpers[op.token]
        if run.ends > 0:
            tx.tell_owner(run, f"wake {run.id}\n{helper.board}")
    tx.save(run)
    return OK if op.release or run.boards[helper.board].open else CLOSED


def _announce_mail(tx: Transaction, run: Run) -> None:
    if run.ends > 0:
        tx.tell_owner(run, f"mail {run.id}")
    else:
        tx.make_due(run)


async def take(tx: Transaction, op: ops.Take) -> ops.Snapshot | None:
    if (run := tx.load(op.key)) is None:
        return None
    logs = []
    wanted = (not op.scheduled or run.due != NEVER) and (
        run.token == op.token or run.is_as(op.expect)
    )
    if wanted and tx.acquire(run, op.token, op.ttl):
        logs = await tx.read(run, [(name, 0) for name in op.logs])
    elif run.ends > tx.now:
        run.due = run.ends  # A claim has moved it.
    tx.save(run)
    return ops.Snapshot(tx.summary(run), logs)


def renew(tx: Transaction, op: ops.Renew) -> int:
    if (run := tx.load(op.key)) is None:
        return LOST
    if op.board is not None:
        helper = run.helpers.get(op.token)
        if helper is None or helper.seq < op.seq:
            return LOST
        helper.ends = tx.now + op.ttl
        tx.save(run)
        return OK if run.boards[helper.board].open else CLOSED
    if run.token != op.token or run.ends == 0 or run.seq < op.seq:
        return LOST
    run.due = run.ends = tx.now + op.ttl
    tx.save(run)
    return run.mail


async def read(tx: Transaction, op: ops.Read) -> ops.Snapshot | None:
    if (run := tx.load(op.key)) is None:
        return None
    if op.watcher and op.watcher not in run.watchers:
        run.watchers.append(op.watcher)
        tx.save(run)
    info = tx.summary(run)
    if op.labels:
        info.labels = await labels_of(tx, run)
    return ops.Snapshot(info, await tx.read(run, op.logs))


async def post(tx: Transaction, op: ops.Post) -> ops.Posted | None:
    if (run := tx.load(op.key)) is None:
        return None
    slot = (run.number, op.slot)
    sender = await tx.one("SELECT sender FROM slots WHERE run = ? AND slot = ?", *slot)
    if sender is not None and op.reused:
        if sender >= op.sender:
            return ops.Posted("accepted", leased=False)
    elif sender is not None:
        leased = run.token == op.token and run.ends > 0
        return ops.Posted("accepted" if sender == op.sender else "taken", leased)
    if not run.is_as(op.expect):
        return ops.Posted("changed", leased=False)
    if op.statuses is not None and run.status not in op.statuses:
        return ops.Posted("refused", leased=False)
    if op.before is not None and tx.now >= op.before:
        return ops.Posted("late", leased=False)
    if op.most is not None:
        if run.letters >= op.most:
            return ops.Posted("full", leased=False)
        run.letters += 1
    run.format = max(run.format, op.format or 1)
    tx.ask(_FILL_SLOT, *slot, op.sender)
    tx.deliver(run, op.message)
    if op.restatus and run.status == op.restatus[0]:
        _set_status(tx, run, op.restatus[1])
    leased = op.token is not None and tx.acquire(run, op.token, op.ttl or 0)
    if op.wake and not leased:
        _announce_mail(tx, run)
    tx.save(run)
    return ops.Posted("accepted", leased)


def nudge(tx: Transaction, op: ops.Nudge) -> int:
    if (run := tx.load(op.key)) is None:
        return LOST
    if run.ends > 0:
        run.nudged = op.statuses  # The owner may be letting go this moment.
        tx.tell_owner(run, f"wake {run.id}\n{op.topic}")
    elif run.status in op.statuses:
        tx.make_due(run)
    tx.save(run)
    return OK


def unkeep(tx: Transaction, op: ops.Unkeep) -> int:
    if (run := tx.load(op.key)) and run.kept:
        run.kept = False
        if run.ends == 0:
            tx.expire(run)
        tx.save(run)
    return OK


def _owned(tx: Transaction, op: ops.Offer | ops.Close) -> Run | None:
    run = tx.load(op.key)
    return run if run and run.token == op.token and run.ends > 0 else None


def offer(tx: Transaction, op: ops.Offer) -> int:
    if (run := _owned(tx, op)) is None:
        return LOST
    board = run.boards.setdefault(op.board, Board(op.total))
    board.open = True
    if board.wanted:
        tx.call_workers(run, tx.now)
    tx.save(run)
    return OK


def join(tx: Transaction, op: ops.Join) -> int:
    run = tx.load(op.key)
    if run is None or op.board not in run.boards:
        return LOST
    if op.token not in run.helpers:
        board = run.boards[op.board]
        if op.token in run.revoked or op.token in board.draws or not board.wanted:
            return LOST
        run.helpers[op.token] = Helper(op.board, tx.now + op.ttl)
        tx.save(run)
    return run.epoch


def draw(tx: Transaction, op: ops.Draw) -> int:
    run = tx.load(op.key)
    if run is None or op.board not in run.boards or op.token not in (run.token, *run.helpers):
        return NEVER
    board = run.boards[op.board]
    nth, number = board.draws.get(op.token, (NEVER, NEVER))
    if nth >= op.nth:
        return number if nth == op.nth else NEVER
    if not board.wanted:
        return NEVER
    board.draws[op.token] = (op.nth, board.next)
    board.next += 1
    tx.save(run)
    return board.next - 1


def close(tx: Transaction, op: ops.Close) -> int:
    if (run := tx.load(op.key)) and op.token in run.helpers:
        run.boards[run.helpers[op.token].board].open = False
        tx.save(run)
        return 0
    if (run := _owned(tx, op)) is None:
        return LOST
    for name, board in run.boards.items():
        board.open = board.open and op.board not in (None, name)
    ends = {t: helper.ends for t, helper in run.helpers.items() if op.board in (None, helper.board)}
    for token in [token for token, end in ends.items() if end <= tx.now]:
        del run.helpers[token], ends[token]
        run.revoked.append(token)
    tx.save(run)
    return min(ends.values(), default=0)
