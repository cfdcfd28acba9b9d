package eval

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/agentfile"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/tools"
	"hearth/test/testutil"
)

const weatherTools = `
tools:
  - name: get_weather
    parameters:
      type: object
      properties: {city: {type: string}, unit: {type: string, default: C}, note: {type: string}}
      required: [city]
    mocks:
      - {when: {city: Oslo}, result: {celsius: 4}}
      - {when: {city: Lima}, error: No station.}
  - {name: find_city, parameters: {type: object, properties: {query: {type: string}}}}
`

func parseCases(t *testing.T, text string) *File {
	t.Helper()
	return testutil.Must(Parse("cases.yaml", []byte(text)))(t)
}

func newEngineFactory(model enginetest.Model, cache ReplyCache) func(context.Context) (engine.Engine, ReplyCache, error) {
	return func(context.Context) (engine.Engine, ReplyCache, error) {
		return enginetest.New(4096, model), cache, nil
	}
}

// weatherModel calls get_weather for the last word of a message, and then quotes the result.
type weatherModel struct{ callCount atomic.Int64 }

func (m *weatherModel) generate(_ context.Context, r engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
	m.callCount.Add(1)
	last := r.Contents[len(r.Contents)-1]
	if response, isResult := conversation.FindPart[conversation.Response](last); isResult {
		emit(engine.Text("It says " + string(response.Body)))
		return engine.Done{}, nil
	}
	words := strings.Fields(last.Text())
	return engine.Done{Calls: []conversation.Call{{Name: "get_weather", Args: []byte(`{"city":"` + words[len(words)-1] + `"}`)}}}, nil
}

func runOnHearth(t *testing.T, model enginetest.Model, cache ReplyCache, suite Suite) Report {
	t.Helper()
	runner := Runner{StartEngine: newEngineFactory(model, cache), StartLoop: StartHearth, Parallel: 2}
	return testutil.Must(runner.Run(t.Context(), []Suite{suite}))(t)
}

const weatherCases = weatherTools + `
cases:
  - name: two-turns
    history: {user: Find Oslo, calls: {tool: find_city, args: {query: Oslo}, result: Norway}, answer: It is in Norway.}
    turns:
      - {user: Weather in Oslo, calls: {tool: get_weather, args: {city: Oslo}}, answer: {contains: '"celsius":4'}}
      - {user: And in Lima, calls: get_weather, answer: {matches: no station}}
  - {name: no-mock-matches, user: Weather in Rome, calls: get_weather, answer: {contains: not found}}
  - {name: unchecked-answer, user: Now in Oslo, calls: get_weather}
  - name: stops-at-failure
    turns:
      - {user: Weather in Bern, calls: {tool: get_weather, args: {city: Oslo}}}
      - {user: Never sent}
`

func TestHearthRunsCasesAndStopsEarly(t *testing.T) {
	report := runOnHearth(t, new(weatherModel).generate, ReplyCache{}, Suite{File: parseCases(t, weatherCases), Agent: agentfile.Default()})
	for i, expectedCallCount := range []int{4, 2, 1, 1} {
		if result := report.Cases[i]; result.Usage.ModelCalls != expectedCallCount || result.Passed != (i < 3) {
			t.Errorf("%s: %d model calls, expected %d", FormatResult(result, true), result.Usage.ModelCalls, expectedCallCount)
		}
	}
	if report.Score != 0.75 || report.Failures[WrongValue] != 1 || !strings.Contains(report.FormatSummary(), "3 of 4 cases, 75% (30% to 95%)") {
		t.Errorf("summary = %s", report.FormatSummary())
	}
	var decoded Report
	testutil.RequireNoError(t, json.Unmarshal(testutil.Must(EncodeJSON(report))(t), &decoded))
	if transcript := decoded.Cases[3].Transcript; !slices.Equal(transcript[1].Calls, []string{`get_weather{"city":"Bern"}`}) {
		t.Errorf("transcript = %v, expected the failed call", transcript)
	}
}

func TestSecondRunReplaysEncryptedReplies(t *testing.T) {
	cache, model := ReplyCache{Directory: t.TempDir(), Namespace: "model"}, new(weatherModel)
	suite := Suite{File: parseCases(t, weatherCases), Agent: agentfile.Default()}
	first := runOnHearth(t, model.generate, cache, suite)
	paths := testutil.Must(filepath.Glob(filepath.Join(cache.Directory, "*")))(t)
	for _, path := range paths {
		if data := testutil.Must(os.ReadFile(path))(t); regexp.MustCompile("It says|get_weather").Match(data) {
			t.Errorf("%s holds a reply in clear text", path)
		}
	}
	testutil.RequireNoError(t, os.Truncate(paths[0], 20))
	model.callCount.Store(0)
	second := runOnHearth(t, model.generate, cache, suite)
	if model.callCount.Load() != 1 || second.Score != first.Score || second.Usage.Prefilled != first.Usage.Prefilled || second.Usage.ReplayedCalls != first.Usage.ModelCalls-1 {
		t.Errorf("%d model calls, expected only that of the damaged entry; usage = %+v, first %+v", model.callCount.Load(), second.Usage, first.Usage)
	}
	cache.Namespace = "another model"
	if third := runOnHearth(t, model.generate, cache, suite); third.Usage.ReplayedCalls != 0 {
		t.Errorf("another namespace replayed %d calls", third.Usage.ReplayedCalls)
	}
}

