//go:build !linux

package stdio

import "golang.org/x/sys/unix"

const pollHangup = unix.POLLHUP
