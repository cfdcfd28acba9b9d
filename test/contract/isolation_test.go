package contract

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"hearth/api"
	"hearth/test/reliability/probe"
	"hearth/test/testutil"
)

// identifiers are what an intruder might know of a victim.
type identifiers struct {
	owner, tokenID, sessionID, turnID, callID, cursor, idempotencyKey, pageToken, text string
}

// unusedIdentifiers have the form of real ones, and never exist.
var unusedIdentifiers = identifiers{
	owner: "unused-owner", tokenID: "kunusedunusedunus", sessionID: "unused-session", turnID: "tunusedunused", callID: "cunusedcall",
	cursor: "tunusedunused:1", idempotencyKey: "unused-key", pageToken: "123456789012345678", text: "unusedword",
}

// expectedStatuses has the status of each operation, without its optional parameters, for another
// owner's identifiers. An operation that is added to the contract needs an entry.
var expectedStatuses = map[string]int{
	"listSessions": 200, "clearAllSessions": 204, "getOrCreateSession": 201, "getSession": 404, "updateSession": 404, "deleteSession": 204,
	"exportSession": 404, "closeSession": 202, "putDraft": 404, "forkSession": 404, "rewindSession": 404, "previewPrompt": 200,
	"runTurn": 200, "runTurnWait": 200, "getTurn": 404, "getTurnEvents": 404, "getTurnTrace": 404, "cancelTurn": 404, "postToolResults": 404,
	"runSingleTurn": 200, "runSingleTurnWait": 200, "generate": 200, "generateWait": 200, "countTokens": 200,
	"listAgents": 200, "getStatus": 200, "getHealth": 200, "getContract": 200,
	"createToken": 403, "listTokens": 403, "revokeToken": 403, "deleteOwner": 403, "trimMemory": 403, "getMetrics": 403,
}

// getParameter returns the value of a parameter of path, or "" if the test does not cover it.
func (ids identifiers) getParameter(path, name string) string {
	if name == "id" && strings.HasPrefix(path, "/tokens/") {
		return ids.tokenID
	}
	return map[string]string{
		"id": ids.sessionID, "turnId": ids.turnID, "owner": ids.owner, "Idempotency-Key": ids.idempotencyKey, "Last-Event-ID": ids.cursor,
		"after": ids.cursor, "pageToken": ids.pageToken, "q": ids.text, "pageSize": "1", "wait": "0",
	}[name]
}

// listBodies returns the bodies to send for a schema, or nil if the test does not cover it.
func (ids identifiers) listBodies(schema string) []any {
	type object = probe.Object
	parts := []object{{"text": "say " + ids.text}}
	return map[string][]any{
		"SessionRequest":    {object{"title": "intruder"}, object{"history": []object{{"role": "USER", "parts": parts}}}},
		"SessionUpdate":     {object{"title": "intruder", "metadata": object{"a": 1}}},
		"Draft":             {object{"text": "intruder"}},
		"ForkRequest":       {object{"newId": "copy"}},
		"RewindRequest":     {object{"turnId": ids.turnID}},
		"SingleTurnRequest": {object{"parts": parts}},
		"GenerateRequest":   {object{"sessionId": ids.sessionID, "contents": []object{{"role": "USER", "parts": parts}}}},
		"ToolResults":       {object{"results": []object{{"callId": ids.callID, "response": "intruder"}}}},
		"TokenRequest":      {object{"owner": ids.owner}},
		"TrimRequest":       {object{"level": "cache"}},
		"TurnRequest": {
			object{"parts": parts}, object{"parts": parts, "mustExist": true}, object{"parts": parts, "ifBusy": "reject"},
			object{"parts": parts, "ifBusy": "interrupt"}, object{"parts": parts, "replaceTurnId": ids.turnID},
		},
	}[schema]
}

type request struct {
	route   string
	body    any
	headers []string
}

