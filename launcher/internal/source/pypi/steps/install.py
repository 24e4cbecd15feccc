"""Resolves the request to versions and hashes, in resolved.json, and installs exactly those.

Without builds this has the indexes' credentials, so nothing here may start the environment's Python once a wheel
is in it: that would run the wheel's .pth files. With builds it has none, and asks relay.py for what needs them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

TREE = Path("/opt/pypi")
ASKS, ANSWERS = Path("/opt/asks"), Path("/opt/answers")

# What uv says, and what the user can do about it. The first that matches is given.
ADVICE = [
    ("hash mismatch", "a file is not the one that its hash names; if it has rightly changed, lock it again"),
    ("401 unauthorized|403 forbidden", "the index needs a login, or refused it; check that in your uv or pip settings"),
    ("no usable wheels|wheels are required|building .*disabled",
     "a package has no wheel; build it in a sandbox with --install-scripts"),
    ("does not satisfy python|requires python|python (implementation|abi|version) tag",
     "it needs another Python; choose one with --base image:python:VERSION"),
    ("(gcc|cc|g\\+\\+|clang)'?:? (failed|not found)|no such file or directory: '[\\w-]*(gcc|cc)'",
     "it needs a compiler, such as that of --base dev"),
    ("certificate", "the index's certificate is not trusted; give its CA with SSL_CERT_FILE or --ca-file"),
    ("dns error|could not resolve host|connection refused|failed to connect",
     "a host was not reached; if it is meant and the gate refused it, grant it with --allow-host"),
    ("couldn.t parse requirement", "a dependency is malformed; mend it where it is declared"),
    ("failed to build", "its build failed"),
    ("not found in the package registry|no version of", "check its name and version, and your indexes"),
    ("no solution found", "no versions fit together; loosen them, or if there is a uv.lock, run uv lock"),
]

access = json.loads(sys.argv[1])
request = json.loads((TREE / "request.json").read_text())


class Relayed(BaseHTTPRequestHandler):
    """Serves /N/PROJECT/ and /file/KEY/NAME from the relay's answers."""

    def do_HEAD(self) -> None:
        self.send_error(405)  # so that uv takes a file whole

    def do_GET(self) -> None:
        found = re.fullmatch(r"/(\d+)/([a-z0-9-]*)/?|/(file)/([0-9a-f]+)/[^/]+", self.path)
        if not found:
            return self.send_error(404)
        name = ".".join(part for part in found.groups() if part is not None)
        (ASKS / name).touch()
        while not (ANSWERS / (name + ".status")).exists():
            time.sleep(0.01)
        status = int((ANSWERS / (name + ".status")).read_text())
        with open(ANSWERS / name, "rb") as answer:
            if status != 200:
                print(answer.read().decode(), file=sys.stderr, end="")
                return self.send_error(status)
            self.send_response(status)
            self.send_header("Content-Type", "application/octet-stream" if found[3] else "text/html")
            self.send_header("Content-Length", str(os.fstat(answer.fileno()).st_size))
            self.end_headers()
            shutil.copyfileobj(answer, self.wfile)

    def log_message(self, *_: Any) -> None:
        pass


class QuietServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_: Any) -> None:
        pass  # uv hangs up once it has a wheel's metadata


def configure() -> None:
    relay = None
    if ASKS.is_dir():
        relay = QuietServer(("127.0.0.1", 0), Relayed)
        threading.Thread(target=relay.serve_forever, daemon=True).start()
    lines = [f"allow-insecure-host = {json.dumps(access['insecure'])}"]
    for n, index in enumerate(access["indexes"]):
        url = f"http://127.0.0.1:{relay.server_port}/{n}/" if relay and index["login"] else index["url"]
        lines += ["[[index]]", f'name = "i{n}"', f"url = {json.dumps(url)}"]
        lines += ['format = "flat"'] * index["flat"] + ["default = true"] * (n == len(access["indexes"]) - 1)
    Path("uv.toml").write_text("\n".join(lines))
    os.environ.update(access["options"])
    os.environ.update(UV_CONFIG_FILE="/tmp/uv.toml", UV_CACHE_DIR=str(TREE / ".cache"), UV_PYTHON_DOWNLOADS="never",
                      UV_HTTP_RETRIES="1", UV_NO_WRAP="1", GIT_TERMINAL_PROMPT="0", NO_COLOR="1")
    if relay:
        os.environ["UV_HTTP_TIMEOUT"] = "3600"  # the relay answers only when it has the whole file