func TestRequestHashCoversAllThatReachesTheModel(t *testing.T) {
	call := func(id, args string) []conversation.Content {
		return []conversation.Content{{TurnID: id, Parts: []conversation.Part{conversation.Call{ID: id, Name: "f", Args: []byte(args)}}}}
	}
	base := engine.Request{Prompt: engine.Prompt{Contents: call("a", "{}")}}
	baseHash, _ := hashValues(base)
	for name, testCase := range map[string]struct {
		change  func(*engine.Request)
		isEqual bool
	}{
		"ids, key and date": {func(r *engine.Request) { r.Contents, r.Key.Session, r.Date = call("b", "{}"), "s", time.Now() }, true},
		"arguments":         {func(r *engine.Request) { r.Contents = call("a", `{"x":1}`) }, false},
		"zero temperature":  {func(r *engine.Request) { r.Temperature = new(0.0) }, false},
		"constraint":        {func(r *engine.Request) { r.ForbidCall = true }, false},
		"callable tools":    {func(r *engine.Request) { r.Callable = []conversation.Tool{{Name: "f"}} }, false},
		"instructions":      {func(r *engine.Request) { r.Instructions = "x" }, false},
	} {
		changed := base
		testCase.change(&changed)
		if hash, isHashable := hashValues(changed); !isHashable || (hash == baseHash) != testCase.isEqual {
			t.Errorf("%s: hashes are equal = %t, expected %t", name, hash == baseHash, testCase.isEqual)
		}
	}
}

// functionLoop is a Loop whose turns are a function.
type functionLoop func(context.Context, TurnInput) TurnOutcome

func (functionLoop) Close()              {}
func (functionLoop) CloseSession(string) {}
func (f functionLoop) RunTurn(ctx context.Context, input TurnInput) TurnOutcome {
	return f(ctx, input)
}

// readAnswer makes a model call, and stops it after maxDeltaCount deltas.
func readAnswer(ctx context.Context, model engine.Engine, input TurnInput, maxDeltaCount int) (outcome TurnOutcome) {
	prompt := engine.Prompt{Key: engine.Key{Session: input.SessionID}, Contents: []conversation.Content{conversation.NewTextContent(conversation.User, input.Message)}}
	for output, err := range model.Generate(ctx, engine.Request{Prompt: prompt}) {
		if err != nil {
			outcome.Error = err.Error()
		}
		if delta, isText := output.(engine.Text); isText {
			outcome.Answer += string(delta)
		}
		if maxDeltaCount--; maxDeltaCount == 0 {
			break
		}
	}
	return outcome
}

func TestIncompleteReplyIsNeverTakenForAWholeOne(t *testing.T) {
	runner := Runner{StartEngine: newEngineFactory(enginetest.NewTextModel("one ", "two"), ReplyCache{Directory: t.TempDir()})}
	runner.StartLoop = func(model engine.Engine, _ agentfile.File) (Loop, error) {
		return functionLoop(func(ctx context.Context, input TurnInput) TurnOutcome {
			readAnswer(ctx, model, input, 1)
			return readAnswer(ctx, model, input, math.MaxInt)
		}), nil
	}
	suites := []Suite{{File: parseCases(t, "cases: [{name: a, user: Count, answer: {contains: one two}}]")}}
	for _, expectedReplayCount := range []int{0, 2} {
		if result := testutil.Must(runner.Run(t.Context(), suites))(t).Cases[0]; !result.Passed || result.Usage.ReplayedCalls != expectedReplayCount {
			t.Errorf("%s: %d replayed calls, expected %d", FormatResult(result, true), result.Usage.ReplayedCalls, expectedReplayCount)
		}
	}
}

func TestPredictionsAreCached(t *testing.T) {
	scripted, predictionCount := enginetest.New(4096, nil), 0
	scripted.Predict = func(_ engine.Prompt, prefix string) map[string]float64 {
		predictionCount++
		return map[string]float64{prefix: 0.5}
	}
	model := newCachingEngine(scripted, ReplyCache{Directory: t.TempDir()}, func(err error) { t.Error(err) })
	for _, prefix := range []string{"a", "b", "a"} {
		if prediction := testutil.Must(model.PredictNextToken(t.Context(), engine.Prompt{}, prefix, func(engine.Progress) {}))(t); prediction.Probabilities[prefix] != 0.5 {
			t.Errorf("prediction for %q = %v", prefix, prediction)
		}
	}
	if predictionCount != 2 {
		t.Errorf("the engine made %d predictions, expected 2", predictionCount)
	}
}

