//go:build linux

package guest

import (
	"runtime"
	"sync"
)

// reserveThreads starts now the threads that we may need when the command has used up the process limit.
// Go starts one whenever all that it has are in system calls, and dies if it cannot. It never ends an idle one.
func reserveThreads() {
	const least, most = 8, 16
	limit := number(cgroup("pids.max", "pids/pids.max"), 0)
	if limit < 0 {
		return
	}
	var started sync.WaitGroup
	release := make(chan struct{})
	for range min(max(limit/3, least), most) - runtimesOwnThreads {
		started.Add(1)
		go func() {
			runtime.LockOSThread() // so that the next goroutine needs another
			defer runtime.UnlockOSThread()
			started.Done()
			<-release
		}()
	}
	started.Wait()
	close(release)
}

// runtimesOwnThreads are the monitor, the one that makes threads, the one for signals' masks, and the one running.
const runtimesOwnThreads = 4
