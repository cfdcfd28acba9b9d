package agent

import (
	"context"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// overflowingEngine rejects the prompt of each prediction as too long.
type overflowingEngine struct{ engine.Engine }

func (overflowingEngine) PredictNextToken(context.Context, engine.Prompt, string, func(engine.Progress)) (engine.Prediction, error) {
	return engine.Prediction{}, newOverflowError(testContextSize+1, testContextSize)
}

func TestArgumentCheckThatOverflowsDoesNotFailTheTurn(t *testing.T) {
	f, _ := newShopFixture(t, Config{}, nil)
	f.agent.engine = overflowingEngine{f.agent.engine}
	f.outputs = []modelOutput{callCoupon(`{"customer_id":47,"percent":50}`)}
	if result := f.runTurn("Half price for customer 47"); result.Status != conversation.Completed {
		t.Errorf("status = %s, error = %+v", result.Status, result.Err)
	}
	f.assertCalls(`send_coupon{"customer_id":47,"percent":50}`)
}

func TestGivenIdentifierWithoutDigitsRunsWithoutPredictions(t *testing.T) {
	for message, expected := range map[string][]string{"Block the user id alice": {`block{"user_id":"alice"}`}, "Block her": nil} {
		tool := declareTool(t, tools.Spec{Name: "block", Parameters: []byte(`{"type":"object","properties":{"user_id":{"type":"string"}},"required":["user_id"]}`)}, "1")
		f := newFixture(t, Config{CallChecks: CallChecksOn, Tools: []*tools.Tool{tool}})
		f.outputs = []modelOutput{callToolWithArguments("block", `{"user_id":"alice"}`)}
		f.runTurn(message)
		f.assertCalls(expected...)
	}
}
