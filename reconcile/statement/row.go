package statement

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/payonce/payonce/money"
)

// row reads typed values from the current record. It keeps the first error, so
// that a format's code can read straight through.
type row struct {
	*header
	opts   Options
	file   io.ReaderAt
	record []string
	number int
	err    error

	surveyed *habits
	rounding rounding
	// codes holds the currency of each spelling met so far.
	codes map[string]string
}

func (r *row) raw(c column) string { return r.cell(r.record, c) }

func (r *row) fail(c column, fault, cure string, kind error) {
	if r.err != nil {
		return
	}
	name := r.layout.names[c][0]
	if r.has(c) {
		name = trim(r.cells[r.index[c]])
	}
	cause := fmt.Sprintf("column %s holds %s: %s", quote(name), quote(r.raw(c)), fault)
	r.err = &Error{Line: r.number, Cause: cause, Cure: cure, kind: kind}
}

const cureCell = "correct it, or " + cureOriginal

func (r *row) habits() habits {
	if r.surveyed == nil {
		var err error
		r.surveyed, err = survey(r.file, r.header)
		r.err = cmp.Or(r.err, err)
	}
	return *r.surveyed
}

// ref reads a reference, which must be exact to be of any use.
func (r *row) ref(c column) string {
	ref := r.raw(c)
	switch {
	case len(ref) > maxRefBytes:
		r.fail(c, fmt.Sprintf("it is longer than the limit of %d bytes", maxRefBytes), cureCell, nil)
	case !printable(ref):
		r.fail(c, "it has a control character, or is not UTF-8", "save the file as CSV UTF-8, or "+cureOriginal, nil)
	case turnedIntoNumber(ref):
		r.fail(c, "a spreadsheet has turned the reference into a number, and lost digits", cureOriginal, nil)
	}
	r.rounding.see(ref, r.number)
	return ref
}

// describe reads what every format gives in the same way.
func (r *row) describe(line *Line) {
	line.RawType = clean(r.raw(colType))
	line.Type = typeOf(line.RawType)
	line.Merchant, line.Batch = r.ref(colMerchant), r.ref(colBatch)
	line.PaymentID = asPaymentID(r.raw(colPaymentID))
	line.Description = clean(r.raw(colDescription))
	line.Currency = r.currency(colCurrency)
}

func (r *row) currency(c column) string {
	cell := r.raw(c)
	code, met := r.codes[cell]
	if met {
		return code
	}
	code = money.Amount{Currency: cell}.Normalised().Currency
	if _, known := money.Digits(code); !known {
		r.fail(c, "it is not the ISO 4217 code of a currency in use, such as EUR", cureCell, nil)
		return ""
	}
	if r.codes == nil {
		r.codes = map[string]string{}
	}
	code = strings.Clone(code)
	r.codes[strings.Clone(cell)] = code
	return code
}

// amount reads major units as minor ones. An empty cell is zero, as is the dash
// of an accounting format.
func (r *row) amount(c column, currency string) int64 {
	cell := r.raw(c)
	if cell == "" || cell == "-" {
		return 0
	}
	f, ok := readFigure(cell, currency)
	if !ok && scientific.MatchString(cell) {
		digits, _ := money.Digits(currency)
		if f, ok = expand(cell, digits); !ok {
			r.fail(c, "a spreadsheet's scientific notation has hidden some of its digits", cureOriginal, nil)
		}
	}
	mark, ambiguous := f.mark()
	if ok && ambiguous {
		if mark = r.settle(f, currency); mark == "" || mark == mixed {
			r.fail(c, ErrDecimalMark.Error(), "state the decimal mark, or "+cureOriginal, ErrDecimalMark)
		}
	}
	decimal, grouped := f.decimal(mark)
	amount, err := money.Parse(decimal, currency)
	if !ok || !grouped {
		r.fail(c, "it is not an amount such as 1234.50", cureCell, nil)
	} else if err != nil {
		r.fail(c, err.Error(), cureCell, nil)
	}
	if f.negative {
		return -amount.Minor
	}
	return amount.Minor
}

func (r *row) settle(f figure, currency string) DecimalMark {
	if r.opts.Decimal != "" {
		return r.opts.Decimal
	}
	digits, _ := money.Digits(currency)
	return cmp.Or(r.habits().mark, f.markByCurrency(digits, r.delimiter))
}

// required reads an amount that may not be left out.
func (r *row) required(c column, currency string) int64 {
	if r.raw(c) == "" {
		r.fail(c, "the amount is missing", cureCell, nil)
	}
	return r.amount(c, currency)
}

// settlement completes Fee and Net from whichever of them the row gives.
func (r *row) settlement(line *Line) {
	line.Fee = r.amount(colFee, line.Currency)
	line.Net = line.Gross - line.Fee
	if r.raw(colNet) != "" {
		line.Net = r.amount(colNet, line.Currency)
	}
	if !r.has(colFee) {
		line.Fee = line.Gross - line.Net
	}
}

// date sets the line's time, and returns it as written.
func (r *row) date(line *Line) time.Time {
	c := colTime
	if r.has(colTimeUTC) {
		c = colTimeUTC
	}
	st, ok := readStamp(r.raw(c))
	if ok && st.yearLast && st.day != st.month {
		order := cmp.Or(r.opts.Dates, st.order())
		if order == "" {
			order = r.habits().order
		}
		if order == MonthFirst {
			st.day, st.month = st.month, st.day
		} else if order != DayFirst {
			r.fail(c, ErrDateOrder.Error(), "state the date order, or save dates as 2026-01-31", ErrDateOrder)
		}
	}
	if !st.hasOffset {
		if zoned := st; zoned.readZone(&scanner{r.raw(colZone)}) {
			st = zoned
		}
		st.hasOffset = st.hasOffset || c == colTimeUTC
	}
	written, valid := st.date(line, r.opts.Zone)
	if !ok || !valid {
		r.fail(c, "it is not a date such as 2026-01-31 14:05:00", cureCell, nil)
	}
	return written
}
