package adyen

import (
	"regexp"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/redact"
	"github.com/payonce/payonce/provider/internal/options"
)

const (
	encryptedPrefix    = "encrypted:"
	storedPrefix       = "stored:"
	maxEncryptedLength = 15_000

	// These stand for Adyen's test card, whose number then stays out of the database.
	testApproved = "test:approved"
	testDeclined = "test:declined"
)

var (
	tokenShape     = regexp.MustCompile(`^\w{1,64}$`)
	encryptedShape = regexp.MustCompile(`^(adyen[a-z]*[0-9_]|eyJ)[\w+/=$.-]+$`)
	digitRun       = regexp.MustCompile(`\d+`)
	// issuedShape is that of the ids which Adyen gives to stored methods.
	issuedShape = regexp.MustCompile(`^[0-9A-Z]{16}$`)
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

// StoredCard is a method that Adyen keeps. Its bare id is a Method too, unless
// it is all digits and starts as a card's number does, with 2 to 6.
type StoredCard struct {
	// ID is the storedPaymentMethodId. One that is also a valid number of a
	// major card network is refused.
	ID string
	// SecurityCode is the encryptedSecurityCode, if the shopper gave one.
	SecurityCode string
}

// Method returns the card as the Method of a request.
func (c StoredCard) Method() string { return storedPrefix + c.ID + "," + c.SecurityCode }

// Sensitive implements [provider.Scrubber].
func (*Provider) Sensitive(method string) bool {
	withCode := strings.HasPrefix(method, storedPrefix) && !strings.HasSuffix(method, ",")
	return withCode || strings.HasPrefix(method, dropInPrefix) || strings.HasPrefix(method, encryptedPrefix)
}

// TestMethods implements [provider.Diagnoser]. A live adapter refuses both.
func (*Provider) TestMethods() (approved, declined string) { return testApproved, testDeclined }

type paymentMethod struct {
	Type  string `json:"type"`
	Token string `json:"storedPaymentMethodId,omitempty"`
	EncryptedCard
	Holder string `json:"holderName,omitempty"`
	// state is what Drop-in gave, whose own paymentMethod is sent.
	state options.Tree
}

var errMethod = invalid("Method", "Adyen takes a saved method, an encrypted card or Drop-in's state, never a card number")

func (p *Provider) parseMethod(method string) (paymentMethod, error) {
	if state, is := strings.CutPrefix(method, dropInPrefix); is {
		return parseDropIn(state)
	}
	if saved, is := parseToken(method); is {
		return saved, nil
	}
	parsed := paymentMethod{Type: cardType}
	var sound bool
	if list, encrypted := strings.CutPrefix(method, encryptedPrefix); encrypted {
		parsed.EncryptedCard, sound = parseEncrypted(list)
	} else if list, stored := strings.CutPrefix(method, storedPrefix); stored {
		parsed.Token, parsed.SecurityCode, _ = strings.Cut(list, ",")
		sound = isToken(parsed.Token, redact.HasCardNumber)
	} else if method == testApproved || method == testDeclined {
		return testCard(method), p.testOnly()
	} else {
		parsed.Token, sound = method, isToken(method, redact.IsCardNumber)
	}
	if !sound || parsed.SecurityCode != "" && !isEncrypted(parsed.SecurityCode) {
		return paymentMethod{}, errMethod
	}
	return parsed, nil
}

func parseEncrypted(list string) (card EncryptedCard, sound bool) {
	const count = 4
	fields := strings.SplitN(list, ",", count)
	if len(fields) < count {
		return card, false
	}
	card = EncryptedCard{Number: fields[0], ExpiryMonth: fields[1], ExpiryYear: fields[2], SecurityCode: fields[3]}
	return card, isEncrypted(card.Number) && isEncrypted(card.ExpiryMonth) && isEncrypted(card.ExpiryYear)
}

func isEncrypted(field string) bool {
	return len(field) <= maxEncryptedLength && encryptedShape.MatchString(field)
}

func isToken(id string, isCard func(string) bool) bool {
	return tokenShape.MatchString(id) && !isCard(id) && !slices.ContainsFunc(digitRun.FindAllString(id, -1), isCard)
}

// testCard is the card that Adyen documents, whose holder's name picks the result.
func testCard(method string) paymentMethod {
	card := paymentMethod{Type: cardType, Holder: "APPROVED", EncryptedCard: EncryptedCard{
		Number: "test_4111111111111111", ExpiryMonth: "test_03", ExpiryYear: "test_2030", SecurityCode: "test_737",
	}}
	if method == testDeclined {
		card.Holder = "DECLINED"
	}
	return card
}

func (p *Provider) testOnly() error {
	if p.info.Live {
		return invalid("Method", "a test card cannot be used with a live account")
	}
	return nil
}
