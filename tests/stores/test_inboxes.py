"""Post, Nudge and Bind: what those who do not own a run may do."""

import pytest

from asyncreactor.stores.ops import LOST, MAIL, NEVER, OK, Bind, Commit, Nudge, Posted, Renew, Take
from tests.stores.driver import LONG, chunks, post, release


async def test_a_slot_takes_one_message_from_one_sender(store):
    await store.begin()
    assert await store(post(message=b"one")) == Posted("accepted", leased=False)
    assert await store(post(sender="you", message=b"two")) == Posted("taken", leased=False)
    assert await store(post(slot="other", message=b"three")) == Posted("accepted", leased=False)
    assert await store.log(log="inbox") == ["one", "three"]
    assert await store(Renew("r", "a.1", LONG, 1)) == (await store.info()).mail == 2
    assert await store(post("missing")) is None


async def test_a_late_or_refused_message_leaves_its_slot_free(store):
    await store.begin()
    assert (await store(post(before=store.now))).result == "late"
    assert (await store(post(statuses=["paused"]))).result == "refused"
    assert (await store(post(statuses=[]))).result == "refused"
    assert await store.log(log="inbox") == []
    in_time = post(sender="you", before=store.now + LONG, statuses=["paused", "running"])
    assert (await store(in_time)).result == "accepted"


async def test_a_used_slot_is_reported_whatever_the_time_and_status(store):
    await store.begin()
    await store(post())
    assert (await store(post(before=1, statuses=[]))).result == "accepted"
    assert (await store(post(sender="you", before=1, statuses=[]))).result == "taken"


async def test_unread_mail_keeps_the_lease_but_not_the_chunks_back(store):
    await store.begin()
    await store(post(wake=True))
    assert await store(Commit("r", "a.1", 2, chunks("b", first=1), release=release())) == MAIL
    assert await store.log() == ["first", "b"]
    assert (await store.info()).owner == "a.1"
    assert await store(Commit("r", "a.1", 3, [], release=release(discard=True))) == MAIL

    assert await store(Commit("r", "a.1", 4, [], release=release(heard=1))) == OK
    info = await store.info()
    assert (info.owner, info.mail, info.heard, info.due) == ("", 1, 1, NEVER)


@pytest.mark.parametrize(("note", "due"), [("", ["r"]), ("nobody can read it", [])])
async def test_a_forced_release_leaves_unread_mail_to_a_worker(store, note, due):
    await store.begin()
    await store(post())
    assert await store(Commit("r", "a.1", 2, [], release=release(force=True, note=note))) == OK
    assert await store.claim() == due


@pytest.mark.parametrize(("wake", "due"), [(True, ["r"]), (False, [])])
async def test_mail_wakes_a_run_with_no_owner_if_asked(store, wake, due):
    await store.begin(status="paused", release=release())
    await store(post(wake=wake))
    assert await store.claim() == due


async def test_a_sender_gets_the_lease_if_it_is_free(store):
    await store.begin(status="paused", release=release())
    options = {"wake": True, "ttl": LONG, "restatus": ("paused", "running")}
    assert await store(post(token="b.1", **options)) == Posted("accepted", leased=True)
    assert await store(post(slot="2", token="c.1", **options)) == Posted("accepted", leased=False)

    assert await store.claim() == []
    assert await store.census() == {("saga", "running"): 1}
    assert (await store(Take("r", "b.1", LONG, ["inbox"]))).logs == [[b"hello", b"hello"]]
    assert await store(Commit("r", "b.1", 1, chunks("b", first=1))) == OK


async def test_restatus_changes_only_the_status_that_it_names(store):
    await store.begin(status="failed", release=release())
    await store(post(restatus=("paused", "running")))
    assert (await store.info()).status == "failed"


async def test_a_nudge_makes_a_run_due_in_the_statuses_that_it_names(store):
    await store.begin(status="paused", release=release())
    assert await store(Nudge("r", "topic", ["running"])) == OK
    assert await store.claim() == []
    assert await store(Nudge("r", "topic", ["running", "paused"])) == OK
    assert await store.claim() == ["r"]
    assert await store(Nudge("missing", "topic", ["running"])) == LOST


@pytest.mark.parametrize(("status", "due"), [("running", ["r"]), ("completed", [])])
async def test_a_nudge_that_crosses_a_release_is_not_lost(store, status, due):
    await store.begin()
    await store(Nudge("r", "topic", ["running"]))
    await store(Commit("r", "a.1", 2, [], status, release=release()))
    assert await store.claim() == due

    await store(Take("r", "b.1", LONG, []))
    await store(Commit("r", "b.1", 1, [], "running", release=release()))
    assert (await store.info()).due == NEVER


async def test_a_name_points_at_one_run_until_it_is_replaced(store):
    assert await store(Bind("order-1")) == ""
    assert await store(Bind("order-1", "r")) == "r"
    assert await store(Bind("order-1", "s")) == "r"
    assert await store(Bind("order-1", "s", replacing="t")) == "r"
    assert await store(Bind("order-1", "s", replacing="r")) == "s"
    assert await store(Bind("order-1")) == "s"


async def test_a_name_expires_unless_it_is_bound_again(store, leftovers):
    await store(Bind("kept", "r", ttl=LONG))
    await store.batch(Bind("kept", "r", ttl=20), Bind("kept", "r"), Bind("brief", "r", ttl=20))
    await store.passes(21)
    assert [await store(Bind("kept")), await store(Bind("brief"))] == ["r", ""]

    await store(Bind("kept", "r", ttl=1))
    await store.passes(2)
    assert await store(Bind("kept")) == ""
    await store.tidy()
    assert leftovers() == []
