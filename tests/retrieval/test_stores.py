"""One suite for every back end."""

import os

import numpy as np
import pytest

from abhed.core.settings.retrieval import RetrievalSettings
from abhed.retrieval.chunks import Document
from abhed.retrieval.stores.embedded import NumpyVectors, TantivyWords
from abhed.retrieval.stores.opensearch import OpenSearchWords
from abhed.retrieval.stores.pgvector import PostgresVectors
from abhed.retrieval.words import terms
from tests.support.opensearch import opensearch
from tests.support.postgres import postgres
from tests.support.web_server import free_port

BIG = 2**63 - 1


@pytest.fixture(scope="module")
def database():
    with postgres() as address:
        yield address


@pytest.fixture(scope="module")
def cluster():
    with opensearch() as address:
        yield address


@pytest.fixture
async def kept():
    stores = []
    yield lambda store: stores.append(store) or store
    for store in stores:
        await store.close()


@pytest.fixture(params=["tantivy", "opensearch"])
def words(request, tmp_path, kept):
    if request.param == "tantivy":
        return lambda tenant: kept(TantivyWords(tmp_path / tenant))
    settings = RetrievalSettings(opensearch=request.getfixturevalue("cluster"))
    space = os.urandom(4).hex()
    return lambda tenant: kept(OpenSearchWords(settings, tenant, space))


@pytest.fixture(params=["numpy", "pgvector"])
def vectors(request, tmp_path, kept):
    if request.param == "numpy":
        return lambda tenant: kept(NumpyVectors(tmp_path / tenant))
    address, space = request.getfixturevalue("database"), os.urandom(4).hex()
    return lambda tenant: kept(PostgresVectors(address, tenant, space))


def document(key, file, title="", body=""):
    return Document(key, file, {"title": title, "path": "", "prose": "", "body": body})


async def test_words_are_ranked_stemmed_and_replaced_by_file(words):
    store = words("a")
    assert await store.count() == 0 and await store.search(terms("retry"), 5) == {}
    documents = [
        document(1, "a b.py", body="retry once and sleep"),
        document(BIG, "b.py", "retry request", "retry the request"),
        document(3, "b.py", body="open the DB"),
    ]
    await store.replace(["a b.py", "b.py"], documents)
    assert [*await store.search(terms("retrying requests"), 5)] == [BIG, 1]
    assert [*await store.search(terms("retrying requests"), 1)] == [BIG]
    assert [*await store.search(terms("database"), 5)] == [3]
    assert await store.search([], 5) == {}
    await store.replace(["b.py"], [document(4, "b.py", body="request")])
    assert await words("a").count() == 2
    assert {*await store.search(terms("retry request"), 5)} == {1, 4}


async def test_words_are_kept_apart_by_tenant(words):
    ours, theirs = words("a"), words("a*")
    await ours.replace(["x"], [document(1, "x", body="ours")])
    await theirs.replace(["x"], [document(1, "x", body="theirs")])
    assert await theirs.search(terms("ours"), 5) == {}
    await theirs.clear()
    assert (await ours.count(), await theirs.count()) == (1, 0)


async def test_vectors_are_ranked_added_once_and_removed(vectors):
    store, east = vectors("a"), np.float32([1, 0])
    assert await store.nearest(east, 5, [1]) == {}
    await store.add([1, 2, BIG], np.float32([[1, 0], [0.6, 0.8], [-1, 0]]))
    assert await store.nearest(east, 2, []) == pytest.approx({1: 1, 2: 0.6}, abs=1e-3)
    assert await store.nearest(east, 1, [BIG, 77]) == {1: 1, BIG: -1}
    await vectors("a").add([1, 4], np.float32([[0, 1], [0.8, 0.6]]))
    assert await store.nearest(east, 2, []) == pytest.approx({1: 1, 4: 0.8}, abs=1e-3)
    await store.remove([1, 4])
    assert {*await store.nearest(east, 9, [1])} == await store.keys() == {2, BIG}


async def test_vectors_are_kept_apart_by_tenant(vectors):
    ours, theirs = vectors("a"), vectors("a' OR ''='")
    await ours.add([1], np.float32([[1, 0]]))
    assert await theirs.nearest(np.float32([1, 0]), 5, [1]) == {}
    await theirs.remove([1])
    assert (await ours.keys(), await theirs.keys()) == ({1}, set())


async def test_a_search_through_opensearch_outlives_the_loss_of_its_index(cluster, shop, searching):
    searcher = await searching(retrieval={"opensearch": cluster})
    for _ in range(2):
        assert (await searcher.places("expired sessions"))[0] == ("shop/sessions.py", 1, 2)
        await (await searcher.indexed()).index.words.clear()


async def test_a_server_that_is_down_is_named_and_tier_0_answers(shop, searching):
    searcher = await searching(retrieval={"opensearch": f"http://127.0.0.1:{free_port()}"})
    answer = await searcher.search("expired sessions")
    assert answer.tier == 0 and "OpenSearch gave no answer" in answer.notes[0]
