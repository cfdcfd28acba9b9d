// Package storagetest checks an implementation of storage.Repository, and opens repositories for other tests.
package storagetest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hearth/internal/conversation"
	"hearth/internal/search"
	"hearth/internal/storage"
)

// RunSuite checks the contract of storage.Repository. open returns an empty repository,
// and a function that closes it and opens its data again.
func RunSuite(t *testing.T, open func(*testing.T) (r storage.Repository, reopen func() storage.Repository)) {
	for name, check := range map[string]func(*fixture){
		"SessionSurvivesReopening":   checkSessionSurvivesReopening,
		"ChangesApplyInOrder":        checkChangesApplyInOrder,
		"FailedBatchChangesNothing":  checkFailedBatchChangesNothing,
		"OwnersAreSeparate":          checkOwnersAreSeparate,
		"DueAndUnusedSessions":       checkDueAndUnusedSessions,
		"ListAndSearchFollowAModel":  checkListAndSearchFollowAModel,
		"TokensSurviveReopening":     checkTokensSurviveReopening,
		"ReadersSeeWholeChangesOnly": checkReadersSeeWholeChangesOnly,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t}
			f.repository, f.reopen = open(t)
			check(f)
		})
	}
}

type fixture struct {
	*testing.T
	repository storage.Repository
	reopen     func() storage.Repository
}

func (f *fixture) requireSuccess(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) assertEqual(description string, actual, expected any) {
	f.Helper()
	if !reflect.DeepEqual(actual, expected) {
		f.Fatalf("%s = %+v\nexpected %+v", description, actual, expected)
	}
}

// loadSession returns the zero Session if key is not stored.
func (f *fixture) loadSession(key storage.Key) storage.Session {
	f.Helper()
	session, found, err := f.repository.LoadSession(key)
	f.requireSuccess(err)
	f.assertEqual("found", found, session.Used != 0)
	return session
}

func (f *fixture) countSessions(owner string) int {
	f.Helper()
	count, err := f.repository.CountSessions(owner)
	f.requireSuccess(err)
	return count
}

// listAllPages returns "ID:Snippet" of every session that request selects.
func (f *fixture) listAllPages(request storage.ListRequest) (results []string) {
	f.Helper()
	for {
		page, err := f.repository.ListSessions(request)
		f.requireSuccess(err)
		for _, summary := range page {
			results = append(results, summary.ID+":"+summary.Snippet)
			request.UsedBefore = summary.Used
		}
		if len(page) < request.Limit {
			return results
		}
		f.assertEqual("page size", len(page), request.Limit)
	}
}

// NewHistory returns one USER entry for each text.
func NewHistory(texts ...string) (history []conversation.Content) {
	for _, text := range texts {
		history = append(history, conversation.NewTextContent(conversation.User, text))
	}
	return history
}

// NewCompleteSession returns a session that uses every field and kind of part.
func NewCompleteSession() storage.Session {
	created := time.Date(2026, 3, 1, 9, 30, 0, 123456789, time.FixedZone("", 5*3600+17*60))
	return storage.Session{
		Header: storage.Header{
			Agent: "shop", Title: "返品 ফেরত", Metadata: []byte(`{"pinned": true}`), TurnCount: 1,
			Created: created, Updated: created.Add(time.Hour), Used: 7, WakeAt: 9, State: []byte{0, 1, 0xff},
		},
		History: []conversation.Content{
			{Role: conversation.User, TurnID: "t1", Parts: []conversation.Part{conversation.Text("Refund\x00 <order> A-1042 🙂"), conversation.Text("")}},
			{Role: conversation.Model, TurnID: "t1", Parts: []conversation.Part{conversation.Call{ID: "c1", Name: "refund", Args: []byte(`{"b": 1.0, "a":"\u00e9"}`)}}},
			{Role: conversation.User, TurnID: "t1", Parts: []conversation.Part{conversation.Response{ID: "c1", Name: "refund", Body: []byte(`{"error":"late"}`), IsError: true}}},
			{
				Role: conversation.Model, TurnID: "t1", Status: conversation.Failed, FinishReason: conversation.ReasonError,
				Error: &conversation.TurnError{Code: "engine_failed", Detail: "It stopped."}, Parts: []conversation.Part{conversation.Text(strings.Repeat("長い答え ", 1000))},
			},
		},
		Records: []storage.Record{{Stream: "z", Data: []byte("first")}, {Stream: "a", Data: []byte{0}}, {Stream: "z", Data: []byte("third")}},
	}
}

// NewCreation returns the change that stores session under key.
func NewCreation(key storage.Key, session storage.Session) storage.Change {
	return storage.Change{Key: key, Header: session.Header, AppendHistory: session.History, AppendRecords: session.Records}
}

