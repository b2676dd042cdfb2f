import json
from pathlib import Path

import numpy as np
import pytest

from abhed.retrieval.folder_model import FolderModel
from benchmarks.retrieval.bases import models
from tests.support.model_server import Raw
from tests.support.postgres import postgres
from tests.support.programs import require

MONEY = ("bank", "lender")


@pytest.fixture(scope="module")
def folders():
    try:
        return models()
    except Exception as error:
        require(False, f"MiniLM ({error})")


@pytest.fixture
def endpoint(model):
    """Flags for a scripted server, to which a text is about money or it is not."""

    def answer(body):
        if "input" in body:
            about = [any(word in text for word in MONEY) for text in body["input"]]
            data = [{"index": n, "embedding": [2 * it, 1 - it]} for n, it in enumerate(about)]
            return Raw(json.dumps({"data": data}).encode())
        scores = [float("previous image" in text) for text in body["documents"]]
        results = [{"index": n, "relevance_score": it} for n, it in enumerate(scores)]
        return Raw(json.dumps({"results": results}).encode())

    model.otherwise = answer
    return {"providers": {"gpu": {"base_url": model.url, "retries": 0}}}


def embedded(model):
    return [text for request in model.requests for text in request.get("input", ())]


async def test_an_edit_embeds_only_the_passage_that_changed(
    shop, workspace, searching, endpoint, model
):
    flags = endpoint | {"retrieval": {"embedding": "gpu:scripted"}}
    assert (await (await searching(**flags)).places("like a lender"))[0] == ("shop/money.py", 1, 2)
    model.requests.clear()
    path = workspace / "shop/cart.py"
    path.write_text("\n" + path.read_text().replace("def wrap", "def ribbon").lstrip())
    await (await searching(**flags)).places("like a lender")
    assert [text for text in embedded(model) if "ribbon" in text] and len(embedded(model)) <= 3


async def test_vectors_in_postgres_answer_a_search(shop, searching, endpoint):
    with postgres() as address:
        retrieval = {"embedding": "gpu:scripted", "postgres": address}
        searcher = await searching(**endpoint, retrieval=retrieval)
        assert (await searcher.places("like a lender"))[0] == ("shop/money.py", 1, 2)
    answer = await searcher.search("expired sessions")
    assert answer.hits[0].path == "shop/sessions.py" and "Postgres failed" in answer.notes[0]


async def test_a_denied_file_is_sent_to_no_endpoint(shop, searching, endpoint, model):
    retrieval = {"embedding": "gpu:scripted", "rerank": "gpu:scripted"}
    await (await searching()).places("round half")
    denied = {"deny": ["Read(money.py)"]}
    await (await searching(**endpoint, retrieval=retrieval, permissions=denied)).places(
        "round half"
    )
    assert embedded(model) and b"banks" not in b"".join(model.raw_requests)


async def test_the_reranker_moves_a_hit_up(shop, searching, endpoint):
    async def place(**retrieval):
        found = await (await searching(**endpoint, retrieval=retrieval)).places("round cents image")
        return found.index(("docs/deploy.md", 5, 2))

    assert await place(rerank="gpu:scripted", rerank_share=1) == 0 < await place()


async def test_models_that_fail_leave_bm25_working(shop, searching, endpoint, model, tmp_path):
    model.otherwise = Raw(b"{}", 500)
    retrieval = {"embedding": "gpu:scripted", "rerank": str(tmp_path / "absent")}
    answer = await (await searching(**endpoint, retrieval=retrieval)).search("round the cents")
    assert answer.tier == 2
    assert "BM25 answered alone" in answer.notes[0] and "absent" in answer.notes[1]


@pytest.mark.real_model
def test_the_cross_encoder_gives_the_scores_on_its_model_card(folders):
    documents = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
        "Berlin is well known for its museums.",
    ]
    encoder = FolderModel(Path(folders["rerank"]), 1)
    scores = encoder.rerank("How many people live in Berlin?", documents)
    assert scores == pytest.approx([8.607138, -4.320078], abs=1e-4)


@pytest.mark.real_model
def test_safetensors_and_onnx_give_the_same_vectors(folders):
    from huggingface_hub import snapshot_download

    name, files = "sentence-transformers/all-MiniLM-L6-v2", ["*.json", "model.safetensors"]
    both = folders["embedding"], snapshot_download(name, allow_patterns=files)
    texts = ["retry the request", "long " * 999, ""]
    onnx, ours = (FolderModel(Path(folder), 1).embed(texts) for folder in both)
    assert np.allclose(onnx, ours, atol=1e-4)


@pytest.mark.real_model
async def test_real_models_find_what_shares_no_word_with_the_question(shop, searching, folders):
    question = "user signin timeout cleanup"
    assert await (await searching()).places(question, 2) == []
    found = await (await searching(retrieval=folders)).places(question)
    assert found[0][0] == "shop/sessions.py"
