// Package core holds, in the packages below it, all that the boundary rests on.
// docs/architecture.md says in what order to read them.
package core