def uv(*arguments: str) -> str:
    done = subprocess.run(["uv", *arguments], capture_output=True, text=True, errors="replace", check=False)
    if unknown := re.search(r"The package .* does not have an extra named \S+", done.stderr):
        if any(unknown[0].split("`")[-2] in line for line in request["requirements"]):
            sys.exit(unknown[0] + "; check its spelling")
    if done.returncode != 0:
        advice = next((text for said, text in ADVICE if re.search(said, done.stderr, re.IGNORECASE)), "uv failed")
        said = done.stderr[max(0, done.stderr.find("error:")):].strip()
        sys.exit(advice + "\n" + (said if len(said) < 1700 else said[:500] + "\n...\n" + said[-1200:]))
    return done.stdout


def choices() -> list[str]:
    words = [] if request["builds"] else ["--only-binary", ":all:"]
    if target := request["target"]:
        words += ["--python-version", target["python"], "--python-platform", target["platform"]]
    return words


def refuse_git(lines: list[str]) -> None:
    for line in lines:
        if "git+" in line and not request["builds"]:
            sys.exit(f"{line} must be built, which runs its code; allow that, in a sandbox, with --install-scripts")


def resolve() -> dict[str, dict[str, Any]]:
    declared = json.loads((TREE / "declared.json").read_text()) if (TREE / "declared.json").exists() else {}
    wanted, constraints = request["requirements"] + declared.get("requirements", []), declared.get("constraints", [])
    refuse_git(wanted + constraints)
    Path("wanted.txt").write_text("\n".join(wanted))
    Path("constraints.txt").write_text("\n".join(constraints))
    output = uv("pip", "compile", "wanted.txt", "--constraints", "constraints.txt", "--generate-hashes", "--no-header",
                "--no-annotate", "--python", sys.executable, "--output-file", "resolved.txt", *choices())
    packages: dict[str, dict[str, Any]] = {}
    for line in (output or Path("resolved.txt").read_text()).replace("\\\n", " ").splitlines():
        if git := re.match(r"(\S+) @ (\S+)", line):
            packages[git[1]] = {"git": git[2]}
        elif pin := re.match(r"(\S+)==(\S+)", line):
            hashes = declared.get("hashes", {}).get(pin[1]) or re.findall(r"--hash=(\S+)", line)
            packages[pin[1]] = {"version": pin[2], "hashes": sorted(set(hashes))}
    return packages


def install(packages: dict[str, dict[str, Any]]) -> None:
    # With ==, a later 1.0+local would be chosen for 1.0.
    hashed = [f"{name}==={p['version']} " + " ".join(f"--hash={h}" for h in p["hashes"])
              for name, p in packages.items() if name and "git" not in p]
    from_git = [f"{name} @ {p['git']}" for name, p in packages.items() if name and "git" in p]
    refuse_git(from_git)
    uv("venv", str(TREE), "--allow-existing", "--no-project", "--python", sys.executable)
    common = ["--no-deps", "--link-mode", "copy", "--python", str(TREE / "bin/python"), *choices()]
    if hashed:
        Path("hashed.txt").write_text("\n".join(hashed))
        uv("pip", "install", "--requirements", "hashed.txt", "--require-hashes", *common)
    if from_git:  # a commit has no hash that uv could require
        uv("pip", "install", *common, "--", *from_git)


configure()
resolved = request["pinned"] or resolve()
install(resolved)
(TREE / "resolved.json").unlink(missing_ok=True)
(TREE / "resolved.json").write_text(json.dumps(resolved))
