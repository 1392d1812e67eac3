"""A prefill and a decode `vllm serve`, joined by vLLM's NIXL connectors."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest

# All but the first fill several blocks, and their answers lie in early ones.
PROMPTS = [
    "Water freezes at",
    "The password is tangerine. " + "The train left the station on time. " * 25 + "The password is",
    "Even numbers: " + " ".join(map(str, range(2, 90, 2))),
    "Kim has a yellow boat and Lee has a black drum. " * 5 + "Lee has a",
]


class Engine:
    def __init__(self, role, port, connector, model, logs, host, launcher):
        self.role, self.host, self.port, self.log = role, host, port, logs / f"{role}.log"
        transfer = {
            "engine_id": role,
            "kv_buffer_device": "cpu",
            "kv_connector": connector,
            "kv_load_failure_policy": "fail",  # or a lost cache would be computed again, unseen
            "kv_role": "kv_producer" if role == "prefill" else "kv_consumer",
        }
        flags = {
            "block-size": 32,
            "compilation-config": json.dumps({"custom_ops": ["none"]}),
            "distributed-executor-backend": "uni",
            "dtype": "float32",
            "host": host,
            "kv-cache-memory-bytes": 200_000_000,
            "kv-transfer-config": json.dumps(transfer),
            "max-model-len": 1024,
            "max-num-seqs": 8,
            "port": port,
            "served-model-name": "model",
        }
        variables = {
            "DO_NOT_TRACK": "1",
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
            "VLLM_CACHE_ROOT": str(logs / "cache"),
            "VLLM_CPU_OMP_THREADS_BIND": "nobind",
            "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
            "VLLM_HOST_IP": "127.0.0.1",
            "VLLM_NIXL_SIDE_CHANNEL_HOST": host,
            "VLLM_NIXL_SIDE_CHANNEL_PORT": str(port + 1),
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_TARGET_DEVICE": "cpu",
        }
        command = [*launcher, sys.executable, Path(__file__).with_name("vllm_on_cpu.py"), "serve"]
        command += [model, "--enforce-eager", "--no-enable-prefix-caching"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | variables, stdout=log, stderr=log, start_new_session=True
            )

    def kill(self):
        """The engine leads a process group of its own, which has its workers."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def open(self, path, body=None):
        url, headers = f"http://{self.host}:{self.port}{path}", {"Content-Type": "application/json"}
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=300
        )

    def await_start(self):
        end = time.monotonic() + 900
        while True:
            # The process is not reaped here, so that its id stays the id of its group.
            ended = os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            assert not ended and time.monotonic() < end, self.log.read_text()[-6000:]
            with contextlib.suppress(OSError), self.open("/health"):
                break
            time.sleep(1)
        assert "is in use in place of NIXL" in self.log.read_text()

    def complete(self, prompt, max_tokens=10, **more):
        body = {"model": "model", "prompt": prompt, "max_tokens": max_tokens, "temperature": 0}
        return self.open("/v1/completions", body | more)

    def text(self, prompt, **more):
        return json.load(self.complete(prompt, **more))["choices"][0]["text"]

    def prefill(self, prompt):
        """Returns what a proxy hands to the decoder."""
        name = uuid.uuid4().hex
        asked = {"do_remote_decode": True, "do_remote_prefill": False, "transfer_id": name}
        answer = json.load(self.complete(prompt, 1, kv_transfer_params=asked))
        return answer["kv_transfer_params"], name

    def metric(self, name):
        page = self.open("/metrics").read().decode()
        values = re.findall(rf"^vllm:{name}{{.*}} (\S+)$", page, re.MULTILINE)
        assert values, f"vLLM has no metric {name}"
        return sum(map(float, values))


@pytest.fixture
def start_pair(tool, tmp_path):
    engines = []

    def start(connector, prefill_host="127.0.0.1", launcher=()):
        shared = connector, tool("model"), tmp_path
        engines.append(Engine("prefill", 8100, *shared, prefill_host, launcher))
        engines.append(Engine("decode", 8200, *shared, "127.0.0.1", ()))
        for engine in engines:
            engine.await_start()
        return engines

    yield start
    for engine in engines:
        engine.kill()


@pytest.mark.parametrize("mode", ["pull", "push"])
def test_a_pair_writes_what_one_engine_writes(start_pair, mode):
    prefill, decode = start_pair("NixlConnector" if mode == "pull" else "NixlPushConnector")

    def through_both(prompt):
        handed, name = prefill.prefill(prompt)
        if mode == "push":
            handed = {
                "do_remote_decode": False,
                "do_remote_prefill": True,
                "pp_size": 1,
                "remote_engine_id": prefill.role,
                "remote_host": prefill.host,
                "remote_port": prefill.port + 1,
                "remote_request_id": handed["remote_request_id"],
                "tp_size": 1,
                "transfer_id": name,
            }
        return decode.text(prompt, kv_transfer_params=handed)

    alone = list(map(prefill.text, PROMPTS))
    assert all(alone) and len(set(alone)) == len(PROMPTS)
    assert list(map(through_both, PROMPTS)) == alone
    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        assert list(pool.map(through_both, PROMPTS)) == alone

    prefill.text("An engine reports its transfers with its next step")
    assert (decode if mode == "pull" else prefill).metric("nixl_bytes_transferred_sum") > 10**7
    assert decode.metric("external_prefix_cache_hits_total") > 500
    assert [one.metric("nixl_num_failed_transfers_total") for one in (prefill, decode)] == [0, 0]


def test_a_killed_prefill_fails_its_requests_and_no_other(far_host, start_pair):
    prefill, decode = start_pair("NixlConnector", far_host.address, far_host.launcher)
    moved = decode.text(PROMPTS[1], kv_transfer_params=prefill.prefill(PROMPTS[1])[0])
    assert moved == decode.text(PROMPTS[1])
    orphans = [prefill.prefill(PROMPTS[0])[0] for _ in range(3)]
    arrivals, enough = [], threading.Event()

    def stream():
        while not enough.is_set():
            with decode.complete("Once", 900, stream=True, ignore_eos=True) as tokens:
                for line in tokens:
                    if line.strip():
                        arrivals.append(time.monotonic())
                    if enough.is_set():
                        break

    def await_tokens(count):
        wanted = len(arrivals) + count
        while len(arrivals) < wanted:
            assert not streaming.done(), streaming.exception()
            time.sleep(0.05)

    def fails(handed):
        with pytest.raises(urllib.error.HTTPError) as failure:
            decode.text(PROMPTS[0], kv_transfer_params=handed)
        return failure.value.code

    with ThreadPoolExecutor(1 + len(orphans)) as pool:
        streaming = pool.submit(stream)
        try:
            await_tokens(10)
            far_host.drop_packets()  # as with a deleted pod, not even a reset arrives
            prefill.kill()
            death = len(arrivals)
            await_tokens(5)
            assert list(pool.map(fails, orphans)) == [500] * len(orphans)
            await_tokens(5)
        finally:
            enough.set()
    pauses = [later - earlier for earlier, later in pairwise(arrivals)]
    before, after = max(pauses[: death - 1]), max(pauses[death - 1 :])
    print(f"the longest pause of the stream: {before:.1f} s before, {after:.1f} s after")
    # A call that waited for the dead peer would cost a whole connect timeout, which is 10 s.
    assert after < max(8, 2 * before)
    assert decode.text(PROMPTS[1]) == moved
