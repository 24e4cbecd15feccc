package markdown

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/text/unicode/norm"
)

// layouts gives the TeX for each MathML element with a fixed number of parts. A digit stands for that part.
var layouts = map[string]string{
	"mfrac": `\frac{0}{1}`, "mroot": `\sqrt[1]{0}`,
	"msup": `0^{1}`, "msub": `0_{1}`, "msubsup": `0_{1}^{2}`,
	"mover": `\overset{1}{0}`, "munder": `\underset{1}{0}`, "munderover": `0_{1}^{2}`,
}

// texSigns escapes what TeX would take for grouping, and drops the invisible operators of MathML.
var texSigns = strings.NewReplacer("{", `\{`, "}", `\}`, "%", `\%`, "$", `\$`, "&", `\&`,
	"\u2061", " ", "\u2062", "", "\u2063", ",", "\u2064", "+")

// mathName returns the MathML element that n is, or that MathJax drew it for.
func mathName(n *html.Node) string {
	name := cmp.Or(attr(n, "data-mml-node"), tag(n))
	return name[strings.IndexByte(name, ':')+1:] // XHTML may have a prefix, as in <m:math>
}

// mathToTeX writes MathML as TeX. Signs stay the Unicode characters that they are.
func mathToTeX(n *html.Node) string {
	name := mathName(n)
	switch {
	case n.Type == html.TextNode:
		return texSigns.Replace(oneLine(n.Data))
	case hasAttr(n, "data-c"):
		return texSigns.Replace(character(attr(n, "data-c")))
	case name == "" || name == "annotation" || name == "annotation-xml" || name == "mphantom":
		return ""
	}
	parts := mathParts(n)
	whole := joinMath(parts)
	switch name {
	case "mi":
		if utf8.RuneCountInString(whole) > 1 {
			return `\mathrm{` + whole + "}"
		}
	case "mn":
		return strings.Join(parts, "")
	case "mtext", "ms":
		return `\text{` + cmp.Or(codeText(n), whole) + "}"
	case "mspace":
		return " "
	case "msqrt":
		return `\sqrt{` + whole + "}"
	case "menclose":
		return `\enclose{` + attr(n, "notation") + "}{" + whole + "}"
	case "mfenced":
		return fenced(n, parts)
	case "mtable":
		return `\begin{matrix}` + strings.Join(parts, ` \\ `) + `\end{matrix}`
	case "mtr", "mlabeledtr":
		return strings.Join(parts, " & ")
	case "mmultiscripts":
		return multiscripts(n, parts)
	case "apply": // content MathML, whose first part is the operator
		if len(parts) > 0 {
			operator := cmp.Or(parts[0], mathName(cmp.Or(first(n, anyElement), n)))
			return operator + "(" + strings.Join(parts[1:], ", ") + ")"
		}
	}
	if layouts[name] != "" {
		return layOut(n, parts)
	}
	return whole
}

func mathParts(n *html.Node) (parts []string) {
	for c := range n.ChildNodes() {
		if !isBlank(c) {
			parts = append(parts, mathToTeX(c))
		}
	}
	return parts
}

// joinMath keeps two numbers from becoming one.
func joinMath(parts []string) string {
	var b strings.Builder
	afterDigit := false
	for _, part := range parts {
		if part == "" {
			continue
		}
		if afterDigit && isDigit(part[0]) {
			b.WriteString(`\,`)
		}
		b.WriteString(part)
		afterDigit = isDigit(part[len(part)-1])
	}
	return b.String()
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func layOut(n *html.Node, parts []string) string {
	name := mathName(n)
	layout := layouts[name]
	switch {
	case name == "mfrac" && hasAttr(n, "linethickness") && strings.Trim(attr(n, "linethickness"), "0.ptxem") == "":
		layout = `{0 \atop 1}`
	case name == "msubsup" && hasAttr(n, "data-mml-node"): // MathJax draws the upper script first
		layout = `0_{2}^{1}`
	case name == "mroot" && hasAttr(n, "data-mml-node"):
		return `\sqrt{` + strings.Join(parts, "; ") + "}"
	}
	if layout[0] == '0' && len(parts) > 0 && needsBraces(parts[0]) {
		layout = "{0}" + layout[1:]
	}
	var b strings.Builder
	used := 0
	for _, c := range []byte(layout) {
		if !isDigit(c) {
			b.WriteByte(c)
		} else if i := int(c - '0'); i < len(parts) {
			b.WriteString(parts[i])
			used++
		}
	}
	return b.String() + joinMath(parts[used:])
}

// needsBraces reports whether a script after base would seem to belong to its last sign alone.
func needsBraces(base string) bool {
	return utf8.RuneCountInString(base) > 1 && strings.Trim(base, "0123456789.") != ""
}

func fenced(n *html.Node, parts []string) string {
	sign := func(key, fallback string) string {
		if hasAttr(n, key) {
			return texSigns.Replace(attr(n, key))
		}
		return fallback
	}
	separator, _ := utf8.DecodeRuneInString(sign("separators", ",") + " ")
	return sign("open", "(") + strings.Join(parts, string(separator)) + sign("close", ")")
}

// multiscripts writes a base with pairs of lower and upper scripts, of which those after <mprescripts> go before it.
func multiscripts(n *html.Node, parts []string) string {
	elements := children(n)
	if len(parts) == 0 || len(parts) != len(elements) {
		return joinMath(parts)
	}
	var left, right strings.Builder
	side, count := &right, 0
	for i := 1; i < len(parts); i++ {
		if mathName(elements[i]) == "mprescripts" {
			side, count = &left, 0
			left.WriteString("{}")
			continue
		}
		if parts[i] != "" {
			side.WriteString([]string{"_{", "^{"}[count%2] + parts[i] + "}")
		}
		count++
	}
	return left.String() + parts[0] + right.String()
}

// character returns the character with a hexadecimal code, and a plain letter for a mathematical italic one.
func character(code string) string {
	n, err := strconv.ParseInt(code, 16, 32)
	if err != nil {
		return ""
	}
	if n >= 0x1D434 && n <= 0x1D467 {
		return norm.NFKC.String(string(rune(n)))
	}
	return string(rune(n))
}
