package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"hearth/bench/internal/chat"
)

var (
	customers = strings.Fields("Alvarez Becker Chen Dubois Eriksen Fontaine Gupta Haddad Ivanov Jensen Kowalski Larsen Moreau Novak Okafor Petrov Quinn Rossi Sato Tanaka")
	months    = strings.Fields("March April May June July August September October")
	cities    = strings.Fields("Leipzig Porto Ghent Turin Malmo Graz Lyon")
)

const (
	firstCustomerID = 1040
	firstParcelID   = 73510
)

var shopAgent = &agent{
	name: "shop", contextSize: 4096, slotCount: 4,
	instructions: "You are the assistant of a shop. Use the tools to look up facts, one call at a time, until you have the answer. Then answer in one short sentence.",
	openTools: func(context.Context) (toolSet, error) {
		return toolSet{tools: shopTools, call: callShopTool, close: func() {}}, nil
	},
}

var shopTools = []chat.Tool{
	declareTool("get_stock", "Get the units in stock of a product.", "sku", "string"),
	declareTool("list_invoices", "List the invoices of a month, such as January.", "month", "string"),
	declareTool("find_customer", "Get a customer's id from their name.", "name", "string"),
	declareTool("get_latest_order", "Get a customer's latest order and its parcel id.", "customer_id", "integer"),
	declareTool("track_parcel", "Get the current location of a parcel.", "parcel_id", "integer"),
}

func declareTool(name, description, parameter, parameterType string) chat.Tool {
	schema := fmt.Appendf(nil, `{"type":"object","properties":{%q:{"type":%q}},"required":[%[1]q]}`, parameter, parameterType)
	return chat.Tool{Name: name, Description: description, Parameters: schema}
}

func countStock(sku string) int { return 100 + int(crc32.ChecksumIEEE([]byte(sku))%900) }

func findOverdueIndex(month string) int { return (7 + 5*slices.Index(months, month)) % len(customers) }

type invoice struct {
	ID       int     `json:"id"`
	Customer string  `json:"customer"`
	Date     string  `json:"date"`
	Total    float64 `json:"total"`
	Status   string  `json:"status"`
}

func listInvoices(month string) (invoices []invoice) {
	monthIndex := slices.Index(months, month)
	for index, customer := range customers {
		invoices = append(invoices, invoice{
			ID: 5000 + 20*monthIndex + index, Customer: customer, Date: fmt.Sprintf("2026-%02d-%02d", monthIndex+3, index+1),
			Total: float64(1990+(index*3767+monthIndex*911)%40000) / 100, Status: "paid",
		})
	}
	invoices[findOverdueIndex(month)].Status = "overdue"
	return invoices
}

// nextStep is a result in the middle of the chain.
type nextStep struct {
	Next       string `json:"next"`
	CustomerID int    `json:"customer_id,omitzero"`
	ParcelID   int    `json:"parcel_id,omitzero"`
}

// callShopTool returns indented JSON, as the MCP SDKs' servers do.
func callShopTool(_ context.Context, call chat.Call) (string, error) {
	var args struct {
		SKU, Month, Name string
		CustomerID       int `json:"customer_id"`
		ParcelID         int `json:"parcel_id"`
	}
	if err := json.Unmarshal([]byte(call.Args), &args); err != nil {
		return "", err
	}
	isCustomerIndex := func(index int) bool { return 0 <= index && index < len(customers) }
	var result any
	switch {
	case call.Name == "get_stock":
		result = map[string]any{"sku": args.SKU, "units": countStock(args.SKU)}
	case call.Name == "list_invoices" && slices.Contains(months, args.Month):
		result = listInvoices(args.Month)
	case call.Name == "find_customer" && slices.Contains(customers, args.Name):
		result = nextStep{Next: "Now call get_latest_order.", CustomerID: firstCustomerID + slices.Index(customers, args.Name)}
	case call.Name == "get_latest_order" && isCustomerIndex(args.CustomerID-firstCustomerID):
		result = nextStep{Next: "Now call track_parcel.", ParcelID: firstParcelID + args.CustomerID - firstCustomerID}
	case call.Name == "track_parcel" && isCustomerIndex(args.ParcelID-firstParcelID):
		result = map[string]any{"location": cities[(args.ParcelID-firstParcelID)%len(cities)]}
	default:
		return "", errors.New("not found")
	}
	text, err := json.MarshalIndent(result, "", "  ")
	return string(text), err
}
