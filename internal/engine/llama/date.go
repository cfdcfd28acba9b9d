package llama

import (
	"slices"
	"time"

	"github.com/ncruces/go-strftime"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/engine/openaichat"
)

// dateRetention is the longest pause after which a conversation keeps yesterday's date.
const dateRetention = time.Hour

// currentDate returns the start of the local day. The caller holds p.mu.
func (p *pool) currentDate() time.Time {
	year, month, day := p.now().Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.Local)
}

// selectDate returns the date that the template prints in prompt, or the zero
// time if it prints none. That is today, unless prompt continues a conversation
// whose KV cache has yesterday's date and was used within dateRetention.
func (p *pool) selectDate(prompt engine.Prompt) time.Time {
	if !p.runtime.traits.printsDate[prompt.Instructions != ""] {
		return time.Time{}
	}
	p.mu.Lock()
	today := p.currentDate()
	yesterday := today.AddDate(0, 0, -1)
	var latestState cacheState // of prompt.Key
	var candidates []cacheState
	for _, s := range p.listStates() {
		if !s.isPrivate() || !s.isReusableBy(prompt.Key) {
			continue
		}
		if s.key == prompt.Key && s.lastUse > latestState.lastUse {
			latestState = *s
		}
		if s.date.Equal(yesterday) && p.now().Sub(s.usedAt) < dateRetention {
			candidates = append(candidates, *s)
		}
	}
	p.mu.Unlock()

	isAnswer := func(entry conversation.Content) bool { return entry.Role == conversation.Model }
	if len(candidates) == 0 || latestState.date.Equal(today) || !slices.ContainsFunc(prompt.Contents, isAnswer) {
		return today
	}
	prompt.Date = yesterday
	target := fingerprintPrompt(prompt)
	// A fork or a rewound session has another key, but the same first message.
	if slices.ContainsFunc(candidates, func(s cacheState) bool { return s.key == prompt.Key || s.countMatchedBlocks(target) > 1 }) {
		return yesterday
	}
	return today
}

// setDateKwargs overrides each way in which llama.cpp gives a template the date.
func setDateKwargs(body openaichat.Body, date time.Time, formats []string) {
	if date.IsZero() {
		return
	}
	dates := map[string]string{}
	for _, format := range formats {
		dates[format] = strftime.Format(format, date)
	}
	body.SetTemplateKwarg("hearth_dates", dates)
	body.SetTemplateKwarg("date_string", date.Format("02 Jan 2006"))
	body.SetTemplateKwarg("datetime", date.Format("Jan 02 2006"))
}

// notifyEachMinute wakes the pool's waiters at the start of each minute, until
// stop is called. One timer until midnight would not count a system suspend.
func (p *pool) notifyEachMinute() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute))):
				p.updateState(func() {})
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}
