- name: results and errors go to the model
  steps:
    - call: {op: open, session: a, tools: [{name: echo}, {name: broken}, {name: nothing}]}
    - call: {op: run, session: a, request: {text: 'call echo {"z":1,"a":[null,"<b>é"]}'}}
      expect:
        text: 'Result: {"z":1,"a":[null,"<b>é"]}'
        toolRuns: [echo]
        function_call: {name: echo, runBy: client, args: {z: 1}}
        function_response: {isError: false}
    - call: {op: run, session: a, request: {text: 'call broken {}'}}
      expect: {text: {$contains: no stock}, function_response: {isError: true, response: {error: no stock, executed: null}}}
    - call: {op: get, session: a}
      expect: {value: {history: [{}, {}, {}, {}, {}, {}, {parts: [{functionResponse: {isError: true}}]}, {}]}}
    - call: {op: run, session: a, request: {text: 'call nothing {}'}}
      expect: {text: 'Result: null'}

- name: large integers keep their digits
  steps:
    - call: {op: open, session: a, tools: [{name: echo}]}
    - call: {op: run, session: a, request: {text: 'call echo {"z":12345678901234567890}'}}
      expect: {text: 'Result: {"z":12345678901234567890}'}

- name: a tool without a function is reported as not executed
  steps:
    - call: {op: open, session: a, tools: [{name: echo}]}
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: 'call echo {}'}}
      expect: {toolRuns: [], function_response: {isError: true, response: {executed: false}}}

- name: a guarded tool runs only when approved
  steps:
    - call: {op: open, session: a, approver: true, tools: &guarded [{name: pay, needsApproval: true}]}
    - call: &pay {op: run, session: a, request: {text: 'call pay {"n":7}'}}
      approval: {approved: false}
      expect: {approvals: [pay], toolRuns: [], function_response: &denied {isError: true, response: {executed: false}}}
    - call: *pay
      approval: {approved: true}
      expect: {approvals: [pay], toolRuns: [pay], text: 'Result: {"n":7}'}
    - call: {op: open, session: a, tools: *guarded}
    - call: *pay
      expect: {toolRuns: [], function_response: *denied}

- name: cancel during an approval records the call as not executed
  steps:
    - call: {op: open, session: a, approver: true, tools: *guarded}
    - call: *pay
      approval: {cancel: true, approved: true}
      expect: {toolRuns: [], function_response: *denied}

- name: an approval that comes after another client cancelled runs nothing
  steps:
    - call: {op: open, session: a, approver: true, tools: *guarded}
    - call: *pay
      otherClient: {after: approval, path: '/sessions/a/turns/${this.turn_started.turnId}/cancel'}
      approval: {approved: true}
      expect: {toolRuns: [], turn_finished: {status: cancelled}}

- name: the approver decides on server tools
  agent:
    mcpServers: {orders: {command: '${orders}', tools: [get_order, refund_item], trusted: [get_order]}}
  steps:
    - call: {op: open, session: a, approver: true}
    - call: {op: run, session: a, request: {text: 'call get_order {"order":5013}'}}
      expect: {approvals: [], text: {$contains: KETTLE-1}, requests: {tool-results: null}}
    - call: &refund {op: run, session: a, request: {text: 'call refund_item {"order":5013,"sku":"KETTLE-1"}'}}
      approval: {approved: false}
      expect: {approvals: [refund_item], function_response: *denied}
    - call: *refund
      approval: {cancel: true, approved: true}
      expect: {function_response: *denied, turn_finished: {status: cancelled}}
    - call: *refund
      approval: {approved: true}
      expect: {function_call: {runBy: server}, function_response: {isError: false}, text: {$contains: '39.90'}}
