- name: leaving a stream leaves the turn running
  steps:
    - call: {op: open, session: a}
    - call: {op: run, session: a, leaveAt: text_message, request: {text: count 1000 30}}
    - call: {op: get, session: a}
      expect: {value: {activeTurn: {status: running}}}
    - call: {op: open, session: a}
    - call: {op: rejoin, session: a}
      otherClient: {after: turn_started, path: '/sessions/a/turns/${this.turn_started.turnId}/cancel'}
      expect: {text: '${this.turn_finished.text}', events: [turn_started, text_message, turn_finished]}

- name: a client with the tool takes over an open call
  steps:
    - call: {op: open, session: a, tools: &echo [{name: echo}]}
      otherClient: &start {after: value, path: /sessions/a/turns/wait, body: {text: 'call echo {}'}}
    - call: {op: rejoin, session: a}
      expect: {toolRuns: [echo], text: 'Result: {}'}

- name: a client without the tool only observes
  steps:
    - call: {op: open, session: a, tools: *echo}
      otherClient: *start
    - call: {op: open, session: a}
    - call: {op: rejoin, session: a}
      otherClient: &answer
        after: function_call
        path: /sessions/a/turns/${this.turn_started.turnId}/tool-results
        body: {results: [{callId: '${this.function_call.callId}', response: owner}]}
      expect: &observed {text: {$contains: owner}, toolRuns: [], approvals: [], requests: {tool-results: null}}

- name: a client without an approver denies nothing
  steps:
    - call: {op: open, session: a, tools: &guarded [{name: echo, needsApproval: true}]}
      otherClient: *start
    - call: {op: rejoin, session: a}
      otherClient: *answer
      expect: *observed

- name: a client without the tool is not asked for approval
  steps:
    - call: {op: open, session: a, tools: *guarded}
      otherClient: *start
    - call: {op: open, session: a, approver: true}
    - call: {op: rejoin, session: a}
      otherClient: *answer
      expect: *observed

- name: a client with an approver decides an open server call
  agent:
    mcpServers: {orders: {command: '${orders}', tools: [get_order]}}
  steps:
    - call: {op: open, session: a, approver: true}
      otherClient: {after: value, path: /sessions/a/turns/wait, body: {text: 'call get_order {"order":5013}'}}
    - call: {op: rejoin, session: a}
      approval: {approved: true}
      expect: {approvals: [get_order], text: {$contains: KETTLE-1}}

- name: observe answers nothing
  steps:
    - call: {op: open, session: a, approver: true, tools: *guarded}
      otherClient: *start
    - call: {op: observe, session: a}
      otherClient: *answer
      expect: *observed
