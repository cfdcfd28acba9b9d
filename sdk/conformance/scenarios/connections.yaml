- name: cuts inside events lose and repeat nothing
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: count 12 10}}
      cutAt: [' 5', isPartial, usage]
      expect: {text: 1 2 3 4 5 6 7 8 9 10 11 12, events: [turn_started, text_message, turn_finished]}
    - call: {op: get, session: a}
      expect: {value: {history: [{role: USER}, {role: MODEL}]}}

- name: a cut before the first event does not repeat the turn
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: one}}
      cutAt: ['', turn_started]
      expect: {text: 'You said: one (message 1)'}
    - call: {op: run, session: a, request: {text: two}}
      expect: {text: 'You said: two (message 2)'}

- name: a tool runs once across cuts
  steps:
    - call: {op: open, session: a, tools: [{name: echo}]}
    - call: &echo {op: run, session: a, request: {text: 'call echo {"n":7}'}}
      cutAt: [function_call, function_response]
      expect: &once {text: 'Result: {"n":7}', toolRuns: [echo]}
    - call: *echo
      cutAt: [pendingCalls] # in the response to tool-results
      expect: *once

- name: a cut single turn is an error and is not repeated
  steps:
    - call: {op: singleTurn, request: {text: count 20 5}}
      cutAt: [' 10']
      expect: {error: {code: connection_failed}, requests: {single-turn: [{}]}}
