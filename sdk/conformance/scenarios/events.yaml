- name: a failed MCP server is a warning
  agent:
    mcpServers: {broken: {command: 'false', tools: [search]}}
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: say hi}}
      expect: {text: hi, warning: {code: mcp_server_unavailable}}
    - call: {op: run, session: a, leaveAt: text_message, request: {text: count 1000 30}}
    - call: {op: rejoin, session: a, leaveAt: text_message}
      expect: {warning: {code: mcp_server_unavailable}}

- name: every informational event is delivered
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: say hi}}
      inject:
        - &progress {type: progress, stage: prefill, done: 1, total: 2}
        - &reasoning {type: reasoning, text: Hm}
        - &compacted {type: compacted, droppedTurns: 3}
        - &warning {type: warning, code: future_code, detail: Degraded.}
      expect: {text: hi, progress: *progress, reasoning: *reasoning, compacted: *compacted, warning: *warning}

- name: an unknown event type is skipped
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: say hi}}
      inject: [{type: future_event, text: [1]}]
      expect: {text: hi, events: [turn_started, text_message, turn_finished]}

- name: unknown fields and enum values are tolerated
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: say hi}}
      inject: [{type: progress, stage: future_stage, done: 1, total: 2}]
      replace: &future {'"finishReason":"stop"': '"finishReason":"future_reason","futureField":{}'}
      expect: {text: hi, progress: {done: 1}, turn_finished: {status: completed}}
    - call: {op: get, session: a}
      replace: *future
      expect: {value: {history: [{}, {status: completed}]}}

- name: an unknown part type is tolerated and exported
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: say hi}}
    - call: {op: get, session: a}
      replace: &part {'{"text":"hi"}': '{"futurePart":{"id":1}},{"text":"hi"}'}
      expect: {value: {history: [{}, {parts: [{text: null}, {text: hi}]}]}}
    - call: {op: export, session: a}
      replace: *part
      expect: {value: {$contains: '{"futurePart":{"id":1}}'}}
