- name: history has the finish reason and the error
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: fail}}
      expect: {error: {code: engine_failed}, turn_finished: {status: failed}}
    - call: {op: get, session: a}
      expect: {value: {history: [{role: USER}, {role: MODEL, status: failed, finishReason: error, error: {code: engine_failed}}]}}

- name: history with tool calls imports
  steps:
    - call: {op: open, session: a, tools: [{name: echo}, {name: nothing}]}
    - call: {op: run, session: a, request: {text: 'call echo {"z":1,"a":[null]}'}}
    - call: {op: run, session: a, request: {text: 'call nothing {}'}}
    - id: original
      call: {op: get, session: a}
    - call: {op: open, session: b, history: '${original.value.history}'}
    - call: {op: get, session: b}
      expect: {value: {history: '${original.value.history}'}}
    - call: {op: run, session: b, request: {text: hi}}
      expect: {text: 'You said: hi (message 3)'}

- name: an export imports whole and repeatably
  steps:
    - call: {op: open, session: a, instructions: Be brief., tools: [{name: echo}]}
    - call: {op: run, session: a, request: {text: 'call echo {"n":1}'}}
    - call: {op: run, session: a, request: {text: fail}}
      expect: {error: {code: engine_failed}}
    - id: original
      call: {op: export, session: a}
    - call: {op: delete, session: a}
    - call: {op: import, session: a, document: '${original.value}'}
      expect: {value: true}
    - call: {op: export, session: a}
      expect: {value: '${original.value}'}
    - call: {op: import, session: a, document: '${original.value}', tools: [{name: echo}]}
      expect: {value: false}
    - call: {op: run, session: a, request: {text: 'call echo {}'}}
      expect: {toolRuns: [echo]}
    - call: {op: open, session: b}
    - call: {op: run, session: b, request: {text: other}}
    - call: {op: import, session: b, document: '${original.value}'}
      expect: {error: {code: session_exists}}

- name: an empty document creates no session
  steps:
    - call: {op: import, session: a, document: ''}
      expect: {error: {code: invalid_request}}
    - call: {op: list}
      expect: {value: []}

- name: export and import keep digits and key order
  steps:
    - call:
        op: import
        session: a
        document: >-
          {"history":[{"role":"USER","parts":[{"text":"hé 🧭"}]},
          {"role":"MODEL","parts":[{"functionCall":{"callId":"c","name":"echo","args":{"z":123456789012345678901234,"2":1.10}}}]},
          {"role":"USER","parts":[{"functionResponse":{"callId":"c","name":"echo","response":null}}]},
          {"role":"MODEL","parts":[{"text":"ok"}]}]}
    - call: {op: export, session: a}
      expect: {value: {$contains: '{"z":123456789012345678901234,"2":1.10}'}}
    - call: {op: export, session: a}
      expect: {value: {$contains: hé 🧭}}

- name: replaceTurnId edits atomically
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: one}}
    - id: second
      call: {op: run, session: a, request: {text: two}}
    - call: {op: run, session: a, request: {text: three}}
    - call: {op: run, session: a, request: {text: '${longText}', replaceTurnId: '${second.turn_started.turnId}'}}
      expect: {error: {code: context_overflow}}
    - call: {op: get, session: a}
      expect: {value: {history: [{}, {}, {}, {}, {}, {}]}}
    - call: {op: run, session: a, request: {text: edited, replaceTurnId: '${second.turn_started.turnId}'}}
      cutAt: [turn_started]
      expect: {text: 'You said: edited (message 2)'}
    - call: {op: get, session: a}
      expect: {value: {history: [{parts: [{text: one}]}, {}, {parts: [{text: edited}]}, {}]}}
