"""Turns the file that declares a script's dependencies into plain requirements, in declared.json.

The next step has credentials and trusts this list, so nothing passes but names, versions, markers and git URLs.
"""

import codecs
import json
import re
import subprocess
import sys
import tomllib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote

MAX_DEPTH = 8
NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
EXTRAS = r"(?:\[[\w\s.,-]*\])?"
MARKER = r"""(?:\s*;[\w\s.<>=!~()'"*+-]+)?"""
FROM_INDEX = re.compile(rf"({NAME})\s*{EXTRAS}\s*(?:\(?\s*[<>=!~][\w\s.<>=!~,*+-]+\)?)?{MARKER}", re.ASCII)
FROM_GIT = re.compile(rf"(?:{NAME}\s*{EXTRAS}\s*@\s*)?git\+https://[\w.:-]+/[\w./~+@#=&-]+{MARKER}", re.ASCII)
ARCHIVE = re.compile(r"\.(whl|zip|tgz|tbz|txz|tar(\.\w+)?)$", re.IGNORECASE)
INLINE = re.compile(r"^# /// script\s*?\n((?:#(?: .*)?\n)*)# ///\s*?$", re.MULTILINE)


@dataclass
class Declared:
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)  # by name
    folders: list[str] = field(default_factory=list)  # of the project, to import from
    programs: dict[str, str] = field(default_factory=dict)  # MODULE:FUNCTION, by name
    name: str = ""
    version: str = ""
    locked: bool = False


given = json.loads(sys.argv[1])
result = Declared()
members: set[str] = set()  # of a uv workspace, by name


def fail(text: str) -> NoReturn:
    sys.exit(re.sub(r"//[^/\s]*@", "//...@", text))


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read(path: Path) -> str:
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig", errors="replace"))


def check_index(url: str, where: str) -> None:
    """A package that is meant to come from one index must not be taken from another that has the name."""
    if re.sub(r"//[^/]*@", "//", url).rstrip("/") not in [known.rstrip("/") for known in given["indexes"]]:
        fail(f"{where} names the index {url}, and a project's own indexes are not used; "
             "add it to your uv or pip settings, or to UV_INDEX")


def add_folder(folder: Path) -> None:
    for each in (folder / "src", folder):
        if each.is_dir() and str(each.resolve()) not in result.folders:
            result.folders.append(str(each.resolve()))


def add(line: str, where: str, into: list[str]) -> None:
    hashes = re.findall(r"--hash[= ]\s*(sha\d{3}:[0-9a-f]+)", line)
    line = " ".join(re.sub(r"--hash[= ]\s*\S+", "", line).split())
    named = FROM_INDEX.fullmatch(line)
    if not (named and not ARCHIVE.search(named[1]) or FROM_GIT.fullmatch(line)):
        fail(f"{where} has {line[:200]!r}, which is neither a package of an index nor git+https; "
             "name it and its version")
    if named and hashes:
        result.hashes.setdefault(normalise(named[1]), []).extend(hashes)
    if named and hashes and result.locked:  # or a later 1.0+local would be chosen for 1.0
        line = line.replace("==", "===", 1)
    into.append(line)


