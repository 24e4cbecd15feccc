//go:build !linux

package main

// hideStreams has nothing to do where there is no /proc/PID/fd.
func hideStreams() error { return nil }
