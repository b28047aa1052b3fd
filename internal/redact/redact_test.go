package redact_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/payonce/payonce/internal/redact"
)

func TestHasCardNumber(t *testing.T) {
	for text, want := range map[string]bool{
		"4242424242424242":                     true,
		"paid by 5555-5555-5555-4444, thanks":  true,
		"amex 3782 822463 10005":               true,
		"pan_4242424242424242":                 true,
		"order 8841 4242 4242 4242 4242":       true,
		"order 8841 42 42 42 42 42 42 42 42":   true,
		"8841 424242-424242-4242":              true,
		"Visa4242 4242 4242 4242exp":           true,
		"?q=card+4242+4242+4242+4242":          true,
		"4242424242424241":                     false, // fails Luhn's check
		"1767349200000000":                     false, // a time in microseconds
		"42424242-4242-4242-4242-424242424242": false, // a UUID
		"a4242424242424242f":                   false, // part of a hash
		"+44 20 7946 0958":                     false,
	} {
		if got := redact.HasCardNumber(text); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestTextKeepsOnlyWhatIsSafe(t *testing.T) {
	got := redact.Text("key sk_live_abc, pi_1_secret_xyz\x1b[2J at postgres://u:pw@db, card 4242 4242 4242 4242\x00\xff")
	if want := "key [secret] [secret] [2J at postgres[secret]db, card [card number] \uFFFD"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if long := redact.Text("x" + strings.Repeat("é", 1000)); len(long) > redact.MaxText+len("…") || !utf8.ValidString(long) {
		t.Errorf("a long text became %q", long)
	}
}

func TestEachFormOfSecretIsBothFoundAndMasked(t *testing.T) {
	for text, want := range map[string]bool{
		"sk_live_a": true, "rk_test_a": true, "whsec_a": true, "pi_1_secret_a": true,
		"Bearer a": true, "https://u:pw@host": true, "password=a": true, "PASSWORD=a": true,
		"pm_card_visa": false, "task_live_a": false, "https://host/?to=a@b": false, "id=1": false,
	} {
		if found, masked := redact.HasSecret(text), redact.Text(text); found != want || (masked != text) != want {
			t.Errorf("%q: HasSecret is %v, and Text is %q", text, found, masked)
		}
	}
}