func TestFirstCallOfAPrefixRunsAloneAndTheRestConcurrently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex // guards startTimes
		var startTimes []time.Duration
		start := time.Now()
		model := func(_ context.Context, _ engine.Request, emit func(engine.Output) bool) (engine.Done, error) {
			mu.Lock()
			startTimes = append(startTimes, time.Since(start))
			mu.Unlock()
			time.Sleep(time.Second)
			emit(engine.Text("Hello"))
			return engine.Done{}, nil
		}
		runner := Runner{StartEngine: newEngineFactory(model, ReplyCache{}), Parallel: 3, StartLoop: func(model engine.Engine, _ agentfile.File) (Loop, error) {
			return functionLoop(func(ctx context.Context, input TurnInput) TurnOutcome {
				return readAnswer(ctx, model, input, math.MaxInt)
			}), nil
		}}
		testutil.Must(runner.Run(t.Context(), []Suite{{File: parseCases(t, "cases: [{name: a, user: a}, {name: b, user: b}, {name: c, user: c}]")}}))(t)
		if expected := []time.Duration{0, time.Second, time.Second}; !slices.Equal(startTimes, expected) {
			t.Errorf("model calls started at %v, expected %v", startTimes, expected)
		}
	})
}

func TestRealToolRunsOnlyIfListedUnmockedAndAccepted(t *testing.T) {
	for name, testCase := range map[string]struct {
		header, calls    string
		expectedRunCount int64
	}{
		"not listed":          {"", "get_weather", 0},
		"another glob":        {"realTools: find_*", "get_weather", 0},
		"listed":              {"realTools: get_*", "get_weather", 1},
		"mocked":              {"realTools: '*'\nmocks: {get_weather: {result: 1}}", "get_weather", 0},
		"mock of other calls": {"realTools: '*'\nmocks: {get_weather: {when: {city: Rome}, result: 1}}", "get_weather", 1},
		"mocked in the call":  {"realTools: '*'", "{tool: get_weather, result: 1}", 0},
		"wrong arguments":     {"realTools: '*'", "{tool: get_weather, args: {city: Rome}}", 0},
		"unexpected":          {"realTools: '*'", "[]", 0},
	} {
		var runCount atomic.Int64
		agent := agentfile.Default()
		agent.Tools = testutil.Must(tools.Declare([]tools.Spec{{Name: "get_weather", Parameters: []byte(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`)}}))(t)
		agent.Tools[0].Run = func(context.Context, json.RawMessage) tools.Result {
			runCount.Add(1)
			return tools.Result{Body: []byte("1")}
		}
		file := parseCases(t, testCase.header+"\ncases: [{name: a, user: Weather in Oslo, calls: "+testCase.calls+"}]")
		runner := Runner{StartEngine: newEngineFactory(nil, ReplyCache{}), StartLoop: func(_ engine.Engine, loopAgent agentfile.File) (Loop, error) {
			if loopAgent.Tools[0].Run != nil {
				t.Errorf("%s: the loop can run the real tool itself", name)
			}
			return functionLoop(func(_ context.Context, input TurnInput) TurnOutcome {
				input.RunCalls([]conversation.Call{{Name: "get_weather", Args: []byte(`{"city":"Oslo"}`)}})
				return TurnOutcome{}
			}), nil
		}}
		testutil.Must(runner.Run(t.Context(), []Suite{{File: file, Agent: agent}}))(t)
		if runCount.Load() != testCase.expectedRunCount {
			t.Errorf("%s: the tool ran %d times, expected %d", name, runCount.Load(), testCase.expectedRunCount)
		}
	}
}

func TestEngineErrorFailsTheCaseAndIsNotCached(t *testing.T) {
	cache, suite := ReplyCache{Directory: t.TempDir()}, Suite{File: parseCases(t, "cases: [{name: a, user: Hi}]"), Agent: agentfile.Default()}
	failingModel := func(context.Context, engine.Request, func(engine.Output) bool) (engine.Done, error) {
		return engine.Done{}, errors.New("out of memory")
	}
	if report := runOnHearth(t, failingModel, cache, suite); report.Failures[TurnError] != 1 {
		t.Errorf("failures = %v, expected an error", report.Failures)
	}
	if report := runOnHearth(t, enginetest.NewTextModel("Hello"), cache, suite); report.Score != 1 {
		t.Errorf("failures after the engine recovered = %v", report.Failures)
	}
}

func TestWilsonInterval(t *testing.T) {
	for _, row := range [][4]float64{{0, 10, 0, 0.2775}, {10, 10, 0.7225, 1}, {81, 263, 0.2553, 0.3662}} {
		if interval := computeWilsonInterval(int(row[0]), int(row[1])); math.Abs(interval[0]-row[2]) > 1e-4 || math.Abs(interval[1]-row[3]) > 1e-4 {
			t.Errorf("interval of %g in %g = %v, expected %v", row[0], row[1], interval, row[2:])
		}
	}
}
