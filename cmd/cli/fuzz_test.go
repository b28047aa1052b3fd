package cli

import (
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce/admin"
	"github.com/payonce/payonce/engine"
	"github.com/payonce/payonce/engine/enginetest"
	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/internal/schedule"
	"github.com/payonce/payonce/internal/sheet"
	"github.com/payonce/payonce/ledger"
)

// FuzzOperatorInput reads a text as one of the things that an operator gives a command.
func FuzzOperatorInput(f *testing.F) {
	eng := enginetest.New(f, nil, engine.Config{}).Engine
	id := "pay_" + strings.Repeat("a", 32)
	forms := []struct {
		check func(t *testing.T, text string)
		seeds []string
	}{
		{checkAdoptions, []string{
			"\uFEFFpi_1\r\n\npi_2,x\n",
			`{"provider_ref":"8835","order":"1","stated":{"amount":{"minor":5000,"currency":"EUR"},"refunds":[{"ref":"8836","minor":1}]}}`,
		}},
		{checkFlagValue, []string{"3d4h", "65535d999999h", "2026-03-01", "2026-03-01T14:30:00+01:00", "stripe=20, adyen=0.5", "12.50"}},
		{checkSchedule, []string{"@every 90s", "*/5 * * * *", "0 0 30 2 *", "TZ=UTC", "CRON_TZ=UTC 30 6 * * *"}},
		{checkShown, []string{"a;=1+1", "card 4242 4242 4242 4242", "4242%204242%204242%204242 sk_live_a \x1b[2J"}},
		{
			func(t *testing.T, text string) { checkCursor(t, eng, text) },
			[]string{"1772323200000000." + id, "-9000000000000000000." + id, `{"a":"a","n":7,"v":1}`, `{"a":"\u0000"}`},
		},
	}
	for i, form := range forms {
		for _, seed := range form.seeds {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, form uint8, text string) { forms[int(form)%len(forms)].check(t, text) })
}

// checkAdoptions wants no line passed over in silence, and a request to read back as it is written.
func checkAdoptions(t *testing.T, text string) {
	lines := 0
	for line := range strings.Lines(text) {
		if strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF")) != "" {
			lines++
		}
	}
	for req, err := range adoptionsIn(strings.NewReader(text)) {
		if lines--; err != nil {
			if !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("no line is named: %v", err)
			}
			return
		}
		written, err := json.Marshal(req)
		if err != nil { // JSON reads some times that it will not write.
			continue
		}
		again, err := adoptionIn(written)
		rewritten, _ := json.Marshal(again)
		if isSame := string(written) == string(rewritten); err != nil || !isSame && strings.ToValidUTF8(text, "") == text {
			t.Fatalf("%s is read back as %s, %v", written, rewritten, err)
		}
	}
	if lines != 0 {
		t.Fatalf("%d lines gave neither a request nor an error", lines)
	}
}

// checkFlagValue wants whatever is accepted to mean the same when it is shown and given again.
func checkFlagValue(t *testing.T, text string) {
	var d, dAgain durationFlag
	if d.Set(text) == nil && (d < 0 || dAgain.Set(d.String()) != nil || dAgain != d) {
		t.Fatalf("the duration %s is read back as %s", &d, &dAgain)
	}
	var rates, ratesAgain rateFlag
	if rates.Set(text) == nil && (ratesAgain.Set(rates.String()) != nil || ratesAgain.String() != rates.String()) {
		t.Fatalf("the rates %s are read back as %s", &rates, &ratesAgain)
	}
	// A zero time would mean no filter.
	var at timeFlag
	if at.Set(text) == nil && (at.time().IsZero() || d > 0 && at.time().After(time.Now())) {
		t.Fatalf("%q is the time %s", text, at.time())
	}
	if amount, err := admin.ParseAmount(text, "USD"); err == nil {
		whole, cents, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
		if want := fmt.Sprintf("%03d", max(amount.Minor, -amount.Minor)); len(cents) != 2 || whole+cents != want {
			t.Fatalf("%q is the amount %s", text, amount)
		}
	}
}

func checkSchedule(t *testing.T, text string) {
	now := time.Now().UTC()
	if s, err := schedule.Parse("--schedule", text); err == nil && !s.Next(now).After(now) {
		t.Fatalf("%q fires next at %s", text, s.Next(now))
	} else if err != nil && !strings.HasPrefix(err.Error(), "--schedule ") {
		t.Fatalf("the setting is not named: %v", err)
	}
}

// checkShown takes the text as a reason, which is stored, printed and exported.
func checkShown(t *testing.T, text string) {
	if redact.HasCardNumber(text) && redact.Text(text) == text {
		t.Fatalf("the card number in %q is not masked", text)
	}
	var file strings.Builder
	if err := sheet.New(&file, "first", text).Close(); err != nil {
		t.Fatal(err)
	}
	cells, err := csv.NewReader(strings.NewReader(file.String())).Read()
	if err != nil || len(cells) != 2 || strings.ContainsFunc(cells[1], redact.Acts) || strings.IndexAny(cells[1], "=+@") == 0 {
		t.Fatalf("%q is exported as %q, %v", text, cells, err)
	}
}

// checkCursor wants a page or a refusal, and never an error from the database.
func checkCursor(t *testing.T, eng *engine.Engine, text string) {
	if _, _, err := admin.New(eng).AuditLog(t.Context(), admin.AuditRequest{Cursor: text}); err != nil && !errors.Is(err, engine.ErrInvalid) {
		t.Fatalf("the audit log: %v", err)
	}
	for _, err := range ledger.Entries(t.Context(), eng, ledger.Filter{}, ledger.Cursor(base64.RawURLEncoding.EncodeToString([]byte(text)))) {
		if err != nil && !errors.Is(err, ledger.ErrCursor) {
			t.Fatalf("the ledger: %v", err)
		}
	}
}
