import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from data_files import TEXT, TOKENS, assert_refused, shard, show, write

CONTENT = TEXT.encode()
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Serves `files`. Each request takes the next of `faults`: a status, "cut" or "no ranges"."""

    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        server.requests.append((self.path, start))
        fault = server.faults.pop(0) if server.faults else None
        content = server.files.get(self.path)
        if content is None or isinstance(fault, int) or start >= len(content):
            self.send_response(fault or (404 if content is None else 416))
            self.send_header("Location", "/moved")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        start = 0 if fault == "no ranges" else start
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : start + 500] if fault == "cut" else content[start:])

    def do_HEAD(self):
        """As the hub answers."""
        content = self.server.files.get(self.path)
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Length", str(len(content or b"")))
        self.send_header("ETag", hashlib.sha1(content or b"").hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(gym, offline):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests = {"/book.txt": CONTENT}, [], []
        address = gym.environment["LOCOGYM_MIRROR"] = f"http://127.0.0.1:{server.server_port}"
        server.book = f"url:address={address}/book.txt,sha256={SHA256}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def starts(server):
    return [start for _, start in server.requests]


def test_a_download_is_checked_and_kept(gym, server):
    first = gym("data", "show", server.book, "--json")
    assert json.loads(first.stdout)["data_hash"] == SHA256
    assert "downloading" in first.stderr and " MB" in first.stderr
    assert gym.run(data=server.book)["data_hash"] == SHA256
    assert len(server.requests) == 1

    [cached] = (gym.folder / "cache/locogym/url").iterdir()
    cached.write_text("damaged")
    assert_refused(gym, ["data", "show", server.book], cached, SHA256, "Delete it")


@pytest.mark.parametrize(
    ("faults", "expected_starts"),
    [
        ([503, 429], [0, 0, 0]),
        (["cut"] * 6, [0, 500, 1000, 1500, 2000, 2500, 3000]),
        (["cut", "no ranges"], [0, 500, 0]),
        (["cut", 302], [0, 500, 500]),
    ],
)
def test_a_download_is_retried_and_resumed(gym, server, faults, expected_starts):
    server.faults = faults
    server.files["/moved"] = CONTENT
    assert show(gym, server.book)["data_hash"] == SHA256
    assert starts(server) == expected_starts


def test_the_next_run_resumes_what_one_gave_up(gym, server):
    server.faults = ["cut", 500, 500, 500, 500]
    assert_refused(gym, ["data", "show", server.book], "cannot download", 500)
    assert show(gym, server.book)["data_hash"] == SHA256
    assert starts(server) == [0, 500, 500, 500, 500, 500]


@pytest.mark.parametrize("leftover", [b"wrong", CONTENT + b"too long"])
def test_a_bad_partial_file_is_downloaded_afresh(gym, server, leftover):
    write(gym.folder, {f"cache/locogym/url/{SHA256[:16]}-book.txt.partial": leftover})
    assert show(gym, server.book)["data_hash"] == SHA256
    assert starts(server) == [len(leftover), 0]


def test_two_processes_share_one_download(gym, server):
    server.faults = ["cut"] * 5
    with gym.start("data", "show", server.book) as one, gym.start("data", "show", server.book) as other:
        assert SHA256 in one.communicate()[0] and SHA256 in other.communicate()[0]
    assert starts(server) == [0, 500, 1000, 1500, 2000, 2500]


def test_a_wrong_file_never_enters_the_cache(gym, server):
    server.files["/shakespeare/input.txt"] = CONTENT
    assert_refused(gym, ["data", "show", "shakespeare"], SHA256, "should have 86c4e6aa9db7")
    assert not (gym.folder / "cache/locogym/shakespeare/input.txt").exists()
    assert_refused(gym, ["data", "show", "cifar10"], 404)
    assert [path for path, _ in server.requests] == [
        "/shakespeare/input.txt",
        "/cifar10/cifar-10-binary.tar.gz",
    ]


def test_fineweb_takes_as_many_shards_as_asked_and_checks_their_headers(gym, server):
    server.files = {
        "/fineweb/fineweb_val_000000.bin": shard(TOKENS[:100]),
        "/fineweb/fineweb_train_000001.bin": shard(TOKENS),
        "/fineweb/fineweb_train_000002.bin": shard(TOKENS[:7]),
        "/fineweb/fineweb_train_000003.bin": shard(TOKENS)[:-2],
    }
    found = show(gym, "fineweb:shards=2")
    assert [found[key] for key in ["vocabulary", "training_tokens", "validation_tokens"]] == [
        50257,
        3007,
        100,
    ]
    assert show(gym, "fineweb")["training_tokens"] == 3000
    assert_refused(gym, ["data", "show", "fineweb:shards=3"], "000003.bin", "truncated")


def test_without_a_mirror_fineweb_comes_by_the_hubs_client(gym, server):
    gym.environment["HF_ENDPOINT"] = gym.environment.pop("LOCOGYM_MIRROR")
    folder = "/datasets/kjj0/fineweb10B-gpt2/resolve/main/fineweb"
    shards = {
        "val_000000": shard(TOKENS[:100]),
        "train_000001": shard(TOKENS),
        "train_000002": shard(TOKENS)[:-2],
    }
    server.files = {f"{folder}_{name}.bin": content for name, content in shards.items()}
    assert show(gym, "fineweb")["training_tokens"] == 3000
    assert_refused(gym, ["data", "show", "fineweb:shards=2"], "truncated", "offline")
    assert len(list(gym.folder.glob("cache/locogym/fineweb/*.bin"))) == 2


def test_listing_or_misspelling_downloads_nothing(gym, server):
    names = {entry["name"] for entry in gym.json("list", "data")}
    assert names >= {"shakespeare", "mnist", "fashion-mnist", "cifar10", "fineweb"}
    assert_refused(gym, ["run", "--data", "fineweb:shard=2"], "Did you mean 'shards'")
    assert server.requests == []


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_offline_it_says_which_file_to_put_where(gym, name):
    del gym.environment["XDG_CACHE_HOME"]
    gym.environment["HOME"] = str(gym.folder)
    files = ["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"]
    places = [f"{gym.folder}/.cache/locogym/{name}/{file}-ubyte.gz" for file in files]
    assert_refused(gym, ["run", "--model", "cnn", "--data", name], "offline", *places)


def test_the_tokenizer_comes_from_the_mirror_and_is_checked(gym, server):
    write(gym.folder, {"in": "text"})
    server.files["/gpt2/vocab.json"] = b"{}"
    assert_refused(gym, ["data", "prepare", "in", "--out", "out"], "should have 196139668be6", "--tokenizer")
    assert server.requests == [("/gpt2/vocab.json", 0)]