func checkSessionSurvivesReopening(f *fixture) {
	key, expected := storage.Key{Owner: "a/b:c", ID: "chat"}, NewCompleteSession()
	f.requireSuccess(f.repository.ApplyChanges(NewCreation(key, expected)))
	f.repository = f.reopen()
	f.assertEqual("session", f.loadSession(key), expected)
	page, err := f.repository.ListSessions(storage.ListRequest{Owner: key.Owner, Limit: 2})
	f.requireSuccess(err)
	expected.State = nil
	f.assertEqual("list", page, []storage.Summary{{ID: key.ID, Header: expected.Header}})
}

func checkChangesApplyInOrder(f *fixture) {
	key := storage.Key{ID: "chat"}
	f.requireSuccess(f.repository.ApplyChanges(
		storage.Change{Key: key, Header: storage.Header{Used: 1}, AppendHistory: NewHistory("one", "two"), AppendRecords: []storage.Record{{Stream: "a", Data: []byte("1")}}},
		storage.Change{Key: key, Header: storage.Header{Used: 2}, AppendHistory: NewHistory("three"), AppendRecords: []storage.Record{{Stream: "b", Data: []byte("2")}}},
		storage.Change{
			Key: key, Header: storage.Header{Used: 3}, TruncateTo: new(1), AppendHistory: NewHistory("four"),
			DeleteStreams: []string{"a"}, AppendRecords: []storage.Record{{Stream: "a", Data: []byte("3")}},
		},
	))
	session := f.loadSession(key)
	f.assertEqual("history", session.History, NewHistory("one", "four"))
	f.assertEqual("records", session.Records, []storage.Record{{Stream: "b", Data: []byte("2")}, {Stream: "a", Data: []byte("3")}})
	f.assertEqual("session count", f.countSessions(""), 1)
}

func checkFailedBatchChangesNothing(f *fixture) {
	valid := NewCreation(storage.Key{ID: "valid"}, NewCompleteSession())
	invalid := storage.Change{Key: storage.Key{ID: "invalid"}, AppendHistory: []conversation.Content{{Parts: []conversation.Part{nil}}}}
	if f.repository.ApplyChanges(valid, invalid) == nil {
		f.Fatal("a nil part was stored")
	}
	f.assertEqual("session count", f.countSessions(""), 0)
	f.requireSuccess(f.repository.ApplyChanges(valid))
	f.assertEqual("session", f.loadSession(valid.Key), NewCompleteSession())
}

func checkOwnersAreSeparate(f *fixture) {
	owners := []string{"", "ann", "Ann"}
	for i, owner := range owners {
		session := storage.Session{Header: storage.Header{Used: int64(i + 1)}, History: NewHistory("shared " + owner)}
		f.requireSuccess(f.repository.ApplyChanges(NewCreation(storage.Key{Owner: owner, ID: "chat"}, session)))
	}
	f.requireSuccess(f.repository.DeleteSessions(storage.Key{ID: "chat"}, storage.Key{ID: "chat"}, storage.Key{Owner: "Ann", ID: "missing"}))
	f.requireSuccess(f.repository.DeleteAllSessions("ann"))
	for owner, expected := range map[string][]string{"": nil, "ann": nil, "Ann": {"chat:shared Ann"}} {
		for _, id := range []string{"", "chat"} {
			f.assertEqual("results of "+owner, f.listAllPages(storage.ListRequest{Owner: owner, ID: id, Query: search.ParseQuery("shared"), Limit: 5}), expected)
			f.assertEqual("list length of "+owner, len(f.listAllPages(storage.ListRequest{Owner: owner, ID: id, Limit: 5})), len(expected))
		}
		f.assertEqual("session count of "+owner, f.countSessions(owner), len(expected))
		f.assertEqual("history length of "+owner, len(f.loadSession(storage.Key{Owner: owner, ID: "chat"}).History), len(expected))
	}
}

func checkDueAndUnusedSessions(f *fixture) {
	keys := []storage.Key{{Owner: "a", ID: "1"}, {Owner: "b", ID: "2"}, {Owner: "a", ID: "3"}}
	for i, wakeAt := range []int64{30, 0, 20} {
		f.requireSuccess(f.repository.ApplyChanges(storage.Change{Key: keys[i], Header: storage.Header{Used: int64(i + 1), WakeAt: wakeAt}}))
	}
	due, err := f.repository.ListDueSessions(30, 5)
	f.requireSuccess(err)
	f.assertEqual("due sessions", due, []storage.Key{keys[2], keys[0]})
	unused, err := f.repository.ListUnusedSessions(3, 5)
	f.requireSuccess(err)
	f.assertEqual("unused sessions", unused, keys[:2])
	for after, expected := range map[int64]int64{0: 20, 20: 30, 30: 0} {
		next, err := f.repository.FindNextWakeAt(after)
		f.requireSuccess(err)
		f.assertEqual(fmt.Sprint("next WakeAt after ", after), next, expected)
	}
}

