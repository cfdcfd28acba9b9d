package agent

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/tools"
)

// declareManyTools returns get_weather, lock_door, and count tools that each match only their own topic, such as "topic7".
func declareManyTools(t testing.TB, count int) []*tools.Tool {
	specs := []tools.Spec{{Name: "get_weather", Description: "Gives the forecast."}, {Name: "lock_door", Description: "Secures an entrance."}}
	for i := range count {
		specs = append(specs, tools.Spec{
			Name: fmt.Sprint("tool", i), Description: fmt.Sprint("Handles topic", i, strings.Repeat(" and nothing else", 15)),
			Parameters: []byte(`{"type":"object","properties":{"key":{"type":"string","description":"Selects the record"}}}`),
		})
	}
	declared, err := tools.Declare(specs)
	if err != nil {
		t.Fatal(err)
	}
	for _, tool := range declared {
		tool.Run = declareTool(t, tools.Spec{Name: "stub"}, `"done"`).Run
	}
	return declared
}

func callToolWithArguments(name, arguments string) modelOutput {
	return modelOutput{done: engine.Done{Calls: []conversation.Call{{Name: name, Args: []byte(arguments)}}}}
}

// assertOffered checks the "name:reason" pairs in the trace of the last model call.
func assertOffered(t *testing.T, result Result, expected ...string) {
	t.Helper()
	var actual []string
	for _, tool := range result.Trace.ModelCalls[len(result.Trace.ModelCalls)-1].Tools {
		actual = append(actual, tool.Name+":"+string(tool.Reason))
	}
	if !slices.Equal(actual, expected) || result.Err != nil {
		t.Errorf("offered tools = %v with the error %v, expected %v", actual, result.Err, expected)
	}
}

func extendsPrompt(next, previous engine.Prompt) bool {
	return next.Instructions == previous.Instructions && reflect.DeepEqual(next.Tools, previous.Tools) &&
		len(next.Contents) >= len(previous.Contents) && reflect.DeepEqual(next.Contents[:len(previous.Contents)], previous.Contents)
}

func listNames(list []conversation.Tool) (names []string) {
	for _, tool := range list {
		names = append(names, tool.Name)
	}
	return names
}

func TestSmallToolSetIsOfferedWhole(t *testing.T) {
	for _, config := range []Config{{Tools: declareManyTools(t, 6)}, {Tools: declareManyTools(t, 16), ToolSelection: ToolSelectionAll}} {
		f := newFixture(t, config)
		f.runTurn("What is the weather?")
		if request := f.requests[0]; len(request.Tools) != len(config.Tools) || request.Callable != nil {
			t.Errorf("tools = %v, callable = %v", listNames(request.Tools), listNames(request.Callable))
		}
	}
}

func TestSelectedToolsKeepThePrefix(t *testing.T) {
	f := newFixture(t, Config{Tools: declareManyTools(t, 100)})
	assertOffered(t, f.runTurn("say hi"), "search_tools:builtin")
	assertOffered(t, f.runTurn("Wie ist das Wetter? The weather!"), "search_tools:builtin", "get_weather:matched")
	f.outputs = []modelOutput{callToolWithArguments("search_tools", `{"query":"secure the entrance"}`), callTools("lock_door")}
	result := f.runTurn("Sperr ab.")
	assertOffered(t, result, "search_tools:builtin", "get_weather:matched", "lock_door:searched")
	f.assertPromptContains("Gives the forecast.", "Secures an entrance.", "done")
	f.assertWarnings()
	if call := filterEvents[conversation.Step](f.events)[0].Calls[0]; call.WaitsForClient() {
		t.Errorf("the search waits for the client: %+v", call)
	}
	if body := result.Entries[2].Parts[0].(conversation.Response).Body; string(body) != `{"tools":["lock_door"]}` {
		t.Errorf("history has the search result %s", body)
	}
	f.runTurn("And the weather now?")
	for i, request := range f.requests[1:] {
		if !extendsPrompt(request.Prompt, f.requests[i].Prompt) {
			t.Errorf("prompt %d does not extend the previous one", i+1)
		}
	}
	if request := f.requests[0]; len(request.Callable) != 103 || !strings.Contains(request.Tools[0].Description, "tool99") {
		t.Errorf("%d tools are callable, and the search tool says %q", len(request.Callable), request.Tools[0].Description)
	}
}

func TestCallToToolThatIsNotOfferedIsRetriedWithItsDefinition(t *testing.T) {
	f := newFixture(t, Config{Tools: declareManyTools(t, 100)})
	f.outputs = []modelOutput{callToolWithArguments("tool7", `{"key":"guess"}`), callToolWithArguments("tool7", `{"key":"informed"}`)}
	result := f.runTurn("informed")
	assertOffered(t, result, "search_tools:builtin", "tool7:called")
	steps := filterEvents[conversation.Step](f.events)
	if len(steps) != 1 || string(steps[0].Calls[0].Args) != `{"key":"informed"}` || result.Trace.ModelCalls[1].Purpose != purposeToolNotOffered {
		t.Errorf("steps = %+v, trace = %+v", steps, result.Trace)
	}
}

