package statement

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/payonce/payonce/money"
)

const plainHeader = "reference;type;amount;currency;date\n"

func readAll(text string, opts Options) (lines []Line, _ Summary, _ error) {
	r, err := NewReader(strings.NewReader(text), opts)
	if err != nil {
		return nil, Summary{}, err
	}
	for {
		line, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines, r.Summary(), nil
		} else if err != nil {
			return lines, Summary{}, err
		}
		lines = append(lines, line)
	}
}

func mustRead(t *testing.T, text string) ([]Line, Summary) {
	t.Helper()
	lines, summary, err := readAll(text, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return lines, summary
}

var fixtures = map[string]string{
	"adyen.csv":           "adyen_settlement map[charge:2 chargeback:1 fee:2 payout:2 refund:1] df13c473c574ed1b2d56f6938ad0e2fd",
	"stripe_report.csv":   "stripe_report map[charge:2 chargeback:1 payout:2 refund:1] 438a555cf657a8afa2f7873fd546bf4e",
	"stripe_activity.csv": "stripe_activity map[charge:1 chargeback:1 refund:1] 438a555cf657a8afa2f7873fd546bf4e",
	"stripe_payments.csv": "stripe_payments map[charge:1 uncaptured:1] c2892d7b35ee62b8facabfd14cd87e42",
	"plain.csv":           "plain map[charge:3 refund:2] c729594ab8774bd79e649c4a698b4867",
	"camt053.xml":         "camt.053 map[bank_credit:1 bank_debit:1 bank_pending:1] b3299eecd809b44a683c25250ec0e3e8",
}

// IDs are stored, so the first of each file is pinned.
func TestFormats(t *testing.T) {
	t.Parallel()
	for name, want := range fixtures {
		lines, s := mustRead(t, fixture(t, name))
		if got := fmt.Sprint(s.Format, " ", s.Types, " ", lines[0].ID); got != want || s.ProblemCount > 0 {
			t.Errorf("%s: got %s with %v, want %s", name, got, s.Problems, want)
		}
	}
}

func TestLine(t *testing.T) {
	t.Parallel()
	// The sandbox settles each currency in itself, and writes one zone.
	header, _, _ := strings.Cut(fixture(t, "adyen.csv"), "\n")
	lines, _ := mustRead(t, header+"\n\nShop,ShopECOM,8815000000000033,pay_fedcba9876543210fedcba9876543210,mc,2026-03-03 18:00:00,PST,"+
		"Settled,8815000000000044,JPY,,5000,0.0061,EUR,,30.2,,.11,0.09,0.1,mc,<auto>,7\n")
	want := Line{
		ID: lines[0].ID, Name: lines[0].Name, Occasion: lines[0].Occasion, Number: 3, Provider: "adyen", Merchant: "ShopECOM", Batch: "7", Type: Charge, RawType: "Settled",
		PaymentRef: "8815000000000033", Ref: "8815000000000044", PaymentID: "pay_fedcba9876543210fedcba9876543210",
		Charged: money.Amount{Minor: 5000, Currency: "JPY"}, Currency: "EUR", Gross: 3050, Fee: 30, Net: 3020,
		At: time.Date(2026, 3, 4, 2, 0, 0, 0, time.UTC), ZoneKnown: true,
	}
	if lines[0] != want {
		t.Errorf("got %+v\nwant %+v", lines[0], want)
	}
	if twins, _ := mustRead(t, fixture(t, "plain.csv")); twins[1].ID == twins[2].ID {
		t.Error("identical rows share an ID")
	}
}

// Names are stored too.
func TestNames(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"adyen.csv":         "31a09352be4573b09c1d3e44e9250e0f 46402",
		"stripe_report.csv": "438a555cf657a8afa2f7873fd546bf4e 0",
		"plain.csv":         "13d09c0d6307f4db7950d7408c2c1614 555",
	} {
		if lines, _ := mustRead(t, fixture(t, name)); fmt.Sprint(lines[0].Name, " ", lines[0].Occasion) != want {
			t.Errorf("%s: got %s %d, want %s", name, lines[0].Name, lines[0].Occasion, want)
		}
	}
}

