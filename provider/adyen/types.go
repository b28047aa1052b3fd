package adyen

import (
	"cmp"
	"encoding/base32"
	"regexp"
	"slices"
	"strings"

	"github.com/payonce/payonce/provider"
)

const (
	cardType = "scheme"
	sepaType = "sepadirectdebit"
	achType  = "ach"

	tokenPrefix = "token:"
)

// noHoldTypes have no separate capture. The list is in the body of a session, so it
// may not change. An unknown type is taken for a hold, whose capture would be refused
// if it were none: the opposite mistake would call an order paid that is not.
var noHoldTypes = []string{"bcmc", "bcmc_mobile", "blik", "eps", "ideal", "molpay_ebanking_fpx_MY", "onlineBanking_PL", sepaType, "swish"}

var (
	cardBrands = []string{
		"amex", "cartebancaire", "cup", "dankort", "diners", "discover", "eftpos", "electron", "elo", "hipercard", "interac",
		"jcb", "maestro", "maestrouk", "mc", "visa", "visadankort", "vpay",
	}
	cardTypes = []string{cardType, "card", "applepay", "googlepay", "paywithgoogle", "samsungpay"}
	// savedAsDebit are the types whose token is a SEPA mandate.
	savedAsDebit = []string{"ideal", "directEbanking"}

	typeShape  = regexp.MustCompile(`^[A-Za-z][A-Za-z_]{0,40}(\d{1,2}[A-Za-z_]{0,20})?$`)
	last4Shape = regexp.MustCompile(`^\d{4}$`)
	// tokenCode hides the digits of an id, which can pass for a card's number.
	tokenCode = base32.NewEncoding("abcdefghijklmnopqrstuvwxyzABCDEF").WithPadding(base32.NoPadding)
)

// Offers implements [provider.Offerer]. In a session, CaptureNow only lets the
// shopper choose methods that have no hold: a card is held all the same.
func (p *Provider) Offers(req provider.Request) provider.Offer {
	offer := provider.Offer{OneCall: true, Browser: true, Hosted: true, Save: true, Increase: true, Options: true, SessionLimit: sessionLimit}
	if req.Collect != "" {
		return offer
	}
	method, _ := p.parseMethod(req.Method) // Check says what is wrong with it.
	offer.OneCall, offer.NoHold = p.holdsNothing(method.Type), p.holdsNothing(method.Type)
	offer.Save, offer.Increase = method.Token == "", slices.Contains(cardTypes, cmp.Or(method.Type, cardType))
	return offer
}

func (p *Provider) holdsNothing(methodType string) bool {
	return slices.Contains(noHoldTypes, methodType) && (methodType != sepaType || !p.manualSEPACapture)
}

// These have no separate capture either, going by Adyen's own shop plug-in. No request
// depends on them, so they may grow. A family is the start of a type.
var (
	outrightFamilies = []string{"boleto", "doku_", "econtext", "multibanco", "oxxo", "wechatpay"}
	outrightTypes    = []string{
		"alipay", "alipay_hk", "bizum", "directEbanking", "ebanking_FI", "iris", "mbway", "molpay_ebanking_TH",
		"onlineBanking_CZ", "onlineBanking_SK", "paybybank", "paynow", "pix", "trustly",
	}
)

// paysOutright reports whether a success of this type has taken the money.
func (p *Provider) paysOutright(methodType string) bool {
	return p.holdsNothing(methodType) || slices.Contains(outrightTypes, methodType) || inFamily(methodType, outrightFamilies)
}

// slowFamilies can be paid days later: debits, transfers and vouchers. An unknown type is
// not taken for one, since its PENDING would end a redirect that the shopper has yet to finish.
var slowFamilies = []string{
	sepaType, "ach_", "directdebit_", "eft_directdebit_", "bankTransfer",
	"boleto", "primeiropay_boleto", "doku", "dragonpay", "econtext", "fawry", "konbini", "multibanco", "oxxo",
}

func takesDays(methodType string) bool {
	return methodType == achType || inFamily(methodType, slowFamilies)
}

func inFamily(methodType string, families []string) bool {
	return slices.ContainsFunc(families, func(start string) bool { return strings.HasPrefix(methodType, start) })
}

// methodReport is what a reply or an event says of a method.
type methodReport struct {
	// name is a type, or a card's brand with any variant, as in "visa_applepay".
	name, last4, storedID string
}

// method is nil if the report names none.
func (r methodReport) method() *provider.PaymentMethod {
	name := typeShape.FindString(r.name)
	if name == "" {
		return nil
	}
	m, storedAs := provider.PaymentMethod{Type: name, Last4: last4Shape.FindString(r.last4)}, name
	brand, _, _ := strings.Cut(name, "_")
	switch {
	case slices.Contains(cardBrands, brand):
		m.Type, m.Brand, storedAs = "card", brand, cardType
	case slices.Contains(cardTypes, name):
		m.Type, storedAs = "card", cardType
	case slices.Contains(savedAsDebit, name):
		storedAs = sepaType
	}
	if tokenShape.MatchString(r.storedID) {
		m.Token = tokenPrefix + storedAs + ":" + tokenCode.EncodeToString([]byte(r.storedID))
	}
	return &m
}

// StoredID returns the storedPaymentMethodId behind the Token of a saved method,
// for Adyen's calls that list and delete them.
func StoredID(token string) (id string, ok bool) {
	method, ok := parseToken(token)
	return method.Token, ok
}

func parseToken(token string) (paymentMethod, bool) {
	rest, prefixed := strings.CutPrefix(token, tokenPrefix)
	methodType, coded, _ := strings.Cut(rest, ":")
	id, err := tokenCode.DecodeString(coded)
	if !prefixed || err != nil || !typeShape.MatchString(methodType) || !tokenShape.Match(id) {
		return paymentMethod{}, false
	}
	return paymentMethod{Type: methodType, Token: string(id)}, true
}

// methodData is what a reply's or an event's additionalData says of the method.
type methodData struct {
	Last4       text `json:"cardSummary"`
	StoredID    text `json:"tokenization.storedPaymentMethodId"`
	OldStoredID text `json:"recurring.recurringDetailReference"`
}

func (d methodData) report(name string) methodReport {
	return methodReport{name: name, last4: string(d.Last4), storedID: string(cmp.Or(d.StoredID, d.OldStoredID))}
}

// taken marks a success whose money needs no capture. Adyen's reports name that
// capture by the payment's own reference.
func taken(out *provider.Outcome) { out.Captured, out.CaptureRef = true, out.Ref }
