package admit

import (
	"fmt"
	"testing"
)

func BenchmarkAdmitALargeWorkspace(b *testing.B) {
	w := worldIn(b, b.TempDir())
	for i := range 50_000 {
		w.make(fmt.Sprintf("p/%d/%d/file%d.txt", i/1000, i/50%20, i))
	}
	for b.Loop() {
		w.admit("workspace=@/p")
	}
}
