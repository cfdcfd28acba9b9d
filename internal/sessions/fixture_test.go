package sessions

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hearth/internal/agent"
	"hearth/internal/apierror"
	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/enginetest"
	"hearth/internal/storage"
	"hearth/internal/storage/storagetest"
	"hearth/internal/tools"
)

const clientTimeout = 72 * time.Hour

// faultyRepository fails every write once it has made writeLimit of them.
type faultyRepository struct {
	storage.SessionRepository
	writeLimit, appendedEntryCount atomic.Int64
}

var errDiskFull = apierror.New(apierror.StorageFull, "The disk is full.")

func (r *faultyRepository) ApplyChanges(changes ...storage.Change) error {
	if r.writeLimit.Add(-int64(len(changes))) < 0 {
		r.writeLimit.Add(int64(len(changes)))
		return errDiskFull
	}
	for _, change := range changes {
		r.appendedEntryCount.Add(int64(len(change.AppendHistory)))
	}
	return r.SessionRepository.ApplyChanges(changes...)
}

// fixture is a manager that can restart, whose agents have the tools quick, slow (an hour) and guarded (needs approval).
type fixture struct {
	Owner
	t          *testing.T
	config     Config
	engine     *enginetest.Engine
	agents     *agent.Registry
	repository *faultyRepository
	runCount   atomic.Int64 // of all tools
}

// runCommands is a model that follows the turn's message. "quick+client guarded" makes two steps, the
// first with two calls. After its steps it answers "done"; "hang" never answers, and "fail" fails.
func runCommands(ctx context.Context, request engine.Request, emit func(engine.Output) bool) (done engine.Done, err error) {
	index := len(request.Contents) - 1
	for !request.Contents[index].IsMessage() {
		index--
	}
	steps, stepIndex := strings.Fields(request.Contents[index].Text()), (len(request.Contents)-index)/2
	switch step := append(steps, "")[stepIndex]; {
	case step == "hang":
		return waitForCancellation(ctx, request, emit)
	case step == "fail":
		return done, apierror.New(apierror.EngineFailed, "The engine failed.")
	case strings.Trim(strings.NewReplacer("quick", "", "slow", "", "guarded", "", "client", "").Replace(step), "+") != "" || step == "":
		return enginetest.NewTextModel("do", "ne")(ctx, request, emit)
	default:
		for name := range strings.SplitSeq(step, "+") {
			done.Calls = append(done.Calls, conversation.Call{Name: name, Args: []byte("{}")})
		}
	}
	return done, nil
}

// runPersistent runs test in a synctest bubble, on a manager with a repository.
func runPersistent(t *testing.T, config Config, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, newFixture(t, config, storagetest.OpenRepository(t)))
	})
}

// runInBothModes runs test with and without a repository.
func runInBothModes(t *testing.T, config Config, test func(*testing.T, *fixture)) {
	t.Run("memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, config, nil)) })
	})
	t.Run("repository", func(t *testing.T) { runPersistent(t, config, test) })
}

func newFixture(t *testing.T, config Config, repository storage.SessionRepository) *fixture {
	config.MaxSessions, config.MaxBytes = cmp.Or(config.MaxSessions, 100), cmp.Or(config.MaxBytes, 64<<20)
	f := &fixture{t: t, config: config, engine: enginetest.New(4096, runCommands), repository: &faultyRepository{SessionRepository: repository}}
	if repository != nil {
		f.config.Repository = f.repository
	}
	f.agents = agent.NewRegistry(f.engine, f.newAgentConfig("first"), f.newAgentConfig("second"))
	f.start()
	t.Cleanup(func() {
		f.m.Close()
		f.agents.Close()
	})
	return f
}

func (f *fixture) newAgentConfig(name string) agent.Config {
	declared, err := tools.Declare([]tools.Spec{{Name: "quick"}, {Name: "slow"}, {Name: "guarded", NeedsApproval: true}})
	requireNoError(f.t, err)
	for _, tool := range declared {
		tool.Run = func(ctx context.Context, _ json.RawMessage) tools.Result {
			f.runCount.Add(1)
			if tool.Name == "slow" {
				select {
				case <-time.After(time.Hour):
				case <-ctx.Done():
				}
			}
			return tools.Result{Body: []byte(`"ran"`)}
		}
	}
	return agent.Config{
		Name: name, Instructions: "You are " + name, Tools: declared, MaxTurns: 10, ClientTimeout: clientTimeout,
		ToolSelection: agent.ToolSelectionAll, CallChecks: agent.CallChecksOff,
	}
}

func (f *fixture) start() {
	f.repository.writeLimit.Store(1 << 40)
	f.Owner = NewManager(f.agents, f.config).ForOwner("")
	synctest.Wait()
}

// restart replaces the manager a second after it has closed.
func (f *fixture) restart() {
	synctest.Wait()
	f.m.Close()
	time.Sleep(time.Second)
	f.start()
}

// crash is restart, with every further write of the old manager lost.
func (f *fixture) crash() {
	synctest.Wait()
	f.repository.writeLimit.Store(0)
	f.restart()
}

// newRequest returns a turn that offers the client's tool "client", and has key unless that is empty.
func (f *fixture) newRequest(message, key string) (r TurnRequest) {
	var err error
	r.Message = conversation.NewTextContent(conversation.User, message)
	r.TurnTools, err = tools.Declare([]tools.Spec{{Name: "client"}})
	requireNoError(f.t, err)
	if key != "" {
		r.Idempotency = NewIdempotency("", key, []byte(message))
	}
	return r
}

// send starts a turn, and returns its state once nothing more happens without time passing.
func (f *fixture) send(owner Owner, id, message string) TurnState {
	f.t.Helper()
	turn, err := owner.StartTurn(f.t.Context(), id, f.newRequest(message, ""))
	requireNoError(f.t, err)
	synctest.Wait()
	return turn.State()
}

func (f *fixture) answer(state TurnState, answers ...agent.Answer) TurnState {
	f.t.Helper()
	turn, err := f.SubmitAnswers(state.SessionID, state.TurnID, answers)
	requireNoError(f.t, err)
	synctest.Wait()
	return turn.State()
}

// formatHistory returns a session's messages, answers, responses and outcomes on one line.
func (f *fixture) formatHistory(id string) string {
	f.t.Helper()
	snapshot, err := f.ExportSession(id)
	requireNoError(f.t, err)
	requireNoError(f.t, ValidateContents("history", snapshot.History))
	var words []string
	for _, entry := range snapshot.History {
		words = append(words, entry.Text())
		for response := range conversation.FilterParts[conversation.Response](entry) {
			var failure struct{ Error string }
			_ = json.Unmarshal(response.Body, &failure) // a result need not be an object
			words = append(words, fmt.Sprintf("%s=%s", response.Name, cmp.Or(failure.Error, string(response.Body))))
		}
		if entry.Status != "" {
			words = append(words, "["+string(entry.Status)+"]")
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// listIDs returns the ids of one page, with the token of the next.
func (f *fixture) listIDs(owner Owner, r ListRequest) (string, uint64) {
	f.t.Helper()
	r.PageSize = cmp.Or(r.PageSize, 100)
	page, nextPageToken, err := owner.ListSessions(r)
	requireNoError(f.t, err)
	var ids []string
	for _, summary := range page {
		ids = append(ids, summary.ID)
	}
	return strings.Join(ids, " "), nextPageToken
}

func (f *fixture) assertIDs(owner Owner, expected string) {
	f.t.Helper()
	ids, _ := f.listIDs(owner, ListRequest{})
	assertEqual(f.t, "the sessions of owner "+owner.name, ids, expected)
}