// checkListAndSearchFollowAModel compares the repository with search.Query.MatchSession over a map.
func checkListAndSearchFollowAModel(f *fixture) {
	const sessionCount, changeCount = 1500, 1800
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields(`the Order order-17 猫 東京都 京都へ ｶﾞｲﾄﾞ বাংলাদেশে বাংলা "quoted" NEAR( c++ * Café 100% rare ` + strings.Repeat("x", 70))
	generateText := func() string {
		return words[random.IntN(1+random.IntN(len(words)))] + " " + words[random.IntN(1+random.IntN(len(words)))]
	}
	model := map[string]storage.Session{}
	var changes []storage.Change
	for used := range changeCount {
		id := fmt.Sprint(used % sessionCount)
		session := model[id]
		change := storage.Change{Key: storage.Key{Owner: "ann", ID: id}, Header: storage.Header{Used: int64(used + 1), Title: session.Title}, AppendHistory: NewHistory(generateText())}
		if used < 1100 {
			change.AppendHistory = NewHistory(generateText() + " old")
		}
		if used%17 == 0 {
			change.Header.Title = generateText()
		}
		if used >= sessionCount && used%19 == 0 {
			change.TruncateTo, session.History = new(0), nil
		}
		model[id] = storage.Session{Header: change.Header, History: append(session.History, change.AppendHistory...)}
		changes = append(changes, change)
	}
	for batch := range slices.Chunk(changes, 300) {
		f.requireSuccess(f.repository.ApplyChanges(batch...))
	}
	f.requireSuccess(f.repository.DeleteSessions(storage.Key{Owner: "ann", ID: "700"}))
	delete(model, "700")
	ids := slices.SortedFunc(maps.Keys(model), func(a, b string) int { return cmp.Compare(model[b].Used, model[a].Used) })
	for _, text := range append(words[2:], "", "old", "京", "都", "京都", "ガイド", "RARE ord", "cafe 猫", "absent", "rare OR the", `"`) {
		query := search.ParseQuery(text)
		var expected []string
		for _, id := range ids {
			if snippet, matches := query.MatchSession(model[id].Title, model[id].History); query.IsEmpty() {
				expected = append(expected, id+":")
			} else if matches {
				expected = append(expected, id+":"+snippet)
			}
		}
		f.assertEqual("results of "+text, f.listAllPages(storage.ListRequest{Owner: "ann", Query: query, Limit: 400}), expected)
	}
}

func checkTokensSurviveReopening(f *fixture) {
	created := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	tokens := []storage.Token{
		{ID: "z", Owner: "ann", Hash: [32]byte{1, 31: 2}, Created: created},
		{ID: "m", Owner: "bo", Agents: []string{}, Created: created},
		{ID: "a", Owner: "bo", Agents: []string{"shop"}, Created: created, Expires: created.Add(time.Hour)},
		{ID: "revoked", Owner: "bo", Created: created},
	}
	for _, token := range tokens {
		f.requireSuccess(f.repository.PutToken(token))
	}
	f.requireSuccess(f.repository.DeleteTokens("revoked", "missing"))
	stored, err := f.reopen().ListTokens()
	f.requireSuccess(err)
	f.assertEqual("tokens", stored, tokens[:3])
}

func checkReadersSeeWholeChangesOnly(f *fixture) {
	const changeCount = 20
	key := storage.Key{ID: "chat"}
	var workers sync.WaitGroup
	defer workers.Wait()
	for range 2 {
		workers.Go(func() {
			for range changeCount {
				session, _, loadErr := f.repository.LoadSession(key)
				_, listErr := f.repository.ListSessions(storage.ListRequest{Query: search.ParseQuery("answer"), Limit: 1})
				if err := errors.Join(loadErr, listErr); err != nil || len(session.History) != 2*session.TurnCount {
					f.Errorf("%d entries for %d turns, error %v", len(session.History), session.TurnCount, err)
				}
			}
		})
	}
	for i := range changeCount {
		change := storage.Change{Key: key, Header: storage.Header{Used: int64(i + 1), TurnCount: i%5 + 1}, AppendHistory: NewHistory("question", "answer")}
		if i%5 == 0 {
			change.TruncateTo = new(0)
		}
		f.requireSuccess(f.repository.ApplyChanges(change))
	}
}
