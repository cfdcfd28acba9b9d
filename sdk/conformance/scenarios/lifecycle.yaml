- name: open creates a session once
  steps:
    - call: {op: open, session: a, instructions: Be brief.}
      expect: {value: true}
    - call: {op: open, session: a}
      expect: {value: false}
    - call: {op: get, session: a}
      expect: {value: {id: a, instructions: Be brief., history: []}}

- name: a session keeps its turns
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: "hé 🧭\u2028\x85."}}
      expect:
        events: [turn_started, text_message, turn_finished]
        text: "You said: hé 🧭\u2028\x85. (message 1)"
        turn_started: {sessionId: a, sessionCreated: false}
        text_message: {isPartial: false}
        turn_finished: {status: completed, finishReason: stop}
    - call: {op: run, session: a, textOnly: true, request: {text: again}}
      expect: {value: 'You said: again (message 2)'}

- name: options reach the server
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: hi, ifBusy: reject, options: &options {temperature: 0, minP: 0.05, stop: [END]}}}
      expect: {requests: {turns: [{ifBusy: reject, options: *options}]}}

- name: a draft stays out of history
  steps:
    - call: {op: open, session: a}
    - call: {op: draft, session: a, text: And what ab}
      expect: {requests: {draft: [{text: And what ab}]}}
    - call: {op: get, session: a}
      expect: {value: {history: []}}
    - call: {op: delete, session: a}
    - call: {op: draft, session: a, text: x}
      expect: {error: {code: session_not_found}}

- name: cancel keeps the text so far
  steps:
    - call: {op: open, session: a}
    - id: cancelled
      call: {op: run, session: a, cancelAt: text_message, request: {text: count 1000 10}}
      expect: {turn_finished: {status: cancelled}}
    - call: {op: get, session: a}
      expect: {value: {history: [{role: USER}, {status: cancelled, finishReason: cancelled, parts: [{text: '${cancelled.text}'}]}]}}
    - call: {op: run, session: a, cancelAt: turn_started, request: {text: count 1000 10}}
      expect: {turn_finished: {status: cancelled}}

- name: an evicted session is an error
  flags: [--max-sessions=1]
  steps:
    - call: {op: open, session: a}
    - call: {op: open, session: b}
    - call: {op: run, session: a, request: {text: hi}}
      expect: {error: {code: session_not_found, reason: evicted}}

- name: close frees the id
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: hi}}
    - call: {op: close, session: a}
    - call: {op: run, session: a, request: {text: hi}}
      expect: {error: {code: session_not_found}}
    - call: {op: open, session: a}
      expect: {value: true}
    - call: {op: run, session: a, request: {text: hi}}
      expect: {text: 'You said: hi (message 1)'}

- name: delete and clear remove sessions
  steps:
    - call: {op: open, session: a}
    - call: {op: open, session: b}
    - call: {op: delete, session: a}
    - call: {op: run, session: a, request: {text: hi}}
      expect: {error: {code: session_not_found, reason: deleted}}
    - call: {op: list}
      expect: {value: [b]}
    - call: {op: clear}
    - call: {op: list}
      expect: {value: []}
    - call: {op: run, session: b, request: {text: hi}}
      expect: {error: {code: session_not_found}}

- name: a single turn and generate leave no session
  steps:
    - call: {op: singleTurn, tools: [{name: echo}], request: {text: 'call echo {}'}}
      expect: {text: 'Result: {}', toolRuns: [echo]}
    - call: {op: singleTurn, tools: [{name: broken}], request: {text: 'call broken {}'}}
      expect: {text: {$contains: no stock}}
    - call: {op: generate, request: {contents: [{role: USER, parts: [{text: say yes}]}]}}
      expect: {text: 'yes'}
    - call: {op: generate, request: {tools: [{name: echo}], contents: [{role: USER, parts: [{text: 'call echo {}'}]}]}}
      expect: {function_call: {name: echo}, turn_finished: {finishReason: tool_calls}, requests: {tool-results: null}}
    - call: {op: list}
      expect: {value: []}

- name: errors have a code
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: '${longText}'}}
      expect: {error: {code: context_overflow}, events: []}
    - call: {op: open, session: a b}
      expect: {error: {code: invalid_session_id}}
    - call: {op: delete, session: a b}
      expect: {error: {code: invalid_session_id}}
    - call: {op: delete, session: ''}
      expect: &invalid {error: {code: invalid_session_id}}
    - call: {op: delete, session: .}
      expect: *invalid
    - call: {op: delete, session: ..}
      expect: *invalid
    - call: {op: import, session: ., document: '{}'}
      expect: *invalid
    - call: {op: list}
      expect: {value: [a]}
    - call: {op: connect, url: '${url}', token: wrong}
    - call: {op: clear}
      expect: {error: {code: unauthorized}}

- name: a token read from a file may end with a newline
  steps:
    - call: {op: connect, url: '${url}/', token: "${token}\r\n"}
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: say hi}}
      expect: {text: hi}
