"""Prints what Python this image has, and uv's default index if it has uv."""

import json
import os
import platform
import shutil
import subprocess
import sys

# The versions of glibc that uv has a name for, on both architectures.
GLIBC_MINORS = [17, 28, *range(31, 41)]


def target_platform() -> str:
    try:
        minor = int((os.confstr("CS_GNU_LIBC_VERSION") or "").split(".")[1])
    except (OSError, ValueError, IndexError):
        return f"{platform.machine()}-unknown-linux-musl"
    return f"{platform.machine()}-manylinux_2_{max(m for m in GLIBC_MINORS if m <= minor)}"


def default_index() -> str:
    if not shutil.which("uv"):
        return ""
    command = ["uv", "pip", "compile", "-", "--quiet", "--no-config", "--no-cache", "--no-header", "--emit-index-url"]
    output = subprocess.check_output([*command, "--python", sys.executable], input="", text=True)
    return output.split()[1]


python = ".".join(map(str, sys.version_info[:3]))
print(json.dumps({"python": python, "platform": target_platform(), "default_index": default_index()}))
