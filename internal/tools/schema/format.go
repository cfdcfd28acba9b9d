package schema

import (
	"cmp"
	"errors"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/yosida95/uritemplate/v3"
	"golang.org/x/net/idna"
)

// timePattern is "format: time" for the grammar, whose own rule would make the model invent a UTC offset.
const timePattern = `^[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9:]{5})?$`

// formats replace the validator's own where those reject what tools expect, or accept what they cannot use.
var formats = []*jsonschema.Format{
	newStringFormat("time", validateTime),
	newStringFormat("email", validateASCIIEmail),
	newStringFormat("idn-email", validateEmail),
	newStringFormat("uri", validateURI),
	newStringFormat("uri-template", validateURITemplate),
	newStringFormat("ipv4", validateIPv4),
}

// formatError is a cause that is worded for the model.
type formatError string

func (e formatError) Error() string { return string(e) }

func newStringFormat(name string, validate func(string) error) *jsonschema.Format {
	return &jsonschema.Format{Name: name, Validate: func(value any) error {
		if text, isString := value.(string); isString {
			return validate(text)
		}
		return nil
	}}
}

var timeOfDay = regexp.MustCompile(`^(\d\d:\d\d):([0-5]\d|60)(?:\.\d+)?(Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)?$`)

// validateTime makes the UTC offset of RFC 3339 optional: Pydantic and Zod emit this format for a local time of day.
func validateTime(text string) error {
	match := timeOfDay.FindStringSubmatch(strings.ToUpper(text))
	if match == nil {
		return errors.New("not a time of day")
	}
	minute, err := time.Parse("15:04Z07:00", match[1]+cmp.Or(match[3], "Z"))
	if err == nil && match[2] == "60" && minute.UTC().Format("15:04") != "23:59" {
		return errors.New("not a leap second")
	}
	return err
}

// validateURI rejects placeholders and surrounding text. It allows the unescaped letters that browsers show.
func validateURI(text string) error {
	if strings.ContainsAny(text, " \"<>{}\\`") {
		return formatError("percent-encode each space, quote, backslash, brace and angle bracket")
	}
	uri, err := url.Parse(text)
	switch {
	case err != nil:
		return err
	case !uri.IsAbs():
		return formatError("the scheme is missing")
	case !strings.HasPrefix(uri.Host, "[") && strings.Count(uri.Host, ":") > 1:
		return formatError("an IPv6 address needs square brackets")
	}
	return nil
}

func validateURITemplate(text string) error {
	_, err := uritemplate.New(text)
	return err
}

func validateIPv4(text string) error {
	if address, err := netip.ParseAddr(text); err != nil || !address.Is4() {
		return errors.New("not an IPv4 address")
	}
	return nil
}

func validateASCIIEmail(text string) error {
	if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return formatError("it has a character that is not ASCII")
	}
	return validateEmail(text)
}

func validateEmail(text string) error {
	const maxLocalPartBytes = 64
	separator := strings.LastIndexByte(text, '@')
	if separator < 0 {
		return formatError("it has no @")
	}
	localPart, domain := text[:separator], text[separator+1:]
	if localPart == "" {
		return formatError("the name before the @ is missing")
	}
	address, err := mail.ParseAddress("<" + localPart + "@example.com>")
	if err != nil || address.Name != "" || len(localPart) > maxLocalPartBytes || localPart != strings.TrimSpace(localPart) {
		return formatError("the name before the @ is not valid")
	}
	if !isValidMailDomain(domain) {
		return formatError("the domain after the @ is missing or not valid")
	}
	return nil
}

var domainProfile = idna.New(idna.MapForLookup(), idna.VerifyDNSLength(true))

func isValidMailDomain(domain string) bool {
	const maxDomainBytes = 1024 // Punycode is quadratic
	if len(domain) > maxDomainBytes || strings.HasSuffix(domain, ".") {
		return false
	}
	if strings.HasPrefix(domain, "[") && strings.HasSuffix(domain, "]") {
		literal, isIPv6 := strings.CutPrefix(strings.ToLower(domain[1:len(domain)-1]), "ipv6:")
		address, err := netip.ParseAddr(literal)
		return err == nil && address.Is6() == isIPv6
	}
	_, err := domainProfile.ToASCII(domain)
	return err == nil
}
