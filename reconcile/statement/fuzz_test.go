package statement

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/payonce/payonce/internal/unpack"
)

// What FuzzReader does with its text.
const (
	asItIs = iota
	inGzip
	inZip
	// inWorkbook, and each form after it, puts the text in place of one of workbookMembers.
	inWorkbook
)

var workbookMembers = []string{"xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels"}

var fuzzedOptions = []Options{
	{},
	{Dates: DayFirst, Decimal: Comma, Zone: time.FixedZone("", 3600)},
	{Dates: MonthFirst, Decimal: Point, From1904: true},
}

// FuzzReader wants safe errors and sound lines from any file, and a packed file's
// text to come out as it went in. A mutated archive seldom passes its checksum, so
// most forms pack the text after it is mutated.
func FuzzReader(f *testing.F) {
	for _, name := range append(slices.Sorted(maps.Keys(fixtures)), "adyen_accounting.csv", "stripe_payouts.csv") {
		f.Add(uint8(asItIs), uint8(0), fixture(f, name))
	}
	text, book := fixture(f, "plain.csv"), workbook(f)
	f.Add(uint8(inGzip), uint8(1), text)
	f.Add(uint8(inZip), uint8(2), text)
	f.Add(uint8(inZip), uint8(0), zipped(f, book))
	f.Add(uint8(asItIs), uint8(0), gzipped(f, text))
	f.Add(uint8(asItIs), uint8(0), zipped(f, map[string]string{"a.csv": text, "../b.csv": text}))
	for i, member := range workbookMembers {
		f.Add(uint8(inWorkbook+i), uint8(0), book[member])
	}
	for _, damage := range [][2]string{{"<v>0<", "<v>-1<"}, {"<v>0<", "<v>99<"}, {`r="A1"`, `r="A0"`}, {`r="2"`, `r="-2"`}, {`r="B1"`, `r="XFE1"`}} {
		f.Add(uint8(inWorkbook), uint8(0), strings.Replace(book[workbookMembers[0]], damage[0], damage[1], 1))
	}
	f.Fuzz(func(t *testing.T, form, options uint8, text string) {
		file, kind := text, int(form)%(inWorkbook+len(workbookMembers))
		switch kind {
		case asItIs:
		case inGzip:
			file = gzipped(t, text)
		case inZip:
			file = zipped(t, map[string]string{"statement": text})
		default:
			changed := maps.Clone(book)
			changed[workbookMembers[kind-inWorkbook]] = text
			file = zipped(t, changed)
		}
		parts, err := unpacked(t, file)
		holdsOnlyText := (kind == inGzip || kind == inZip) && !unpack.Packed(strings.NewReader(text))
		if holdsOnlyText && (err != nil || !slices.Equal(parts, []string{text})) {
			t.Fatalf("it came out as %q, %v", parts, err)
		}
		for _, part := range parts {
			checkReading(t, part, fuzzedOptions[int(options)%len(fuzzedOptions)])
		}
	})
}

func checkReading(t *testing.T, text string, opts Options) {
	t.Helper()
	lines, _, err := readAll(text, opts)
	if _, ok := errors.AsType[*Error](err); err != nil && (!ok || !printable(err.Error())) {
		t.Fatalf("unsafe error %q", err)
	}
	seen := map[ID]bool{}
	for _, l := range lines {
		if seen[l.ID] || l.Charged.Minor < 0 || !printable(l.RawType+l.Description+l.Ref+l.PaymentRef+l.Batch+l.Merchant) {
			t.Fatalf("unsound line %+v", l)
		}
		seen[l.ID] = true
	}
	// Reconciliation reads a file twice, and counts on the same lines.
	if again, _, _ := readAll(text, opts); !reflect.DeepEqual(lines, again) {
		t.Fatalf("first %+v\nthen %+v", lines, again)
	}
}

// unpacked returns the texts that reconciliation would read of a file.
func unpacked(t *testing.T, file string) (texts []string, _ error) {
	t.Helper()
	if !unpack.Packed(strings.NewReader(file)) {
		return []string{file}, nil
	}
	dir := t.TempDir()
	whole, err := os.CreateTemp(dir, "")
	must(t, err)
	defer whole.Close()
	_, err = whole.WriteString(file)
	must(t, err)
	parts, err := unpack.File(t.Context(), whole, dir)
	if err != nil {
		return nil, err
	}
	if len(parts) == 0 {
		t.Fatal("no part, and no error")
	}
	for _, part := range parts {
		text, err := os.ReadFile(part.Path)
		if err != nil || filepath.Dir(part.Path) != dir {
			t.Fatalf("%q is at %s: %v", part.Name, part.Path, err)
		}
		texts = append(texts, string(text))
	}
	return texts, nil
}

// workbook returns the members of an xlsx file that holds one sale.
func workbook(tb testing.TB) map[string]string {
	tb.Helper()
	book := excelize.NewFile()
	defer book.Close()
	must(tb, book.SetSheetRow("Sheet1", "A1", &[]any{"reference", "type", "amount", "currency", "date"}))
	must(tb, book.SetSheetRow("Sheet1", "A2", &[]any{"pi_1", "charge", 19.99, "EUR", 46083.5}))
	file, err := book.WriteToBuffer()
	must(tb, err)
	archive, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	must(tb, err)
	members := map[string]string{}
	for _, member := range archive.File {
		text, err := fs.ReadFile(archive, member.Name)
		must(tb, err)
		members[member.Name] = string(text)
	}
	return members
}

func zipped(tb testing.TB, members map[string]string) string {
	tb.Helper()
	var file strings.Builder
	archive := zip.NewWriter(&file)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		must(tb, err)
		_, err = io.WriteString(member, members[name])
		must(tb, err)
	}
	must(tb, archive.Close())
	return file.String()
}

func gzipped(tb testing.TB, text string) string {
	tb.Helper()
	var file strings.Builder
	packer := gzip.NewWriter(&file)
	_, err := io.WriteString(packer, text)
	must(tb, errors.Join(err, packer.Close()))
	return file.String()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
