package agentfile

import (
	"encoding/json/jsontext"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"hearth/internal/rawjson"
)

// encodeJSON returns v as JSON with the author's key order and digits.
func (d *decoder) encodeJSON(v value) string {
	switch tag := v.ShortTag(); {
	case v.Kind == yaml.MappingNode:
		var members []string
		for _, e := range d.decodeEntries(v) {
			members = append(members, string(rawjson.Quote(e.key))+":"+d.encodeMemberValue(e))
		}
		return "{" + strings.Join(members, ",") + "}"
	case v.isList():
		return "[" + strings.Join(d.decodeItems(v, d.encodeJSON), ",") + "]"
	case tag == "!!null":
		return "null"
	case tag == "!!bool":
		return strconv.FormatBool(d.decodeBoolean(v))
	case v.Style == 0 && isJSONNumber(v.Value): // also one too long for YAML to call a number
		return v.Value
	case tag == "!!int" || tag == "!!float":
		d.recordError(v, "%s is not a JSON number; write it like 7 or 0.5, or put it in quotes if it is text", v.Value)
	}
	return string(rawjson.Quote(d.decodeText(v)))
}

// encodeMemberValue reads the null in "type: [string, null]" as the name of a type.
func (d *decoder) encodeMemberValue(e entry) string {
	if e.key != "type" || !e.value.isList() {
		return d.encodeJSON(e.value)
	}
	names := d.decodeItems(e.value, func(item value) string {
		if item.isNull() {
			return `"null"`
		}
		return d.encodeJSON(item)
	})
	return "[" + strings.Join(names, ",") + "]"
}

func isJSONNumber(s string) bool {
	return jsontext.Value(s).Kind() == '0' && jsontext.Value(s).IsValid()
}

// resolvePointer follows a JSON Pointer from v as far as it leads.
func (d *decoder) resolvePointer(v value, pointer string) value {
	for token := range jsontext.Pointer(pointer).Tokens() {
		if i, err := strconv.Atoi(token); err == nil && v.isList() && i >= 0 && i < len(v.Content) {
			v = v.getItem(i)
		} else if v.Kind == yaml.MappingNode {
			for _, e := range d.decodeEntries(v) {
				if e.key == token {
					v = e.value
				}
			}
		}
	}
	return v
}
