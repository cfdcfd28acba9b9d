// Command orders-mcp is an MCP server, on stdio, over a few sample orders.
package main

import (
	"context"
	"encoding/json"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	sampleShop, err := newShop(time.Now())
	if err != nil {
		log.Fatal(err)
	}
	if err := newServer(sampleShop).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

func newServer(sampleShop *shop) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1"}, nil)
	addTool(server, "list_orders", "List a customer's orders, with each item's sku, price and any problem.", `{
		"type": "object",
		"properties": {
			"customer": {"type": "integer", "description": "The customer's number"},
			"period": {"type": "string", "enum": ["this_month", "last_month", "all"]}
		},
		"required": ["customer"]
	}`, sampleShop.listOrders)
	addTool(server, "get_order", "Show one order by its number.", `{
		"type": "object",
		"properties": {"order": {"type": "integer", "description": "The order's number"}},
		"required": ["order"]
	}`, sampleShop.getOrder)
	addTool(server, "refund_item", "Refund one item of a delivered order.", `{
		"type": "object",
		"properties": {
			"order": {"type": "integer", "description": "The order's number"},
			"sku": {"type": "string", "description": "The item's sku, from the order"},
			"reason": {"type": "string"}
		},
		"required": ["order", "sku"]
	}`, sampleShop.refundItem)
	return server
}

// addTool registers handler. The SDK checks arguments against schema and returns an error as the tool's result.
func addTool[In, Out any](server *mcp.Server, name, description, schema string, handler func(In) (Out, error)) {
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)}
	mcp.AddTool(server, tool, func(_ context.Context, _ *mcp.CallToolRequest, input In) (*mcp.CallToolResult, Out, error) {
		output, err := handler(input)
		return nil, output, err
	})
}
