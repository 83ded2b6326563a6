"""Offer, Join, Draw, Close and helpers' commits."""

import pytest

from asyncreactor.stores.ops import (
    CLOSED,
    LOST,
    NEVER,
    OK,
    Blob,
    Close,
    Commit,
    Draw,
    Join,
    Offer,
    Renew,
    Take,
)
from tests.stores.driver import LONG, chunks, release


@pytest.fixture(autouse=True)
async def _offered(store):
    await store.begin()
    assert await store(Offer("r", "a.1", "m", 3)) == OK


def page(seq, *texts, **options):
    return Commit("r", "h.1", seq, chunks(*texts, log="page", first=seq - 1), board="m", **options)


async def test_only_the_owner_offers_and_closes(store):
    assert await store(Offer("r", "b.1", "other", 3)) == LOST
    assert await store(Close("r", "b.1")) == LOST
    assert await store(Offer("missing", "a.1", "m", 3)) == LOST
    assert await store.boards() == [("r", "m")]
    assert await store.boards("slow") == []


async def test_each_number_is_drawn_once(store):
    assert await store(Join("r", "h.1", "m", LONG)) == (await store.info()).epoch
    draws = [("h.1", 1), ("a.1", 1), ("h.1", 2), ("a.1", 2), ("h.1", 3), ("h.1", 1)]
    drawn = [await store(Draw("r", token, "m", nth)) for token, nth in draws]
    assert drawn == [0, 1, 2, NEVER, NEVER, NEVER]
    assert await store.boards() == []
    assert await store(Join("r", "h.2", "m", LONG)) == LOST


async def test_a_late_join_does_not_let_a_helper_write_its_page_again(store):
    await store(Join("r", "h.1", "m", LONG))
    await store(Draw("r", "h.1", "m", 1))
    await store(page(1, "a"))
    await store(page(2, "b", release=release()))
    assert await store(Join("r", "h.1", "m", LONG)) == LOST
    assert await store(page(1, "a")) == LOST
    assert await store.log(log="page") == ["a", "b"]


async def test_strangers_get_nothing(store):
    assert await store(Join("r", "h.1", "other", LONG)) == LOST
    assert await store(Join("missing", "h.1", "m", LONG)) == LOST
    assert await store(Draw("r", "h.1", "m", 1)) == NEVER
    assert await store(page(1, "x")) == LOST
    assert await store(Renew("r", "h.1", LONG, 0, "m")) == LOST
    assert await store.log(log="page") == []


async def test_a_helper_writes_in_its_own_sequence(store):
    await store(Join("r", "h.1", "m", LONG))
    assert await store(page(1, "x")) == OK
    assert await store(page(3, "z")) == LOST
    assert await store(Renew("r", "h.1", LONG, 2, "m")) == LOST
    assert await store(page(2, "y", mail=Blob(b"done"))) == OK
    assert await store(Renew("r", "h.1", LONG, 2, "m")) == OK
    assert await store(page(1, "x")) == OK
    assert await store(Commit("r", "a.1", 2, chunks("b", first=1))) == OK
    assert (await store.log(log="page"), await store.log(log="inbox")) == (["x", "y"], ["done"])


async def test_a_closed_board_takes_results_until_its_helpers_let_go(store):
    await store.once(Join("r", "h.1", "m", LONG))
    ends = store.now + LONG
    assert await store(Close("r", "a.1", "m")) == ends
    assert await store.boards() == []
    assert await store(Draw("r", "h.1", "m", 1)) == NEVER
    assert await store(Join("r", "h.2", "m", LONG)) == LOST
    assert await store(Renew("r", "h.1", LONG, 0, "m")) == CLOSED
    assert await store(page(1, "x")) == CLOSED

    assert await store(page(2, "y", release=release())) == OK
    assert await store(Close("r", "a.1", "m")) == 0
    assert await store(page(3, "z")) == LOST
    assert await store.log(log="page") == ["x", "y"]


async def test_closing_revokes_a_lapsed_helper_for_good(store):
    await store(Join("r", "h.1", "m", 1))
    await store.passes(1)
    assert await store(Close("r", "a.1")) == 0
    await store(Offer("r", "a.1", "m", 3))

    assert await store(page(1, "x")) == LOST
    assert await store(page(1, "x", release=release())) == LOST
    assert await store(Renew("r", "h.1", LONG, 0, "m")) == LOST
    assert await store(Join("r", "h.1", "m", LONG)) == LOST
    assert await store.log(log="page") == []


async def test_renewal_keeps_a_helper_from_being_revoked(store):
    await store(Join("r", "h.1", "m", 1))
    await store.passes(1)
    await store(Renew("r", "h.1", LONG, 0, "m"))
    ends = store.now + LONG
    assert await store(Close("r", "a.1")) == ends


async def test_one_board_closes_alone_and_reopens_where_it_stopped(store):
    await store(Offer("r", "a.1", "n", 2))
    await store(Join("r", "h.1", "n", LONG))
    assert await store(Draw("r", "a.1", "m", 1)) == 0
    assert await store(Close("r", "a.1", "m")) == 0
    assert await store.boards() == [("r", "n")]
    await store(Offer("r", "a.1", "m", 3))
    assert await store(Draw("r", "a.1", "m", 2)) == 1
    await store(Close("r", "a.1"))
    assert await store.boards() == []


async def test_helpers_outlive_an_owner_and_their_mail_wakes_the_run(store):
    await store(Join("r", "h.1", "m", LONG))
    await store(Commit("r", "a.1", 2, [], release=release()))
    assert await store(page(1, "x")) == OK
    assert await store.claim() == []
    assert await store(page(2, "y", mail=Blob(b"done"))) == OK
    assert await store.claim() == ["r"]

    await store(Take("r", "b.1", LONG, []))
    assert await store(Close("r", "b.1")) > store.now


async def test_a_helper_closes_its_own_board_and_revokes_nobody(store):
    await store(Offer("r", "a.1", "n", 2))
    await store.batch(Join("r", "h.1", "m", LONG), Join("r", "h.2", "m", 1))
    await store.passes(1)
    assert await store(Close("r", "h.1")) == await store(Close("r", "h.1", "n")) == 0
    assert await store.boards() == [("r", "n")]
    assert await store(Renew("r", "h.2", LONG, 0, "m")) == CLOSED
    assert await store(page(1, "x")) == CLOSED
