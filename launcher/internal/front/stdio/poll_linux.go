package stdio

import "golang.org/x/sys/unix"

// pollHangup also sees a half-closed socket, which is what Node gives its children as stdin.
const pollHangup = unix.POLLRDHUP
