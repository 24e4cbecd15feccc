"""Fetches from the indexes that need a login, for a sandbox that builds packages and so may not have it.

That sandbox asks by making an empty file, and only the file's name is read. It can have a project's page of an
index, and a file that such a page lists: no other address is ever given the login.
"""

import hashlib
import html
import json
import os
import re
import shutil
import ssl
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from http.client import HTTPException
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urldefrag, urljoin, urlsplit

ASKS, ANSWERS = Path("/opt/asks"), Path("/opt/answers")
MAX_ASKS, MAX_PAGE = 20_000, 64 << 20
KEPT_ATTRIBUTES = ("data-requires-python", "data-yanked", "data-upload-time")

access = json.loads(sys.argv[1])
listed: dict[str, tuple[int, str]] = {}  # each file's index and URL, by key


def fetch(n: int, url: str) -> Any:
    index = urlsplit(access["indexes"][n]["url"])
    # The login goes to the index's own origin alone, also after a redirect.
    logins = urllib.request.HTTPPasswordMgrWithPriorAuth()
    logins.add_password(None, f"{index.scheme}://{index.netloc}/", os.environ[f"UV_INDEX_I{n}_USERNAME"],
                        os.environ[f"UV_INDEX_I{n}_PASSWORD"], is_authenticated=True)
    tls = ssl.create_default_context()
    if {index.hostname, index.netloc} & set(access["insecure"]):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    # It knows no other scheme, so no link or redirect leads to a local file, or from https to http.
    opener = urllib.request.OpenerDirector()
    for handler in [
        urllib.request.HTTPBasicAuthHandler(logins), urllib.request.HTTPSHandler(context=tls),
        urllib.request.HTTPRedirectHandler(), urllib.request.HTTPErrorProcessor(),
        urllib.request.HTTPDefaultErrorHandler(), urllib.request.UnknownHandler(),
        *[urllib.request.HTTPHandler()] * (index.scheme == "http"),
    ]:
        opener.add_handler(handler)
    return opener.open(urllib.request.Request(url, headers={"Accept": "text/html, */*;q=0.1"}), timeout=120)


class Page(HTMLParser):
    """Writes a page again with only its links, each leading back here. A link may hold a token."""

    def __init__(self, n: int, url: str, out: BinaryIO) -> None:
        super().__init__()
        self.n, self.url, self.out = n, url, out

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        href = dict(attrs).get("href")
        if tag == "base" and href:
            self.url = urljoin(self.url, href)
        if tag != "a" or not href:
            return
        url, fragment = urldefrag(urljoin(self.url, href))
        key = hashlib.sha256(url.encode()).hexdigest()[:32]
        listed[key] = self.n, url
        link = f"/file/{key}/{urlsplit(url).path.rpartition('/')[2]}" + (f"#{fragment}" if fragment else "")
        kept = [("href", link), *((name, value) for name, value in attrs if name in KEPT_ATTRIBUTES)]
        text = " ".join(f'{name}="{html.escape(value or "")}"' for name, value in kept)
        self.out.write(f"<a {text}></a>\n".encode())


def answer(kind: str, name: str, out: BinaryIO) -> None:
    if kind == "file":
        with fetch(*listed[name]) as response:
            shutil.copyfileobj(response, out)
        return
    index = access["indexes"][int(kind)]
    if not index["login"] or index["flat"] != (name == ""):
        raise LookupError(name)
    with fetch(int(kind), index["url"] if index["flat"] else f"{index['url'].rstrip('/')}/{name}/") as response:
        Page(int(kind), response.url, out).feed(response.read(MAX_PAGE).decode(errors="replace"))


def serve(ask: re.Match[str]) -> None:
    status = 200
    with open(ANSWERS / ask[0], "wb") as out:
        try:
            answer(ask[1], ask[2], out)
        except (LookupError, OSError, ValueError, HTTPException) as error:
            out.seek(0)
            out.truncate()
            status = 404 if isinstance(error, LookupError) else getattr(error, "code", 502)
            if isinstance(error, urllib.error.URLError) and status == 502:
                out.write(f"an index was not reached: {error.reason}\n".encode())
    (ANSWERS / (ask[0] + ".new")).write_text(str(status))
    (ANSWERS / (ask[0] + ".new")).rename(ANSWERS / (ask[0] + ".status"))


def main() -> None:
    seen: set[str] = set()
    pool = ThreadPoolExecutor(8)
    while len(seen) < MAX_ASKS:
        for name in set(os.listdir(ASKS)) - seen:
            seen.add(name)
            if ask := re.fullmatch(r"(file|[0-9]{1,3})\.([a-z0-9-]{0,200})", name):
                pool.submit(serve, ask)
        time.sleep(0.01)
    sys.exit(f"a build asked for over {MAX_ASKS} pages and files")


main()
