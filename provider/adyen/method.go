package adyen

import (
	"regexp"
	"strings"
)

const (
	encryptedPrefix    = "encrypted:"
	maxEncryptedLength = 15_000
)

var (
	tokenShape     = regexp.MustCompile(`^\w{1,64}$`)
	encryptedShape = regexp.MustCompile(`^(adyen[a-z]*_|eyJ)[\w+/=$.-]+$`)
	// Adyen's older tokens are 16 digits too, but begin with 8 or 9.
	cardNumberShape = regexp.MustCompile(`(^|\D)[0-7]\d{11,18}(\D|$)`)
)

// EncryptedCard is a card as Adyen's browser and mobile libraries encrypt it.
// Only Adyen can read it. Its "test_" stand-ins are card numbers in the clear,
// and are refused.
type EncryptedCard struct {
	Number       string `json:"encryptedCardNumber,omitempty"`
	ExpiryMonth  string `json:"encryptedExpiryMonth,omitempty"`
	ExpiryYear   string `json:"encryptedExpiryYear,omitempty"`
	SecurityCode string `json:"encryptedSecurityCode,omitempty"` // Optional.
}

// Method returns the card as the Method of a request.
func (c EncryptedCard) Method() string {
	return encryptedPrefix + strings.Join([]string{c.Number, c.ExpiryMonth, c.ExpiryYear, c.SecurityCode}, ",")
}

type paymentMethod struct {
	Type  string `json:"type"`
	Token string `json:"storedPaymentMethodId,omitempty"`
	EncryptedCard
}

var errMethod = invalid("Method", "Adyen takes a storedPaymentMethodId or an encrypted card, never a card number")

func parseMethod(method string) (paymentMethod, error) {
	list, encrypted := strings.CutPrefix(method, encryptedPrefix)
	if !encrypted {
		if !tokenShape.MatchString(method) || cardNumberShape.MatchString(method) {
			return paymentMethod{}, errMethod
		}
		return paymentMethod{Type: "scheme", Token: method}, nil
	}
	const securityCode = 3
	fields := strings.SplitN(list, ",", securityCode+1)
	if len(fields) <= securityCode {
		return paymentMethod{}, errMethod
	}
	for i, field := range fields {
		if i == securityCode && field == "" {
			continue
		}
		if len(field) > maxEncryptedLength || !encryptedShape.MatchString(field) {
			return paymentMethod{}, errMethod
		}
	}
	card := EncryptedCard{Number: fields[0], ExpiryMonth: fields[1], ExpiryYear: fields[2], SecurityCode: fields[securityCode]}
	return paymentMethod{Type: "scheme", EncryptedCard: card}, nil
}
