package cli

import (
	"os/exec"
	"strings"
	"testing"
)

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.enqueue("k", 1)
	for command, want := range map[string]string{
		"stuck --reason outcome_unkown":   "outcome_unknown",
		"stuck --provider Stripe":         "there are adyen, sandbox, stripe",
		"retry --reason provider-error":   "provider_error",
		"pause strip":                     "no provider is named",
		"stuck --older-than 5":            "such as 90s",
		"stuck --older 1h":                "payonce stuck --help",
		"show":                            "usage: payonce show ID|KEY|ORDER",
		"apikey revoke":                   "usage: payonce apikey revoke ID",
		"retry k0":                        "'payonce show' finds it",
		"list --state paid":               "--state must be one of",
		"stuck --limit 0x10":              "in digits only",
		"stuck --limit -1":                "--limit is negative",
		"retry --all --concurrency 0257":  "--concurrency must be from 1 to 256",
		"retry --provider strip":          "no provider is named",
		"resume strip":                    "no provider is named",
		"daemon --rate strip=5":           "--rate",
		"list --limit 0":                  "--limit must be from 1",
		"list --limit 1001":               "--limit must be from 1",
		"list --since yesterday":          "such as 2h",
		"resume stripe --restored-from 0": "how long ago",

		"refund ID --key k --minor 0x10":                "whole number above zero",
		"resolve ID succeeded --why x --minor 0":        "whole number above zero",
		"consumers remove webhook --why=":               "--why is empty",
		"bulk void --reason hold --merchant=":           "--merchant is empty",
		"bulk void --reason hold --provider=":           "--provider is empty",
		"bulk close --older-than 0 --reason=":           "--reason is empty",
		"retry --older-than 0 --provider=":              "--provider is empty",
		"pause stripe --merchant=":                      "--merchant is empty",
		"retry --all --who " + strings.Repeat("x", 256): "--who takes 255 bytes",
	} {
		wantText(t, s.exits(exitUnknown, strings.Fields(command)...).stderr, want)
	}
	for command, want := range map[string]int{
		"stuck --json --limit 09": 1, "list --json --limit 08": 1,
		"--json stuck": 1, "stuck --json --older-than 0": 1, "stuck --json --older-than 0s": 1, "stuck --json --older-than 2d": 0,
		"retry --json --dry-run --older-than 0": 1, "list --json --since 1h": 1, "list --json --until 1h": 0,
	} {
		if got := decode[[]struct{ ID string }](t, s.ok(strings.Fields(command)...)); len(got) != want {
			t.Errorf("%s lists %v, want %d", command, got, want)
		}
	}
}

func TestQuotedWordSurvivesTheShell(t *testing.T) {
	t.Parallel()
	for _, word := range []string{
		"plain-1", "", "two words", "it's", `"$HOME" $(echo x) ` + "`echo y`", "*", "~", "a=b", "!!", `\n`, "a;b|c&d#e", "é",
		"line\nbreak", "\x1b[31m'1", "\u202e", "\xff",
	} {
		quoted := shellQuote(word)
		out, err := exec.Command("bash", "-c", "printf '[%s]' first "+quoted).Output()
		if err != nil || string(out) != "[first]["+word+"]" || inert(quoted) != quoted {
			t.Errorf("%q is quoted as %s, and read back as %q, %v", word, quoted, out, err)
		}
	}
}
