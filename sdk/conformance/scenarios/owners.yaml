- name: a token sees only its owner's sessions
  steps:
    - call: {op: open, session: main}
    - id: issued
      call: {op: createToken, request: {owner: &owner 'team/ann b%41@é', agents: [assistant], expiresIn: 600}}
      expect: {value: {owner: *owner, agents: [assistant]}, requests: {tokens: [{expiresIn: 600}]}}
    - call: {op: createToken, request: {owner: bob}}
      expect: {value: {agents: null, expiresAt: null}}
    - call: {op: listTokens, owner: *owner}
      expect: {value: [{id: '${issued.value.id}', token: null}]}
    - call: &connectOwner {op: connect, url: '${url}', token: '${issued.value.token}'}
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: hi}}
    - call: {op: list}
      expect: {value: [a]}
    - call: {op: listTokens}
      expect: {error: {code: forbidden}}
    - call: {op: connect, url: '${url}', token: '${token}'}
    - call: {op: list}
      expect: {value: [main]}
    - call: {op: deleteOwner, owner: *owner}
    - call: {op: listTokens}
      expect: {value: [{owner: bob}]}
    - call: *connectOwner
    - call: {op: list}
      expect: {error: {code: unauthorized}}

- name: a revoked token is rejected
  steps:
    - id: issued
      call: {op: createToken, request: {owner: ann}}
    - call: {op: revokeToken, id: '${issued.value.id}'}
    - call: {op: connect, url: '${url}', token: '${issued.value.token}'}
    - call: {op: agents}
      expect: {error: {code: unauthorized}}

- name: a token that expires in a turn is an error
  steps:
    - id: issued
      call: {op: createToken, request: {owner: ann, expiresIn: 2}}
    - call: {op: connect, url: '${url}', token: '${issued.value.token}'}
    - call: {op: open, session: a}
    - call: {op: run, session: a, request: {text: count 1000 30}}
      expect: {error: {code: unauthorized}, turn_finished: null}