func TestSearchDoesNotSatisfyARequiredCall(t *testing.T) {
	f := newFixture(t, Config{Tools: declareManyTools(t, 100)})
	f.outputs = []modelOutput{callToolWithArguments("search_tools", `{"query":"lock_door"}`), callTools("lock_door")}
	f.runTurn("Sperr ab.", func(turn *Turn) { turn.Options.ToolChoice = ToolRequired })
	if len(f.requests) != 3 || !f.requests[1].RequireCall || f.requests[2].RequireCall {
		t.Errorf("%d model calls, expected 3 of which the first 2 require a call", len(f.requests))
	}
}

func TestLargestToolSetAdmitsOnlyOfferedTools(t *testing.T) {
	f := newFixture(t, Config{Tools: declareManyTools(t, tools.MaxTools-2)})
	assertOffered(t, f.runTurn("topic1000"), "search_tools:builtin", "tool1000:matched")
	if names := listNames(f.requests[0].Callable); !slices.Equal(names, []string{"search_tools", "tool1000"}) {
		t.Errorf("callable = %v", names)
	}
}

func TestOffersAfterRewindRestartAndImport(t *testing.T) {
	f := newFixture(t, Config{Tools: declareManyTools(t, 100)})
	f.outputs = []modelOutput{callTools("get_weather")}
	f.runTurn("weather")
	length := len(f.conversation.History)
	f.runTurn("door")
	forked := f.conversation

	f.rewindHistory(length)
	assertOffered(t, f.runTurn("topic3"), "search_tools:builtin", "get_weather:matched", "tool3:matched")

	stored, _ := json.Marshal(forked.Window)
	f.conversation = Conversation{History: forked.History}
	if err := json.Unmarshal(stored, &f.conversation.Window); err != nil {
		t.Fatal(err)
	}
	assertOffered(t, f.runTurn("again"), "search_tools:builtin", "get_weather:matched", "lock_door:matched")

	f.conversation = Conversation{History: forked.History[:length]}
	assertOffered(t, f.runTurn("again"), "search_tools:builtin", "get_weather:called")
}

func TestLongConversationWithdrawsUnusedOffersBeforeTurns(t *testing.T) {
	f := newFixture(t, Config{Tools: declareManyTools(t, 100)})
	for i := range 40 {
		f.runTurn(fmt.Sprint("topic", i%30, " weather"))
		f.assertPromptContains(fmt.Sprint("Handles topic", i%30, " "), "Gives the forecast.")
	}
	if f.conversation.Window.Dropped != 0 || len(f.conversation.Window.Offers) > 25 {
		t.Errorf("window = %+v", f.conversation.Window)
	}
}

func TestBuiltinToolsYieldTheirNames(t *testing.T) {
	own := []*tools.Tool{declareTool(t, tools.Spec{Name: "search_tools"}, "1"), declareTool(t, tools.Spec{Name: "read_result"}, `"`+generateText(9000)+`"`)}
	f := newFixture(t, Config{Tools: append(declareManyTools(t, 100), own...)})
	f.outputs = []modelOutput{callTools("read_result")}
	assertOffered(t, f.runTurn("result"), "search_tools_2:builtin", "read_result:matched", "read_result_2:builtin")
	f.assertPromptContains("call read_result_2 with")
}

type remoteEngine struct{ engine.Engine }

func (e remoteEngine) Status() engine.Status {
	status := e.Engine.Status()
	status.Remote = true
	return status
}

func TestRemoteEngineGetsOfferedToolsAsTools(t *testing.T) {
	f := newFixture(t, Config{Tools: declareManyTools(t, 100)})
	f.agent.engine = remoteEngine{f.agent.engine}
	f.runTurn("weather")
	request := f.requests[0]
	if names := listNames(request.CallableTools()); !slices.Equal(names, []string{"search_tools", "get_weather"}) || request.Contents[0].Text() != "weather" {
		t.Errorf("tools = %v, message = %q", names, request.Contents[0].Text())
	}
}

func TestLongServerInstructionsComeWithTheServersFirstTool(t *testing.T) {
	declared := declareManyTools(t, 100)
	declared[0].Server = &tools.Server{Name: "house", Instructions: generateText(400)}
	declared[1].Server = declared[0].Server
	f := newFixture(t, Config{Tools: declared})
	for i, message := range []string{"hello", "weather", "door"} {
		f.runTurn(message)
		if count := strings.Count(fmt.Sprint(f.lastPrompt()), "FIRST"); count != min(i, 1) {
			t.Errorf("after %q the prompt has the instructions %d times", message, count)
		}
	}
}

// BenchmarkSelection measures the first prompt of a turn with tools.MaxTools tools.
func BenchmarkSelection(b *testing.B) {
	declared := declareManyTools(b, tools.MaxTools-2)
	for name, sets := range map[string][2][]*tools.Tool{"agent file": {declared, nil}, "session": {nil, declared}} {
		b.Run(name, func(b *testing.B) {
			a := newFixture(nil, Config{Tools: sets[0]}).agent
			turn := Turn{Conversation: Conversation{Tools: sets[1]}, Message: conversation.NewTextContent(conversation.User, "Get the record of topic1000 and lock the door")}
			for b.Loop() {
				if _, err := a.PreviewPrompt(b.Context(), turn); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
