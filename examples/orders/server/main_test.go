package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hearth/internal/agentfile"
	"hearth/internal/tools"
	"hearth/internal/tools/mcp"
)

func TestMain(m *testing.M) {
	if os.Getenv("ORDERS_SERVE") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestLastMonthIsRelativeToTheCurrentDate(t *testing.T) {
	for today, expected := range map[string]string{"2027-01-04": "2026-12-12", "2028-03-31": "2028-02-12"} {
		now, err := time.Parse(time.DateOnly, today)
		if err != nil {
			t.Fatal(err)
		}
		sampleShop, err := newShop(now)
		if err != nil {
			t.Fatal(err)
		}
		actual, err := sampleShop.listOrders(listArgs{Customer: 1042, Period: "last_month"})
		if err != nil || len(actual.Orders) != 1 || actual.Orders[0].Date != expected {
			t.Errorf("on %s: %+v, %v; expected one order of %s", today, actual, err, expected)
		}
	}
}

// TestAgentFile runs the example as Hearth does, with this test binary as the server.
func TestAgentFile(t *testing.T) {
	file, err := agentfile.Load("../agent.yaml")
	if err != nil {
		t.Fatal(err)
	}
	config := &file.MCPServers[0]
	if expected, _ := filepath.Abs("../../../bin/orders-mcp"); config.Command != expected {
		t.Errorf("command = %s, expected %s", config.Command, expected)
	}
	if config.Command, err = os.Executable(); err != nil {
		t.Fatal(err)
	}
	config.Env = map[string]string{"ORDERS_SERVE": "1"}
	servers := mcp.Start(file.MCPServers, zerolog.Nop())
	defer servers.Close()
	declaredTools, err := servers.ListTools(t.Context())
	if err != nil || len(declaredTools) != 3 {
		t.Fatalf("%v, %+v", err, servers.Status())
	}
	toolsByName := map[string]*tools.Tool{}
	for _, tool := range declaredTools {
		toolsByName[tool.Name] = tool
		if tool.NeedsApproval != (tool.Name == "refund_item") {
			t.Errorf("%s: NeedsApproval = %v", tool.Name, tool.NeedsApproval)
		}
	}
	for _, step := range []struct {
		tool, args, expected string
		isError              bool
	}{
		{"list_orders", `{"customer":1042,"period":"last_month"}`, "arrived broken", false},
		{"list_orders", `{"customer":1042}`, "Desk lamp", false},
		{"list_orders", `{"customer":2310,"period":"this_month"}`, `{"orders":[]}`, false},
		{"list_orders", `{"customer":9}`, "no customer 9", true},
		{"refund_item", `{"order":5013,"sku":"kettle"}`, "use one of TEA-250, KETTLE-1", true},
		{"refund_item", `{"order":5021,"sku":"TOWEL-2"}`, "not delivered", true},
		{"refund_item", `{"order":5013,"sku":"KETTLE-1"}`, `"amount":"39.90"`, false},
		{"refund_item", `{"order":5013,"sku":"KETTLE-1"}`, "already refunded", true},
		{"get_order", `{"order":5013}`, `"refunded":true`, false},
		{"get_order", `{"order":1}`, "no order 1", true},
	} {
		actual := toolsByName[step.tool].Run(t.Context(), []byte(step.args))
		if actual.IsError != step.isError || !strings.Contains(string(actual.Body), step.expected) {
			t.Errorf("%s %s = %s (error %v), expected %s", step.tool, step.args, actual.Body, actual.IsError, step.expected)
		}
	}
}
