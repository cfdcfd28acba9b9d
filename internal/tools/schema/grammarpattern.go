package schema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// rewritePatternForGrammar rewrites a pattern in the small dialect that llama.cpp turns into a grammar. That grammar
// applies to the JSON text of a string, so it must never match a quote, a backslash or a control character.
func rewritePatternForGrammar(source string) (string, bool) {
	re, err := syntax.Parse(translateToRE2(source), syntax.Perl)
	if err != nil || re.Op != syntax.OpConcat || len(re.Sub) < 3 || estimateInstructionCount(re) > 4*maxRepeatCount {
		return "", false
	}
	last := len(re.Sub) - 1
	if re.Sub[0].Op != syntax.OpBeginText || re.Sub[last].Op != syntax.OpEndText {
		return "", false
	}
	body, ok := renderSubexpressions(re.Sub[1:last], "")
	return "^" + body + "$", ok
}

func renderSubexpressions(subexpressions []*syntax.Regexp, separator string) (string, bool) {
	parts := make([]string, len(subexpressions))
	for i, subexpression := range subexpressions {
		var ok bool
		if parts[i], ok = renderExpression(subexpression); !ok {
			return "", false
		}
	}
	return strings.Join(parts, separator), true
}

var safeLiteralPattern = regexp.MustCompile(`^[\w :/@#%&,;=<>!~'.+-]+$`)

func renderExpression(re *syntax.Regexp) (string, bool) {
	switch re.Op {
	case syntax.OpLiteral:
		literal := string(re.Rune)
		return regexp.QuoteMeta(literal), re.Flags&syntax.FoldCase == 0 && safeLiteralPattern.MatchString(literal)
	case syntax.OpCharClass:
		return renderClass(re.Rune)
	case syntax.OpConcat, syntax.OpCapture:
		return renderSubexpressions(re.Sub, "")
	case syntax.OpAlternate:
		body, ok := renderSubexpressions(re.Sub, "|")
		return "(" + body + ")", ok
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		body, ok := renderExpression(re.Sub[0])
		if re.Sub[0].Op != syntax.OpCharClass {
			body = "(" + body + ")"
			// Repeating an expression that matches "" is left recursion in the grammar.
			empty, err := regexp.MatchString("^"+body+"$", "")
			ok = ok && err == nil && !empty
		}
		return body + renderQuantifier(re), ok && re.Min <= maxRepeatCount && re.Max <= maxRepeatCount && (re.Op != syntax.OpRepeat || re.Max != 0)
	}
	return "", false
}

func renderQuantifier(re *syntax.Regexp) string {
	switch {
	case re.Op == syntax.OpStar:
		return "*"
	case re.Op == syntax.OpPlus:
		return "+"
	case re.Op == syntax.OpQuest:
		return "?"
	case re.Max < 0:
		return fmt.Sprintf("{%d,}", re.Min)
	case re.Max == re.Min:
		return fmt.Sprintf("{%d}", re.Min)
	}
	return fmt.Sprintf("{%d,%d}", re.Min, re.Max)
}

func renderClass(ranges []rune) (string, bool) {
	var class, hyphen string
	for i := 0; i < len(ranges); i += 2 {
		low, high := ranges[i], ranges[i+1]
		if high > '~' {
			return "", false
		}
		var characters string
		for r := low; r <= high; r++ {
			characters += string(r)
		}
		if !safeLiteralPattern.MatchString(characters) {
			return "", false
		}
		if strings.Contains(characters, "-") {
			characters, hyphen = strings.ReplaceAll(characters, "-", ""), "-"
		} else if len(characters) > 3 {
			characters = string(low) + "-" + string(high)
		}
		class += characters
	}
	return "[" + class + hyphen + "]", class != ""
}