func TestOrdinaryExports(t *testing.T) {
	t.Parallel()
	wide, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(fixture(t, "camt053.xml"), "UTF-8", "UTF-16", 1))
	for text, want := range map[string]string{
		"balance_transaction_id,created,available_on,currency,gross,fee,net,reporting_category,description\n" +
			"txn_1,2026-03-02 10:00:00,2026-03-04 00:00:00,usd,12.00,0.65,11.35,charge,\n": "stripe_report charge 1135",
		fixture(t, "stripe_payments.csv") + ",2026-03-13 10:00:00,9.00,,usd,,,requires_payment_method,\n": "stripe_payments charge 0 uncaptured 0 uncaptured 0",
		fixture(t, "stripe_payouts.csv"):   "stripe_payouts payout -9622 payout -500 unpaid_payout 0",
		fixture(t, "adyen_accounting.csv"): "adyen_accounting uncaptured 0 uncaptured 0 charge 0 charge 122216 refund 0 refund -2000 chargeback -1200 uncaptured 0",
		wide:                               "camt.053 bank_credit 124000 bank_debit -500 bank_pending 700",
	} {
		lines, s := mustRead(t, text)
		got := string(s.Format)
		for _, line := range lines {
			got += fmt.Sprint(" ", line.Type, " ", line.Net)
		}
		if got != want || s.ProblemCount > 0 {
			t.Errorf("got %s with %v, want %s", got, s.Problems, want)
		}
	}
	settlement, _ := mustRead(t, fixture(t, "adyen.csv"))
	accounting, _ := mustRead(t, fixture(t, "adyen_accounting.csv"))
	if accounting[2].Name != settlement[0].Name || accounting[3].Name != settlement[0].Name || accounting[2].Charged != settlement[0].Charged {
		t.Errorf("Adyen's reports differ on one sale: %+v and %+v", accounting[2:4], settlement[0])
	}
}

func TestProviderOptionLeavesIDsAlone(t *testing.T) {
	t.Parallel()
	bare, _ := mustRead(t, fixture(t, "plain.csv"))
	named, _, err := readAll(fixture(t, "plain.csv"), Options{Provider: "Square"})
	if err != nil || named[0].Provider != "square" || named[0].ID != bare[0].ID {
		t.Errorf("got %+v, %v", named, err)
	}
}

func TestOnlyCardNumbersAreMasked(t *testing.T) {
	t.Parallel()
	lines, _ := mustRead(t, "reference,type,amount,currency,date,description\n,payout,1,EUR,2026-03-02,20260302000017 for 4242 4242 4242 4242\n")
	if got := lines[0].Description; got != "20260302000017 for [card number]" {
		t.Errorf("got %q", got)
	}
}