// listRequests returns an operation's request with each body, and then with each optional parameter.
func listRequests(t *testing.T, method, path string, item *openapi3.PathItem, ids identifiers) (requests []request) {
	operation, route := item.GetOperation(method), method+" "+path
	bodies := []any{nil}
	if operation.RequestBody != nil {
		schema := strings.TrimPrefix(operation.RequestBody.Value.Content["application/json"].Schema.Ref, "#/components/schemas/")
		if bodies = ids.listBodies(schema); bodies == nil {
			t.Fatalf("%s: listBodies has no body for the schema %s", route, schema)
		}
	}
	var optional []request
	for _, parameter := range slices.Concat(item.Parameters, operation.Parameters) {
		name := parameter.Value.Name
		switch value := ids.getParameter(path, name); {
		case value == "":
			t.Fatalf("%s: getParameter has no value for %s", route, name)
		case parameter.Value.In == openapi3.ParameterInPath:
			route = strings.Replace(route, "{"+name+"}", url.PathEscape(value), 1)
		case parameter.Value.In == openapi3.ParameterInQuery:
			optional = append(optional, request{route: "?" + url.Values{name: {value}}.Encode()})
		default:
			optional = append(optional, request{headers: []string{name, value}})
		}
	}
	for _, body := range bodies {
		requests = append(requests, request{route: route, body: body})
	}
	for _, variant := range optional {
		requests = append(requests, request{route + variant.route, bodies[0], variant.headers})
	}
	return requests
}

var (
	// generatedValuePattern matches the values that differ between any two requests.
	generatedValuePattern = regexp.MustCompile(`"(turnId|sessionId|cursor|createdAt|updatedAt|owner)":"[^"]*"`)
	// timingDependentPattern matches event ids, and the events whose count depends on timing.
	timingDependentPattern = regexp.MustCompile(`(?m)^id: .*\n(data: .*\nevent: (text_message|progress)\n\n)?`)
)

// observeResponse returns all that a client learns from a request, apart from its own input.
func observeResponse(t *testing.T, client *probe.Client, r request, ids identifiers) (status int, observation string) {
	response, err := client.SendRequest(t.Context(), r.route, r.body, r.headers...)
	if rejection, isRejection := errors.AsType[*probe.APIError](err); isRejection {
		status, observation = rejection.Status, fmt.Sprint(marshalJSON(t, rejection.Problem), rejection.RetryAfter)
	} else {
		testutil.RequireNoError(t, err)
		defer func() { _ = response.Body.Close() }()
		status, observation = response.StatusCode, string(testutil.Must(io.ReadAll(response.Body))(t))
	}
	observation = generatedValuePattern.ReplaceAllString(timingDependentPattern.ReplaceAllString(observation, ""), `"$1":…`)
	replacer := strings.NewReplacer(ids.sessionID, "SESSION", ids.turnID, "TURN", ids.callID, "CALL", ids.text, "TEXT")
	return status, fmt.Sprint(status, " ", replacer.Replace(observation))
}

// probeEveryOperation sends each request with the token of a new owner, and returns the observations by operation.
func probeEveryOperation(t *testing.T, admin *probe.Client, round string, ids identifiers) map[string][]string {
	contract := testutil.Must(openapi3.NewLoader().LoadFromData([]byte(api.Contract)))(t)
	observations := map[string][]string{}
	for path, item := range contract.Paths.Map() {
		for method, operation := range item.Operations() {
			name := operation.OperationID
			for index, r := range listRequests(t, method, path, item, ids) {
				intruder, _ := issueToken(t, admin, probe.Object{"owner": fmt.Sprint(round, "-", name, "-", index)})
				status, observation := observeResponse(t, intruder, r, ids)
				if index == 0 && status != expectedStatuses[name] {
					t.Errorf("%s: %.300s\nexpectedStatuses[%q] is %d", r.route, observation, name, expectedStatuses[name])
				}
				observations[name] = append(observations[name], observation)
			}
		}
	}
	return observations
}

