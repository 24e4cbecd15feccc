# yaml-language-server: $schema=../../docs/mcp-box.schema.json
# A server from npm, with no network and a home folder that lasts.
version: 1
servers:
  memory:
    server: npm:@modelcontextprotocol/server-memory@2026.8.31
    state: true
    env:
      MEMORY_FILE_PATH: /home/sandbox/memory.jsonl
