# yaml-language-server: $schema=../../docs/mcp-box.schema.json
# The bundled servers, for one project. Paths are relative to this file.
version: 1
servers:
  files:
    server: filesystem
    workspace: ./src
    deny-tools: [delete_file]

  notes:
    server: sqlite
    workspace: ./data
    args: [--db, /workspace/notes.db]

  # A shell that can call one API, with a token that the model never sees.
  api:
    server: shell
    allow-hosts: [api.example.com]
    secrets:
      API_TOKEN: env:API_TOKEN
    memory: 256m

  # Only these sites, instead of the whole web.
  docs:
    server: fetch
    network: none
    allow-hosts: [example.com, "*.example.com"]