func TestSavedAgain(t *testing.T) {
	t.Parallel()
	original := fixture(t, "stripe_report.csv")
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(original) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(swap(",", "\t"))
	want, _ := mustRead(t, original)
	for name, text := range map[string]string{
		"mark and CRLF":  "\ufeff" + swap("\n", "\r\n"),
		"CR":             swap("\n", "\r"),
		"UTF-16":         utf16,
		"decimal commas": "sep=;\n" + swap("1234.50", "1.234,50", ",", ";", ".", ","),
		"padded":         swap(",", " , "),
		"title, blanks":  "March\n\n" + swap("\n", "\n,,,\n") + "Total,,,,0\n",
		"fullwidth":      swap(",charge,", ",ｃｈａｒｇｅ,"),
		"case":           swap("gross", "GROSS", "eur", "EUR"),
		"extra column":   "x," + swap("\ntxn", "\ny,txn"),
		"month first":    swap("2026-03-02", "3/2/26", "2026-03-03", "3/3/26", "2026-03-13", "3/13/26"),
		"day first":      swap("2026-03-02", "02/03/2026", "2026-03-14", "14/03/2026"),
		"names, serials": swap("2026-03-02 09:15:00", "2-Mar-26 9:15 AM", "2026-03-14 00:00:00", "46095"),
		"long dates":     swap("2026-03-02 09:15:00", `"Monday, March 2, 2026 9:15"`),
		"accounting":     swap("-20.00", "(€20.00)", "1234.50", "1.23450E+03", "1209.81", `"1,209.81"`),
	} {
		got, _, err := readAll(text, Options{})
		for i := range min(len(got), len(want)) {
			got[i].Number, got[i].RawType = want[i].Number, want[i].RawType
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAmbiguitySettled(t *testing.T) {
	t.Parallel()
	for rows, want := range map[string]int64{
		"a;charge;9.69E+01;EUR;2026-03-02\nb;charge;3.145E+01;EUR;2026-03-02\n": 9690,
		"a;charge;1.234;JPY;2026-03-02\n":                                       1234,
		"a;charge;1.234;EUR;2026-03-02\n":                                       123400,
		"a;charge;1.234;KWD;2026-03-02\nb;charge;0,5;KWD;2026-03-02\n":          1234000,
		"a;charge;1.234;KWD;2026-03-02\nb;charge;0.5;KWD;2026-03-02\n":          1234,
	} {
		if lines, _ := mustRead(t, plainHeader+rows); lines[0].Gross != want {
			t.Errorf("%q: got %d, want %d", rows, lines[0].Gross, want)
		}
	}
	opts := Options{Dates: MonthFirst, Decimal: Point, Zone: time.FixedZone("", 3600)}
	lines, _, err := readAll(plainHeader+"a;charge;1.234;KWD;01/02/2026 10:00\n", opts)
	if err != nil || lines[0].Gross != 1234 || !lines[0].At.Equal(time.Date(2026, 1, 2, 9, 0, 0, 0, time.UTC)) {
		t.Errorf("with options: got %v, %v", lines, err)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	adyen, rounded := fixture(t, "adyen.csv"), plainHeader
	for i := range enoughSuspects {
		rounded += fmt.Sprintf("88150000000001%d0;charge;1;EUR;2026-03-02\n", i)
	}
	for want, text := range map[string]string{
		"the day or the month":                plainHeader + "a;charge;1;EUR;01/02/2026\n",
		"decimals or thousands":               plainHeader + "a;charge;1.234;KWD;2026-03-02\n",
		"than the 2 of EUR":                   plainHeader + "a;charge;10.005;EUR;2026-03-02\nb;charge;1.50;EUR;2026-03-02\n",
		"hidden some":                         plainHeader + "a;charge;1.23E+03;EUR;2026-03-02\n",
		"not a date":                          plainHeader + "a;charge;1;EUR;2026-02-30\n",
		`holds " [card number]"`:              plainHeader + "a;charge;\x1b4242 4242 4242 4242;EUR;2026-03-02\n",
		"has 6 cells":                         plainHeader + "a;charge;1;50;EUR;2026-03-02\n",
		"cell 1 is longer":                    plainHeader + strings.Repeat("a", maxCellBytes+1) + ";charge;1;EUR;2026-03-02\n",
		"a row from here on":                  plainHeader + `"` + strings.Repeat("a\n", maxRowBytes),
		"rounded them":                        rounded,
		"and lost digits":                     strings.Replace(adyen, "8815000000000033", "8\u00a0815\u00a0000\u00a0000\u00a0000\u00a0033", 1),
		"into a number":                       strings.Replace(adyen, "8815000000000033", "8.815E+15", 1),
		"line 9: the row is cut":              adyen[:len(adyen)-12],
		"seems cut short":                     "reference,type,currency,date,amount\na,charge,EUR,2026-03-02,1.50\nb,charge,EUR,2026-03-02,12",
		"no column currency":                  "balance_transaction_id,created_utc,gross,fee,net,reporting_category\n",
		"fee on line 2 has the other sign":    plainHeader + "a;fee;-10.00;EUR;2026-03-02\nb;fee;4.00;EUR;2026-03-02\n",
		"payout on line 2 has the other sign": plainHeader + "a;payout;10.00;EUR;2026-03-02\nb;payout;-4.00;EUR;2026-03-02\n",
		"refund on line 2 has the other sign": plainHeader + "a;refund;(10.00);EUR;2026-03-02\nb;refund;4.00;EUR;2026-03-02\n",
		"negative fee on a charge":            "fee;" + plainHeader + "-0.30;a;charge;10.00;EUR;2026-03-02\n",
		"the ledger can count":                plainHeader + strings.Repeat("a;fee;9000000000000.00;EUR;2026-03-02\n", 100),
		"workbook":                            "PK\x03\x04",
		"no known header":                     "a,b\n1,2\n",
		"or 32 levels":                        "<Document><BkToCstmrStmt><Stmt><Ntry>" + strings.Repeat("<a>", maxDepth),
		"for a tag or text":                   "<Document><BkToCstmrStmt><a" + strings.Repeat(` b=""`, maxTokenBytes/4),
		"damaged or cut short":                fixture(t, "camt053.xml")[:700],
	} {
		_, _, err := readAll(text, Options{})
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestProblems(t *testing.T) {
	t.Parallel()
	for _, c := range [][4]string{
		{"stripe_report.csv", "24.69", "24.70", "line 2: the net is 1209.81 EUR, but gross less fee is 1209.80 EUR"},
		{"adyen.csv", "EUR,1201.96", "EUR,1202", `line 7: batch "7" pays out 1202.00 EUR, but its lines come to 1201.96 EUR`},
		{"adyen.csv", "EUR,1201.96", "EUR,0", `line 7: batch "7" has no payout, but its lines come to 1201.96 EUR`},
		{"camt053.xml", "1225.00", "1226", `line 9: statement "S1" closes at 1226.00 EUR, but its opening balance and entries come to 1225.00 EUR`},
	} {
		_, s := mustRead(t, strings.Replace(fixture(t, c[0]), c[1], c[2], 1))
		if len(s.Problems) != 1 || fmt.Sprintf("line %d: %s", s.Problems[0].Number, s.Problems[0]) != c[3] {
			t.Errorf("got %v, want %s", s.Problems, c[3])
		}
	}
}

func BenchmarkMillionLines(b *testing.B) {
	for _, name := range []string{"adyen.csv", "stripe_report.csv"} {
		b.Run(name, func(b *testing.B) {
			rows := strings.SplitAfter(fixture(b, name), "\n")
			file := []byte(rows[0])
			row := strings.NewReplacer("8815000000000022", "8815%012d").Replace(rows[1])
			for i := range 1_000_000 {
				file = fmt.Appendf(file, row, i)
			}
			text := strings.NewReader(string(file))
			b.ReportAllocs()
			b.SetBytes(text.Size())
			for b.Loop() {
				r, err := NewReader(text, Options{})
				for err == nil {
					_, err = r.Next()
				}
				if !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
			}
		})
	}
}
