package agent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"hearth/internal/conversation"
	"hearth/internal/engine"
	"hearth/internal/rawjson"
	"hearth/internal/tools"
)

// This file lets the model read the clipped part of a result. The hint at each clip
// shows the whole call, so the tool needs no definition in the prompt.

// maxPageTokens bounds a page in a large context.
const maxPageTokens = 2048

var declarePagingTool = sync.OnceValue(func() tools.Tool {
	return mustDeclareBuiltin("read_result", "Reads the clipped part of a tool's result.",
		`{"type":"object","properties":{"id":{"type":"string"},"offset":{"type":"integer","minimum":0}},"required":["id","offset"]}`)
})

type pageArguments struct {
	ID     string
	Offset float64 // 1e3 is an integer too
}

func (m *contextManager) describePagingTool() conversation.Tool {
	tool := declarePagingTool()
	tool.Name = m.pagingToolName
	return describeTool(&tool)
}

// formatResultID identifies a result by its position. Unlike a call's id, that is short, unique and reproducible.
func formatResultID(entryIndex, partIndex int) string {
	if partIndex == 0 {
		return strconv.Itoa(entryIndex)
	}
	return fmt.Sprint(entryIndex, ".", partIndex)
}

func (m *contextManager) formatPagingHint(resultID string, offset int) string {
	return fmt.Sprintf(`[To read them, call %s with {"id":"%s","offset":%d}]`, m.pagingToolName, resultID, offset)
}

// newPagingTool returns the tool that reads the results of the history and of current.
func (m *contextManager) newPagingTool(current []conversation.Content) *tools.Tool {
	// Tools run concurrently with the turn, so this one shares no mutable state with it.
	reader := contextManager{history: m.history, contextSize: m.contextSize, pagingToolName: m.pagingToolName}
	current = slices.Clone(current)
	return bindBuiltin(declarePagingTool(), m.pagingToolName, func(arguments pageArguments) tools.Result { return reader.readPage(arguments, current) })
}

func (m *contextManager) readPage(arguments pageArguments, current []conversation.Content) tools.Result {
	entryID, _, _ := strings.Cut(arguments.ID, ".")
	entryIndex, _ := strconv.Atoi(entryID) // an invalid id matches no part
	for i, part := range m.getEntry(entryIndex, current).Parts {
		response, isResponse := part.(conversation.Response)
		if !isResponse || formatResultID(entryIndex, i) != arguments.ID {
			continue
		}
		text := decodeResultText(encodeResult(response, m.getEntry(entryIndex-1, current)))
		if arguments.Offset >= float64(len(text)) {
			return tools.NewErrorResult(fmt.Sprintf("offset must be less than %d, the length of the result.", len(text)))
		}
		start, end := findPage(text, int(arguments.Offset), min(m.contextSize/6, maxPageTokens))
		trailer := "[End of the result]"
		if end < len(text) {
			trailer = fmt.Sprintf("[... %d more bytes ...]\n%s", len(text)-end, m.formatPagingHint(arguments.ID, end))
		}
		return tools.Result{Body: rawjson.Quote(text[start:end] + "\n" + trailer)}
	}
	return tools.NewErrorResult(fmt.Sprintf("No result has the id %.32q. Use the id that a clipped result gives.", arguments.ID))
}

// findPage returns the bounds of about maxTokens of text from offset. They
// split no character and, unless it is very long, no line at the end.
func findPage(text string, offset, maxTokens int) (start, end int) {
	for start = offset; start > 0 && !utf8.RuneStart(text[start]); {
		start--
	}
	length := min(4*maxTokens, len(text)-start)
	for engine.EstimateTextTokens(text[start:start+length]) > maxTokens {
		length = length * 7 / 8
	}
	end = start + length
	if lineLength := strings.LastIndexByte(text[start:end], '\n') + 1; end < len(text) && lineLength > length/2 {
		end = start + lineLength
	}
	for end < len(text) && !utf8.RuneStart(text[end]) {
		end++
	}
	return start, end
}
