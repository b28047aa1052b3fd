package cli

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// needsQuoting is false only for what means nothing to any shell.
func needsQuoting(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_@%+:,./-", r)
}

// shellQuote makes text one word of a command that is safe to paste.
func shellQuote(text string) string {
	switch {
	case text != "" && !strings.ContainsFunc(text, needsQuoting):
		return text
	case inert(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var out strings.Builder
	for _, b := range []byte(text) {
		if !needsQuoting(rune(b)) {
			out.WriteByte(b)
		} else {
			fmt.Fprintf(&out, `\%03o`, b)
		}
	}
	return "$'" + out.String() + "'"
}

// suggest returns a payonce command line that acts on this run's schema.
func (a *app) suggest(words ...string) string {
	return a.suggestFrom(cmp.Or(a.binary, programName), words...)
}

func (a *app) suggestFrom(binary string, words ...string) string {
	line := shellQuote(binary)
	for _, word := range words {
		line += " " + shellQuote(word)
	}
	if a.schema != a.getenv("PAYONCE_SCHEMA") {
		line += " --schema " + shellQuote(a.schema)
	}
	return line
}
