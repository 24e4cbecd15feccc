"""Prints the hosts on which uv's default index keeps its files."""

import json
import re
import sys
import urllib.request

# The index itself writes the links on a page, so any package that is surely there will do.
page = json.loads(sys.argv[1]).rstrip("/") + "/pip/"
try:
    with urllib.request.urlopen(urllib.request.Request(page, headers={"Accept": "text/html"}), timeout=60) as response:
        text = response.read(16 << 20).decode(errors="replace")
except OSError as error:
    sys.exit(f"{page}: {error}")
print(json.dumps(sorted(set(re.findall(r'href="https://([a-z0-9.-]+\.[a-z]+)/', text)))[:4]))
