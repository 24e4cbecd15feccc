package main

import (
	"slices"
	"sync"
	"time"
)

const maxEntries = 256

// A cache keeps values for a time, and drops the oldest to stay within a size.
type cache[V any] struct {
	ttl     time.Duration
	maxSize int

	mu      sync.Mutex
	entries []entry[V] // oldest first
}

type entry[V any] struct {
	key     string
	value   V
	size    int
	expires time.Time
}

func newCache[V any](ttl time.Duration, maxSize int) *cache[V] {
	return &cache[V]{ttl: ttl, maxSize: maxSize}
}

func (c *cache[V]) get(key string) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.key == key && time.Now().Before(e.expires) {
			return e.value, true
		}
	}
	return value, false
}

func (c *cache[V]) put(key string, value V, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.entries = slices.DeleteFunc(c.entries, func(e entry[V]) bool { return e.key == key || now.After(e.expires) })
	c.entries = append(c.entries, entry[V]{key, value, size + len(key), now.Add(c.ttl)})
	total := 0
	for i, e := range slices.Backward(c.entries) {
		if total += e.size; total > c.maxSize || len(c.entries)-i > maxEntries {
			c.entries = slices.Delete(c.entries, 0, i+1)
			break
		}
	}
}