def add_requirements(text: str, path: Path, into: list[str], depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        fail(f"{path} is included more than {MAX_DEPTH} files deep; remove the loop")
    for line in text.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        option, value = "", line
        if found := re.fullmatch(r"(--[\w-]+|-\w)[=\s]*(.*)", line):
            option, value = found[1], found[2].strip("'\"")
        local = re.match(rf"(?:{NAME}\s*@\s*)?(?:file://)?([./][^;\[]*)", value)
        if option in ("-r", "--requirement", "-c", "--constraint"):
            included = path.parent / value
            wanted = into if option in ("-r", "--requirement") else result.constraints
            add_requirements(read(included), included, wanted, depth + 1)
        elif option in ("-i", "--index-url", "--extra-index-url", "-f", "--find-links"):
            check_index(value, path.name)
        elif option not in ("", "-e", "--editable") or not value:
            continue  # it tunes pip, and adds no package
        elif local and (folder := path.parent / unquote(local[1].strip())).is_dir():
            add_folder(folder)
            if not result.locked and (folder / "pyproject.toml").exists() and depth < MAX_DEPTH:
                add_table(tomllib.loads(read(folder / "pyproject.toml")), folder / "pyproject.toml")
        elif local:
            fail(f"{path.name} has {local[1].strip()}, which is not a folder in the script's project; "
                 "move it there, or depend on a published package")
        else:
            add(value, path.name, into)


def add_table(document: dict[str, Any], path: Path) -> None:
    """Adds the dependencies of a pyproject.toml, or of a script's inline metadata."""
    tool = document.get("tool", {})
    uv = tool.get("uv", {})
    sources = {normalise(name) for name in uv.get("sources", {})} | members
    if not result.locked:  # whose hashes say what each package is, wherever it comes from
        indexes = [index.get("url", "") for index in uv.get("index", []) if not index.get("explicit")]
        for url in [*indexes, uv.get("index-url"), *uv.get("extra-index-url", [])]:
            if url:
                check_index(url, path.name)
    if "project" not in document and set(tool.get("poetry", {}).get("dependencies", {})) - {"python"}:
        fail(f"{path.name} has its dependencies in Poetry's own table; export them to requirements.txt")
    for line in document.get("project", document).get("dependencies", []):
        name = re.match(NAME, line.strip())
        if not result.locked and name and normalise(name[0]) in sources:
            fail(f"{path.name} gives {name[0]} a source of its own; run uv lock, and keep its file in the project")
        if not (result.locked and (name and normalise(name[0]) in sources or "@" in line)):
            add(line, path.name, result.requirements)


def add_lock(lock: Path, *which: str) -> None:
    """The unlocked dependencies are added too, so that a stale lock is a conflict and not a missing package."""
    export = ["uv", "export", "--frozen", "--quiet", "--no-cache", "--no-header", "--python", sys.executable, *which]
    done = subprocess.run(export, cwd=lock.parent, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        fail(f"uv cannot read {lock.name}; run uv lock\n{done.stderr}")
    result.locked = True
    members.update(tomllib.loads(read(lock)).get("manifest", {}).get("members", []))
    add_requirements(done.stdout, lock, result.requirements)


def add_project(path: Path) -> None:
    pyproject = path.with_name("pyproject.toml")
    document = tomllib.loads(read(pyproject)) if pyproject.exists() else {}
    project = document.get("project", {})
    result.name, result.version = str(project.get("name", "")), str(project.get("version", "0"))
    result.programs = {name: str(target) for name, target in project.get("scripts", {}).items()}
    add_folder(path.parent)
    if path.name == "uv.lock":
        add_lock(path, "--no-default-groups", "--no-emit-project")
    elif given["workspace"]:
        add_lock(Path(given["workspace"], "uv.lock"), "--no-default-groups", "--no-emit-project",
                 f"--package={result.name}")
    requirements = path.with_name("requirements.txt")
    if result.locked or project.get("dependencies") or not requirements.exists():
        add_table(document, pyproject)
    else:
        add_requirements(read(requirements), requirements, result.requirements)


def add_script(path: Path) -> None:
    block = INLINE.search(read(path))
    lock = path.with_name(path.name + ".lock")
    if lock.exists():
        add_lock(lock, "--script", str(path))
    add_table(tomllib.loads(re.sub(r"(?m)^# ?", "", block[1] if block else "")), path)


def main(path: Path) -> None:
    try:
        (add_project if path.name in ("uv.lock", "pyproject.toml", "requirements.txt") else add_script)(path)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}; it must be in the script's project, and not hidden")
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        fail(f"its TOML is malformed ({error}); mend it")
    Path("/opt/pypi/declared.json").write_text(json.dumps(asdict(result)))


main(Path(given["file"]))
