package snapshot

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const maxThreads = 8

var threads struct {
	sync.Mutex
	users, before int
}

// workers share a walk among the machine's cores. Otherwise the launcher has one thread.
type workers struct {
	busy chan struct{}
	// While gentle returns true they leave half of the cores to others, such as a sandbox that is starting. It may be nil.
	gentle func() bool
}

func hire(gentle func() bool) (w workers, dismiss func()) {
	n := min(runtime.NumCPU(), maxThreads)
	threads.Lock()
	defer threads.Unlock()
	if threads.users++; threads.users == 1 {
		threads.before = runtime.GOMAXPROCS(n)
	}
	return workers{make(chan struct{}, 2*n), gentle}, func() { // twice, since some only wait for others
		threads.Lock()
		defer threads.Unlock()
		if threads.users--; threads.users == 0 {
			runtime.GOMAXPROCS(threads.before)
		}
	}
}

// each calls f for every number below n, with the help of any worker that is free.
func (w workers) each(n int, f func(i int)) {
	var next atomic.Int64
	var helpers sync.WaitGroup
	var work func()
	work = func() {
		for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
			if i+1 < n && (len(w.busy) < cap(w.busy)/4-1 || w.gentle == nil || !w.gentle()) {
				select {
				case w.busy <- struct{}{}:
					helpers.Go(func() { work(); <-w.busy })
				default:
				}
			}
			f(i)
		}
	}
	work()
	helpers.Wait()
}
