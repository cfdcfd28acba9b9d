package schema

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternBytes = 2048
	// matchTimeout bounds one backtracking match, and also the sum of those of one document.
	matchTimeout = 200 * time.Millisecond
	// whiteSpace is the content of ECMA-262's \s, which is larger than RE2's.
	whiteSpace = `\s\v\p{Z}\x{feff}`
)

// pattern is an ECMA-262 regular expression. One that RE2 can express is matched in linear
// time; lookarounds and backreferences need backtracking, which has a timeout.
type pattern struct {
	source           string
	linear           *regexp.Regexp
	backtracking     *regexp2.Regexp // nil if linear is set
	instructionCount int
}

func (p *pattern) String() string { return p.source }

// MatchString implements jsonschema.Regexp. It cannot report a timeout, so validationBudget tries each backtracking match first.
func (p *pattern) MatchString(s string) bool {
	if p.linear != nil {
		return p.linear.MatchString(s)
	}
	matches, err := p.backtracking.MatchString(s)
	return matches && err == nil
}

// patternCache holds a schema's expressions by source. It is read-only once analyzeSchema returns.
type patternCache map[string]*pattern

func (compiled patternCache) findOrCompile(source string) (jsonschema.Regexp, error) {
	if p := compiled[source]; p != nil {
		return p, nil
	}
	return compilePattern(source)
}

func compilePattern(source string) (*pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("a pattern may have at most %d bytes; shorten it", maxPatternBytes)
	}
	translated := translateToRE2(source)
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return compileBacktracking(source)
	}
	p := &pattern{source: source, instructionCount: estimateInstructionCount(tree)}
	if p.instructionCount > maxInstructions {
		return nil, errors.New("the pattern is too large; use smaller counts, or maxLength")
	}
	p.linear, err = regexp.Compile(translated)
	return p, err
}

// compileBacktracking reads source with JavaScript's u flag, as JSON Schema recommends, or else without, which allows escapes such as \-.
func compileBacktracking(source string) (*pattern, error) {
	re, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		re, err = regexp2.Compile(source, regexp2.ECMAScript)
	}
	if err != nil {
		return nil, fmt.Errorf("is not an ECMA-262 regular expression: %w", err)
	}
	re.MatchTimeout = matchTimeout
	return &pattern{source: source, backtracking: re, instructionCount: 64 + 4*len(source)}, nil
}

var (
	// patternToken matches an escape, the start of a character class, or one character.
	patternToken = regexp.MustCompile(`(?s)\\u[0-9a-fA-F]{4}|\\.|\[:\^?[a-z]+:\]|\[\^?\]?|.`)
	dotAllFlag   = regexp.MustCompile(`\(\?[a-z]*s[a-z]*[:)]`)
	// atomTranslations and classTranslations give the RE2 form of the tokens that it reads differently, outside and inside a class.
	atomTranslations = map[string]string{
		`\s`: "[" + whiteSpace + "]", `\S`: "[^" + whiteSpace + "]", ".": `[^\n\r\x{2028}\x{2029}]`, "[^]": `(?s:.)`, "[]": `[^\s\S]`,
	}
	classTranslations = map[string]string{`\s`: whiteSpace}
)

// translateToRE2 rewrites the syntax that RE2 spells differently. It leaves what RE2 lacks, which RE2 then rejects.
func translateToRE2(source string) string {
	if dotAllFlag.MatchString(source) { // Python's syntax, which RE2 reads as it is
		return source
	}
	inClass := false
	return patternToken.ReplaceAllStringFunc(source, func(token string) string {
		translations := atomTranslations
		if inClass {
			translations = classTranslations
			inClass = !strings.HasSuffix(token, "]") || token == `\]` || strings.HasPrefix(token, "[:")
		} else {
			inClass = token == "[" || token == "[^"
		}
		if code, isEscape := strings.CutPrefix(strings.ToLower(token), `\u`); isEscape && code != "" && (code < "d800" || code > "dfff") {
			return `\x{` + code + `}`
		}
		if translation := translations[token]; translation != "" {
			return translation
		}
		return token
	})
}

// estimateInstructionCount estimates the size of re once its counted repeats are unrolled.
func estimateInstructionCount(re *syntax.Regexp) int {
	total := 1 + len(re.Rune)/2
	for _, subexpression := range re.Sub {
		total += estimateInstructionCount(subexpression)
	}
	if re.Op == syntax.OpRepeat {
		total *= max(re.Min, re.Max, 1)
	}
	return total
}