// createVictim gives client's owner a finished turn, a waiting one, a second page of sessions and a deleted session.
func createVictim(t *testing.T, client *probe.Client, owner, tokenID string) identifiers {
	// sessionID and text have the length of the unused ones, so that token counts are equal.
	ids := identifiers{owner: owner, tokenID: tokenID, sessionID: "victim-session", idempotencyKey: "victim-key", text: "secretword"}
	path := "/sessions/" + ids.sessionID
	for _, route := range []string{"PUT /sessions/second", "PUT /sessions/copy", "DELETE /sessions/copy"} {
		testutil.Must(client.DoRequest(route, nil))(t)
	}
	testutil.Must(client.DoRequest("PUT "+path, probe.Object{"title": ids.text, "metadata": probe.Object{"k": ids.text}, "tools": []probe.Object{{"name": "look"}}}))(t)
	testutil.Must(client.DoRequest("POST "+path+"/turns/wait", ids.listBodies("TurnRequest")[0], "Idempotency-Key", ids.idempotencyKey))(t)
	waiting := fetchJSON[api.Turn](t, client, "POST "+path+"/turns/wait", probe.Object{"text": "call look {}"})
	ids.turnID, ids.callID, ids.cursor = waiting.TurnId, waiting.PendingCalls[0].CallId, waiting.Cursor
	ids.pageToken = *fetchJSON[api.SessionList](t, client, "GET /sessions?pageSize=1", nil).NextPageToken
	return ids
}

func readVictimState(t *testing.T, client *probe.Client, ids identifiers) (state string) {
	path := "GET /sessions/" + ids.sessionID
	for _, route := range []string{"GET /sessions/second", path, path + "/turns/" + ids.turnID, "GET /sessions?q=" + ids.text, "GET /sessions", "GET /status"} {
		state += string(testutil.Must(client.DoRequest(route, nil))(t))
	}
	return state
}

func TestAnotherOwnerLearnsAndChangesNothing(t *testing.T) {
	for _, mode := range []string{"memory", "data directory"} {
		t.Run(mode, func(t *testing.T) {
			admin := startServer(t, mode == "data directory")
			baseline := probeEveryOperation(t, admin, "baseline", unusedIdentifiers) // no victim exists yet
			if covered := slices.Sorted(maps.Keys(baseline)); !slices.Equal(covered, slices.Sorted(maps.Keys(expectedStatuses))) {
				t.Fatalf("expectedStatuses does not have exactly the contract's operations %q", covered)
			}
			owner, issued := issueToken(t, admin, probe.Object{"owner": "victim"})
			for name, victim := range map[string]*probe.Client{"issued": owner, "main": admin} {
				ids := createVictim(t, victim, issued.Owner, issued.Id)
				before := readVictimState(t, victim, ids)
				for operation, observations := range probeEveryOperation(t, admin, name, ids) {
					for index, observation := range observations {
						if expected := baseline[operation][index]; observation != expected {
							t.Errorf("%s, request %d, with the ids of the %s token:\n%s\nbut with unused ids:\n%s", operation, index, name, observation, expected)
						}
					}
				}
				if after := readVictimState(t, victim, ids); after != before {
					t.Errorf("the state of the %s token changed from\n%s\nto\n%s", name, before, after)
				}
				assertTurnCompletes(t, victim, ids)
			}
		})
	}
}

// assertTurnCompletes shows that the identifiers were real, and that the victim's call is still open.
func assertTurnCompletes(t *testing.T, victim *probe.Client, ids identifiers) {
	path := "/sessions/" + ids.sessionID + "/turns/" + ids.turnID
	testutil.Must(victim.DoRequest("POST "+path+"/tool-results", probe.Object{"results": []probe.Object{{"callId": ids.callID, "response": 7}}}))(t)
	if turn := fetchJSON[api.Turn](t, victim, "GET "+path+"?wait=30", nil); turn.Text != "Result: 7" {
		t.Errorf("the victim's turn is %+v, expected the text \"Result: 7\"", turn)
	}
}

func TestEveryOperationButThePublicOnesNeedsAToken(t *testing.T) {
	anonymous := withToken(startServer(t, false), "")
	contract := testutil.Must(openapi3.NewLoader().LoadFromData([]byte(api.Contract)))(t)
	for path, item := range contract.Paths.Map() {
		for method, operation := range item.Operations() {
			r := listRequests(t, method, path, item, unusedIdentifiers)[0]
			isPublic := operation.Security != nil && len(*operation.Security) == 0
			if status, _ := observeResponse(t, anonymous, r, unusedIdentifiers); (status == http.StatusUnauthorized) == isPublic {
				t.Errorf("%s without a token: status %d", r.route, status)
			}
		}
	}
}
