package markdown

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/txtar"
)

var (
	pageURL = &url.URL{Scheme: "https", Host: "s.test", Path: "/docs/"}
	// prose stands for PROSE in the examples: enough text for a page to have more than its furniture.
	prose = strings.TrimSpace(strings.Repeat("The kettle is filled and left until it sings. ", 6))
)

type example struct{ name, source, want string }

// examples reads testdata/*.txt. Each section has HTML, a line "=>", and then the notes and the Markdown. A hard
// line break is shown as "⏎", since editors drop spaces at the end of a line.
func examples(t testing.TB) (found []example) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range txtar.Parse(data).Files {
			source, want, _ := strings.Cut(strings.ReplaceAll(string(f.Data), "PROSE", prose), "\n=>\n")
			found = append(found, example{f.Name, source, strings.ReplaceAll(strings.TrimSpace(want), "⏎", "  ")})
		}
	}
	return found
}

func convert(t testing.TB, source string, full bool) string {
	t.Helper()
	page, err := Convert(source, pageURL, full)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(strings.Join(append(page.Notes, page.Text), "\n"))
}

func TestExamples(t *testing.T) {
	for _, e := range examples(t) {
		t.Run(e.name, func(t *testing.T) {
			if got := convert(t, e.source, false); got != e.want {
				t.Errorf("got:\n%s\nwant:\n%s", got, e.want)
			}
			if got := convert(t, strings.ReplaceAll(e.source, "\n", "\r\n"), false); got != e.want {
				t.Errorf("with CRLF, got:\n%s", got)
			}
		})
	}
}

func TestFullPage(t *testing.T) {
	source := `<nav><a href=/>Home</a></nav><template>Later</template><pre><i class=ln>7</i>go()</pre>` + prose
	want := "[Home](https://s.test/)\n\n[hidden:]\n\nLater\n\n[end of hidden]\n\n```\n7 | go()\n```\n\n" + prose
	if got := convert(t, source, true); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestLongListingsKeepTheirNumbers(t *testing.T) {
	got := convert(t, "<pre>"+strings.Repeat("<span class=lineno>7</span>8\n", longListing), false)
	if want := "```\n" + strings.Repeat("7 | 8\n", longListing) + "```"; got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestLargeCellsAreNotRepeated(t *testing.T) {
	got := convert(t, "<table><tr><td rowspan=2 colspan=2>"+prose+"<td>a<tr><td>b", false)
	if want := prose + " | (as on the left) | a |\n| (as above) | (as above) | b |"; !strings.HasSuffix(got, want) {
		t.Errorf("got:\n%s", got)
	}
}

func TestAPageThatTheParserWouldCutIsAnError(t *testing.T) {
	const source = "<svg><foreignObject><template>a</template></foreignObject></svg><p>The rest"
	if page, err := Convert(source, pageURL, false); err == nil && !strings.Contains(page.Text, "The rest") {
		t.Errorf("got %q and no error", page.Text)
	}
}

func TestPlainText(t *testing.T) {
	const source = `<title>T</title><script>a()</script><p>10<sup>3</sup> <del>g</del> <img alt=mg>
		<noscript><b>on</b></noscript><table><tr><td>1<td>2</table><pre>a
  b</pre>`
	if got, want := PlainText(source), "T\n10^{3} [-g-] mg on\n1 2\na\n  b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// FuzzConvert checks that no markup makes the words before it disappear.
func FuzzConvert(f *testing.F) {
	for _, e := range examples(f) {
		f.Add(e.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		source = "<p>Kept</p>" + strings.ToValidUTF8(source, "")
		page, err := Convert(source, pageURL, false)
		if err != nil {
			t.Skip(err)
		}
		for _, got := range []string{page.Text, PlainText(source)} {
			if !strings.Contains(got, "Kept") || !utf8.ValidString(got) {
				t.Errorf("got %q", got)
			}
		}
	})
}

// BenchmarkConvert has each shape of page at two sizes, whose MB/s and bytes per input byte should be alike.
func BenchmarkConvert(b *testing.B) {
	for _, shape := range []struct{ name, start, unit string }{
		{"prose", "", "<h2>Tea</h2><p>" + prose + "<a href=a>10<sup>3</sup></a></p>"},
		{"table", "<table>", "<tr><td rowspan=2>a<td>1<tr><td><b>2</b>"},
		{"list", "<ol>", "<li>a<ul><li>b</ul>"},
		{"spans", "<p>", "<span class=a>word</span>"},
		{"listing", "<table><tr><td><pre>", "<span class=lineno>1</span>\n"},
		{"formulas", "", "<math><msup><mi>x</mi><mn>2</mn></msup></math>"},
		{"tabs", "", "<div><b role=tab>a</b></div><div role=tabpanel hidden>b</div>"},
		{"menus", prose, "<nav><h2>Menu</h2><a href=a>a</a></nav>"},
	} {
		for _, count := range []int{2000, 20_000} {
			source := shape.start + strings.Repeat(shape.unit, count)
			b.Run(fmt.Sprint(shape.name, "/", count), func(b *testing.B) {
				b.SetBytes(int64(len(source)))
				b.ReportAllocs()
				for b.Loop() {
					convert(b, source, false)
				}
			})
		}
	}
}
