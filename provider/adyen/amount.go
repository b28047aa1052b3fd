package adyen

import "github.com/payonce/payonce/money"

// amount is a sum of money in Adyen's minor units.
type amount struct {
	Currency string `json:"currency"`
	Value    int64  `json:"value"`
}

// noCurrency is the ISO 4217 code for a figure that is not money.
const noCurrency = "XXX"

// exponents returns a currency's decimals in ISO 4217 and at Adyen.
func exponents(currency string) (iso, adyen int, known bool) {
	iso, known = money.Digits(currency)
	switch currency {
	case "CLP", "ISK":
		return iso, 2, known
	case "CVE", "IDR":
		return iso, 0, known
	default:
		return iso, iso, known
	}
}

func toAdyen(a money.Amount) (amount, error) {
	iso, adyen, known := exponents(a.Currency)
	if !known {
		return amount{}, invalid("Amount", "the currency is not an ISO 4217 code in use")
	}
	value, err := money.Rescale(a.Minor, iso, adyen)
	if err != nil {
		return amount{}, invalid("Amount", "Adyen counts %s with %d decimals: %v", a.Currency, adyen, err)
	}
	return amount{Currency: a.Currency, Value: value}, nil
}

// iso converts a figure of Adyen's. One that ISO units cannot hold, such as
// half a króna, keeps its value under [noCurrency]. It then matches no request,
// where a missing amount would pass unchecked and an error would make Adyen
// hold back every later webhook.
func (a amount) iso() money.Amount {
	if a == (amount{}) {
		return money.Amount{}
	}
	iso, adyen, known := exponents(a.Currency)
	minor, err := money.Rescale(a.Value, adyen, iso)
	if !known || err != nil {
		return money.Amount{Minor: a.Value, Currency: noCurrency}
	}
	return money.Amount{Minor: minor, Currency: a.Currency}
}
