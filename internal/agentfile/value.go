package agentfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// value is a YAML node and the field that it represents, such as tools[0].name.
type value struct {
	*yaml.Node
	field string
}

type entry struct {
	key     string
	keyNode *yaml.Node
	value   value
}

func (e entry) keyValue() value { return value{e.keyNode, e.value.field} }

func (v value) getItem(i int) value { return value{v.Content[i], fmt.Sprintf("%s[%d]", v.field, i)} }

func (v value) isNull() bool { return v.Kind == yaml.ScalarNode && v.ShortTag() == "!!null" }
func (v value) isList() bool { return v.Kind == yaml.SequenceNode }

func (v value) parseBoolean() (b, ok bool) {
	word := strings.ToLower(v.Value)
	b = word == "true" || word == "yes" || word == "on"
	return b, b || word == "false" || word == "no" || word == "off"
}

func (d *decoder) recordError(v value, format string, args ...any) {
	if d.err != nil {
		return
	}
	if v.field != "" {
		v.field += ": "
	}
	d.err = fmt.Errorf("%d: %s%s", v.Line, v.field, fmt.Sprintf(format, args...))
}

// decodeEntries lists a mapping in the author's order, followed by what its merge keys (<<) add.
func (d *decoder) decodeEntries(v value) []entry {
	if v.Kind != yaml.MappingNode {
		d.recordError(v, "must be a mapping: lines of the form key: value")
		return nil
	}
	var entries, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(v.Content, 2) {
		key := d.decodeText(value{pair[0], v.field})
		e := entry{key, pair[0], value{pair[1], strings.TrimPrefix(v.field+"."+key, ".")}}
		if line, isDuplicate := lines[key]; isDuplicate {
			d.recordError(e.keyValue(), "is already given on line %d; keep one", line)
		}
		lines[key] = pair[0].Line
		if isProse := slices.Contains(proseKeys, key); isProse || slices.Contains(literalKeys, key) {
			d.rejectTruncatingComment(e.value, isProse)
		}
		if pair[0].ShortTag() != "!!merge" {
			entries = append(entries, e)
			continue
		}
		sources := []*yaml.Node{pair[1]}
		if e.value.isList() {
			sources = pair[1].Content
		}
		for _, source := range sources {
			merged = append(merged, d.decodeEntries(value{source, v.field})...)
		}
	}
	for _, e := range merged {
		if _, isPresent := lines[e.key]; !isPresent {
			lines[e.key] = e.keyNode.Line
			entries = append(entries, e)
		}
	}
	return entries
}

// fieldDecoders maps each known key to the function that reads its value.
type fieldDecoders map[string]func(value)

// decodeFields reads a mapping with fixed keys. A key with no value counts as left out, unless that would
// disable an approval.
func (d *decoder) decodeFields(v value, known fieldDecoders) {
	d.decodeFieldsWithAliases(v, known, nil, nil)
}

func ignoreValue(value) {}

// repeatableKeys may occur beside their aliases, as they do in files that two clients have written to.
var repeatableKeys = []string{"trusted", "excludeTools", "type"}

// decodeFieldsWithAliases is decodeFields with other names for known keys, and keys to skip. Errors suggest neither.
func (d *decoder) decodeFieldsWithAliases(v value, known fieldDecoders, aliases map[string]string, ignoredKeys []string) {
	spellings := map[string]string{}
	for _, e := range d.decodeEntries(v) {
		key := cmp.Or(aliases[e.key], e.key)
		if spelling := spellings[key]; spelling != "" && !slices.Contains(repeatableKeys, key) {
			d.recordError(e.keyValue(), "means the same as %s; keep one", spelling)
		}
		spellings[key] = e.key
		switch decodeValue := known[key]; {
		case d.err != nil:
			return
		case slices.Contains(ignoredKeys, key):
		case strings.ContainsRune(e.key, '\u00a0'):
			d.recordError(e.keyValue(), "the line has a no-break space (U+00A0); type an ordinary space")
		case decodeValue == nil:
			d.recordError(e.keyValue(), "unknown key; %s", suggestChoice(e.key, slices.Sorted(maps.Keys(known))))
		case !e.value.isNull():
			decodeValue(e.value)
		case e.key == "needsApproval":
			d.recordError(e.keyValue(), "has no value; write true or false")
		}
	}
}

func (d *decoder) decodeItems[T any](v value, decodeItem func(value) T) (items []T) {
	if !v.isList() {
		d.recordError(v, "must be a list: [a, b], or lines that start with a dash")
		return nil
	}
	for i := range v.Content {
		items = append(items, decodeItem(v.getItem(i)))
	}
	return items
}

func (d *decoder) decodeChoice(v value, choices ...string) string {
	choice := strings.ToLower(strings.TrimSpace(d.decodeText(v)))
	if last := len(choices) - 1; !slices.Contains(choices, choice) {
		d.recordError(v, "must be %s or %s, not %q", strings.Join(choices[:last], ", "), choices[last], v.Value)
	}
	return choice
}

// decodeChoiceOrAuto returns "" for auto.
func (d *decoder) decodeChoiceOrAuto(v value, choices ...string) string {
	return strings.TrimPrefix(d.decodeChoice(v, append([]string{"auto"}, choices...)...), "auto")
}

// decodeText takes any scalar as written, so that an argument such as 8080 or 1.10 needs no quotes.
func (d *decoder) decodeText(v value) string {
	if v.Kind != yaml.ScalarNode {
		d.recordError(v, "must be text; put it in quotes if it holds ': ' or starts with a bracket")
	} else if v.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(v.Tag, "!!") {
		d.recordError(v, "the tag %s is not supported; put text that starts with ! in quotes", v.Tag)
	}
	return v.Value
}

func (d *decoder) decodeNonEmptyText(v value) string {
	text := d.decodeText(v)
	if text == "" {
		d.recordError(v, "must not be empty")
	}
	return text
}

func (d *decoder) decodeBoolean(v value) bool {
	b, ok := v.parseBoolean()
	if !ok {
		d.recordError(v, "must be true or false")
	}
	return b
}

func (d *decoder) decodeInteger(v value, minimum, maximum int) int {
	number, err := strconv.ParseFloat(v.Value, 64)
	n := int(number)
	if err != nil || float64(n) != number || n < minimum || n > maximum {
		d.recordError(v, "must be an integer from %d to %d", minimum, maximum)
	}
	return n
}

func (d *decoder) decodeNumber(v value, minimum, maximum float64) float64 {
	n, err := strconv.ParseFloat(v.Value, 64)
	if inRange := n >= minimum && n <= maximum; err != nil || !inRange {
		d.recordError(v, "must be a number from %g to %g, such as 0.7", minimum, maximum)
	}
	return n
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// normalizeWord returns word in lower case and without separators.
func normalizeWord(word string) string { return separators.Replace(strings.ToLower(word)) }

// suggestChoice names the choice that word is a likely typo of, or else all of them.
func suggestChoice(word string, choices []string) string {
	closestChoice, bestDistance := "", min(3, 1+len(word)/2)
	for _, choice := range choices {
		if n := levenshtein.ComputeDistance(normalizeWord(word), normalizeWord(choice)); n < bestDistance {
			closestChoice, bestDistance = choice, n
		}
	}
	if closestChoice != "" {
		return "did you mean " + closestChoice + "?"
	}
	return "use one of " + strings.Join(choices, ", ")
}
