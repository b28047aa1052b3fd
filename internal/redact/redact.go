// Package redact keeps card numbers and secrets out of what is logged or stored.
package redact

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// MaxText bounds an error or a code that is kept for operators.
const MaxText = 500

var secret = regexp.MustCompile(`\b(?:[sr]k_(?:live|test)_|whsec_|Bearer )\S+|\w+_secret_\w+|://[^/@\s]+@|(?i:password=)\S+`)

// secretMarks spare nearly all text the slow search: each form of secret has one of them.
var secretMarks = []string{"k_", "sec_", "_secret_", "Bearer ", "://", "d=", "D="}

// IsCardNumber reports whether s as a whole could be a card number of any
// network, however it is spaced or mistyped. Cards begin with 2 to 6, which
// leaves providers their numeric tokens.
func IsCardNumber(s string) bool {
	if strings.ContainsFunc(s, unicode.IsLetter) {
		return false
	}
	digits := appendDigits(nil, s)
	return len(digits) >= 12 && len(digits) <= 19 && digits[0] >= '2' && digits[0] <= '6'
}

// HasSecret reports whether s holds a credential of a known form.
func HasSecret(s string) bool {
	return slices.ContainsFunc(secretMarks, func(mark string) bool { return strings.Contains(s, mark) }) && secret.MatchString(s)
}

// Text makes another party's message fit to log and store: one bounded line of
// valid UTF-8, with nothing that looks like a card number or a credential.
func Text(s string) string {
	if s == "" {
		return s
	}
	if HasSecret(s) {
		s = secret.ReplaceAllString(s, "[secret]")
	}
	s = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
	if s = maskCards(s); len(s) > MaxText {
		s = strings.ToValidUTF8(s[:MaxText], "") + "…"
	}
	return s
}
