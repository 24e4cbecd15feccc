"""Fits the environment to the base's Python, compiles it, and prints what the main package is.

It has no credentials and no network. It runs on any base, so it keeps to what Python 3.8 has.
"""

from __future__ import annotations

import compileall
import csv
import json
import py_compile
import re
import sys
import venv
from importlib import metadata
from pathlib import Path

TREE = Path("/opt/pypi")
SITE = TREE / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"

given = json.loads(sys.argv[1])


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def adopt() -> None:
    """The wheels were chosen for this Python, but unpacked by another."""
    next(TREE.glob("lib/python*")).rename(SITE.parent)
    for link in [*TREE.glob("bin/python*"), TREE / "lib64"]:
        if link.is_symlink():
            link.unlink()
    venv.create(TREE, symlinks=True)


def link_project() -> None:
    """Makes a script's project importable, as an editable install would, without running its build."""
    declared = json.loads((TREE / "declared.json").read_text())
    (SITE / "mcp-box-project.pth").write_text("".join(
        f"import sys; sys.path.append({ascii(folder)})\n" for folder in declared["folders"]))
    for program, target in declared["programs"].items():
        found = re.fullmatch(r"([\w.]+) *: *([\w.]+)", target.strip())
        if found and re.fullmatch(r"\w[\w.+-]*", program) and not (TREE / "bin" / program).exists():
            (TREE / "bin" / program).write_text(
                f"#!{TREE}/bin/python\nimport importlib, sys\n"
                f"if __name__ == '__main__':\n    sys.exit(importlib.import_module('{found[1]}').{found[2]}())\n")
            (TREE / "bin" / program).chmod(0o755)
    name, version = normalise(declared["name"]), declared["version"]
    if re.fullmatch(r"[\w-]+", name) and re.fullmatch(r"[\w.+!]+", version):
        info = SITE / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def is_main(package: metadata.Distribution) -> bool:
    if given["main"]:
        return bool(normalise(package.metadata["Name"] or "") == given["main"])
    url = json.loads(package.read_text("direct_url.json") or "{}").get("url", "")
    return bool(url and re.sub(r"(\.git)?/*$", "", url) == re.sub(r"(\.git)?/*$", "", given["repository"]))


def describe() -> dict[str, object]:
    for package in filter(is_main, metadata.distributions(path=[str(SITE)])):
        paths = [row[0] for row in csv.reader((package.read_text("RECORD") or "").splitlines()) if row]
        programs = sorted(Path(path).name for path in paths if re.fullmatch(r"(\.\./)+bin/[^/]+", path))
        return {"name": package.metadata["Name"], "package_version": package.version, "programs": programs}
    return {"name": given["main"] or given["repository"]}


if json.loads((TREE / "request.json").read_text())["target"]:
    adopt()
if (TREE / "declared.json").exists():
    link_project()
# The tree never changes, and a shared folder may not keep its files' dates.
compileall.compile_dir(SITE, quiet=2, workers=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
print(json.dumps(describe()))
