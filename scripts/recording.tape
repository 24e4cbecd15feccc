# For vhs. recording.sh fills in the port of its listener. Each Wait fails the recording if the text does not come.
Set Shell bash
Set FontFamily "DejaVu Sans Mono"
Set FontSize 15
Set Width 1040
Set Height 560
Set Padding 16
Set Framerate 10
Set TypingSpeed 35ms
Set CursorBlink false
Set WaitTimeout 60s

Type "mcp-box add fetch --client cursor"
Enter
Wait /\[y.N\]/
Sleep 1.5s
Type "y"
Enter
Wait+Screen /added fetch/
Sleep 1.5s

Enter
Type `mcp-box call fetch fetch '{"url": "http://localhost:PORT"}'`
Enter
Wait+Screen /try\s*again/
Sleep 4s

Enter
Type "mcp-box grant fetch --allow-host localhost:PORT"
Enter
Wait /\[y.N\]/
Sleep 1s
Type "y"
Enter
Wait+Screen /changed fetch/
Sleep 1.5s

Enter
Type `mcp-box call fetch fetch '{"url": "http://localhost:PORT"}'`
Enter
Wait+Screen /Hello from my app/
Sleep 5s
