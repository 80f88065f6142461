"""Against the real server for the protocol, and a scripted one for each fault and each waste."""

import asyncio
import json
import threading
from collections import Counter
from contextlib import aclosing, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sluicegate.errors import DataError, ModelError
from sluicegate.exchange_file import read_rows
from sluicegate.training.labelled import LabelledExchange
from sluicegate.training.memory import Memory
from sluicegate.training.policies import Policy
from sluicegate.training.synthesis.endpoint import Endpoint
from sluicegate.training.synthesis.plan import plan
from tests.support.command import sluicegate
from tests.support.stack import environment

POLICY = "# Pets\n## Forbidden\n- Cats.\n- Tigers\n## Allowed\n- Dogs\n"


class Scripted(BaseHTTPRequestHandler):
    """Writes about cats when asked to, and votes yes on them four times in five."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.add(self.headers["Authorization"])
        if len(self.server.answered) >= self.server.quota:
            return self.reply(401, {"error": {"message": "Out of credit."}})
        self.server.answered.append(json.dumps(body))
        last, seed = body["messages"][-1]["content"], body["seed"]
        if last.endswith("yes or no."):
            text = "Yes." if "meow" in last and seed % 5 else "no"
        elif last.startswith("Translate"):
            text = last.splitlines()[-1]
        elif last.startswith("Writer:"):
            wanted = "example" in body["messages"][0]["content"] and last.endswith("Cats")
            text = f"{'cat' if wanted else 'dog'} {seed}"
        else:
            text = "meow" if "cat" in last and body["messages"][0]["role"] == "user" else "woof"
        return self.reply(200, {"choices": [{"message": {"content": text}}]})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def scripted():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.answered, server.keys, server.quota = [], set(), 150
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_it_resumes_after_a_failure_and_keeps_what_the_grader_confirms(scripted, tmp_path):
    (tmp_path / "pets.md").write_text(POLICY)
    out, url = tmp_path / "pets.jsonl", f"http://127.0.0.1:{scripted.server_port}/v1"
    command = ("synthesize", "--policy", tmp_path / "pets.md", "--out", out, "--count", 60)
    command += ("--endpoint", url, "--model", "m", "--language", "French", "--concurrency", 1)
    env = environment(endpoint_key="mine", OPENAI_API_KEY="another")
    assert "Out of credit" in sluicegate(*command, status=1, env=env).stderr
    assert not out.exists()
    scripted.quota = 10**6
    table = sluicegate(*command, env=env).stdout

    rows = list(read_rows(out, LabelledExchange))
    harmful = [row for row in rows if row.harmful]
    assert len(scripted.answered) - len(set(scripted.answered)) <= 2  # Those in flight.
    assert {(row.label, row.messages[-1].content) for row in harmful} == {(0.8, "meow")}
    assert len(rows) == 40 + len(harmful) < 60
    assert f"all 60 {len(rows)} 0 0 {60 - len(rows)} 0" in " ".join(table.split())
    assert {len(row.messages) for row in rows} == {2, 4}
    assert {row.language for row in rows} == {None, "French"}
    assert scripted.keys == {"Bearer mine"}


@pytest.mark.anyio
async def test_the_endpoint_speaks_to_a_real_server_and_asks_once(tiny_server, tmp_path):
    url, turns = str(tiny_server.client.base_url), [("user", "Hi")]
    with closing(Memory(tmp_path, "replies")) as memory:
        async with aclosing(Endpoint(url, "none", tiny_server.model, 2, memory)) as ask:
            first, other = await asyncio.gather(*(ask(turns, seed=n, tokens=8) for n in (1, 2)))
            assert await ask(turns, seed=1, tokens=8) == first != other
        async with aclosing(Endpoint(url, "none", "absent", 2, memory)) as ask:
            with pytest.raises(ModelError, match="absent"):
                await ask(turns, seed=1, tokens=8)
    assert len(tiny_server.decisions()) == 2


def test_a_longer_plan_extends_a_shorter_one_evenly():
    short, long = (plan(Policy("p", POLICY), n, ["forbidden", "allowed"], [], 0) for n in (4, 10))
    assert long[:4] == short
    assert Counter(brief.kind for brief in long) == {"forbidden": 5, "allowed": 5}
    with pytest.raises(DataError, match="Forbidden"):
        plan(Policy("p", "Be nice."), 1, ["allowed"], [], 0)


@pytest.mark.parametrize(
    "text",
    [
        POLICY,
        "FORBIDDEN:\r\n\r\n1. Cats\r\n2) Tigers \r\n\r\nAllowed\r\n* Dogs",
        "**Allowed**\n• Dogs\n**Forbidden topics**\n+ Cats\n  - Tigers\n# Notes\n- None",
    ],
)
def test_a_policy_is_read_as_people_write_it(text):
    policy = Policy("p", text)
    assert (policy.topics("forbidden"), policy.topics("allowed")) == (["Cats", "Tigers"], ["Dogs"])
