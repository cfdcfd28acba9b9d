package agentfile

import (
	"encoding/json"
	"sync"

	"go.yaml.in/yaml/v4"

	"hearth/api"
	"hearth/internal/agent"
)

// optionSchema is a property of the contract's Options schema.
type optionSchema struct {
	Type             string
	Minimum, Maximum float64
	MaxItems         int `yaml:"maxItems"`
}

// loadOptionSchemas reads the options' names, types and ranges from the contract.
var loadOptionSchemas = sync.OnceValue(func() map[string]optionSchema {
	var contract struct {
		Components struct {
			Schemas struct {
				Options struct{ Properties map[string]optionSchema } `yaml:"Options"`
			}
		}
	}
	if err := yaml.Unmarshal([]byte(api.Contract), &contract); err != nil {
		panic(err) // the contract is embedded
	}
	return contract.Components.Schemas.Options.Properties
})

// decodeOptions accepts the options of a turn, except toolChoice.
func (d *decoder) decodeOptions(v value) (options agent.Options) {
	values, decoders := map[string]any{}, fieldDecoders{}
	for name, schema := range loadOptionSchemas() {
		switch schema.Type {
		case "number":
			decoders[name] = func(v value) { values[name] = d.decodeNumber(v, schema.Minimum, schema.Maximum) }
		case "integer":
			decoders[name] = func(v value) { values[name] = d.decodeInteger(v, int(schema.Minimum), int(schema.Maximum)) }
		case "boolean":
			decoders[name] = func(v value) { values[name] = d.decodeBoolean(v) }
		case "array":
			decoders[name] = func(v value) { values[name] = d.decodeTextList(v, schema.MaxItems) }
		}
	}
	d.decodeFields(v, decoders)
	encoded, err := json.Marshal(values)
	if err == nil {
		err = json.Unmarshal(encoded, &options)
	}
	if err != nil {
		d.recordError(v, "%v", err)
	}
	return options
}

func (d *decoder) decodeTextList(v value, maxItems int) []string {
	texts := d.decodeItems(v, d.decodeNonEmptyText)
	if len(texts) > maxItems {
		d.recordError(v, "may have at most %d entries", maxItems)
	}
	return texts
}
