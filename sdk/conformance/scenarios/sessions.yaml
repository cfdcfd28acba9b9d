- name: titles and metadata are set, searched and exported
  steps:
    - call: {op: open, session: a, title: Trip, metadata: {pinned: true, tags: [a]}}
    - call: {op: run, session: a, request: {text: 東京の天気 & more}}
    - call: {op: open, session: b}
    - call: {op: update, session: a, title: Tokyo}
      expect: {value: {title: Tokyo, metadata: {pinned: true, tags: [a]}}}
    - call: {op: update, session: a, metadata: {n: 1}}
      expect: {value: {title: Tokyo, metadata: {n: 1, pinned: null}}}
    - call: {op: search, text: 天気 & more}
      expect: {value: [{id: a, title: Tokyo, metadata: {n: 1}, snippet: {$contains: 天気}}]}
    - id: original
      call: {op: export, session: a}
    - call: {op: import, session: c, document: '${original.value}'}
    - call: {op: get, session: c}
      expect: {value: {title: Tokyo, metadata: {n: 1}}}

- name: a session and a single turn name their agent
  agent: {name: shop, description: Sells things.}
  steps:
    - call: {op: agents}
      expect: {value: [{name: shop, description: Sells things., isDefault: true}]}
    - call: {op: open, session: a, agent: shop}
    - call: {op: get, session: a}
      expect: {value: {agent: shop}}
    - call: {op: open, session: b, agent: absent}
      expect: {error: {code: agent_not_found}}
    - call: {op: singleTurn, request: {text: hi, agent: absent}}
      expect: {error: {code: agent_not_found}}

- name: the prompt and the trace describe a turn
  steps:
    - call: {op: open, session: a, instructions: Be brief., tools: [{name: echo}]}
    - call: {op: prompt, session: a, text: hi}
      expect: {value: {instructions: {$contains: Be brief.}, messages: [{role: USER, parts: [{text: hi}]}], tools: [{name: echo, reason: all}]}}
    - id: turn
      call: {op: run, session: a, request: {text: 'call echo {}'}}
    - call: {op: trace, session: a, id: '${turn.turn_started.turnId}'}
      expect:
        value:
          modelCalls: [{outcome: tool_calls, tools: [{name: echo}]}, {outcome: stop}]
          toolCalls: [{callId: '${turn.function_call.callId}', name: echo, outcome: ok}]

- name: a turn that waits for approval continues across a restart
  flags: ['--data-dir=${dataDirectory}']
  steps:
    - call: {op: open, session: a, approver: true, tools: [{name: pay, needsApproval: true}]}
    - call: {op: run, session: a, request: {text: 'call pay {"n":1}'}}
      approval: {approved: true}
      restartAtApproval: true
      expect: {approvals: [pay], toolRuns: [pay], text: 'Result: {"n":1}', turn_finished: {status: completed}}
    - call: {op: get, session: a}
      expect: {value: {history: [{role: USER}, {role: MODEL}, {role: USER}, {status: completed}]}}
