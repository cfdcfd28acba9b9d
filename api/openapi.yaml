openapi: 3.0.3
info:
  title: Hearth
  version: 0.1.0
  description: |
    A private assistant over HTTP. An app names a session and posts a message; Hearth keeps the conversation, runs the
    tool loop on a local model and streams events.

    A request body is UTF-8 JSON whatever its `Content-Type` says, of at most 8 MiB (an import, 12 MiB) and 64 levels.
    An optional property that is null counts as absent, an enum value may have any letter case, and `64.0` is an
    integer. Errors are RFC 9457 problems with a stable `code`. An invalid request is rejected before a stream begins.
    A query parameter or a body that an operation does not declare is a 400.

    Every token has an owner, and sees a server with only that owner's sessions. An operation marked
    `x-requires-main-token` is 403 `forbidden` for an issued token. A W3C `traceparent` header is the parent of a
    turn's OpenTelemetry spans.
  license:
    name: Apache-2.0
    url: https://www.apache.org/licenses/LICENSE-2.0
servers:
  - url: http://127.0.0.1:8080
security:
  - bearer: []
tags:
  - {name: sessions, description: Conversations and their lifecycle.}
  - {name: turns, description: A message and the work that answers it.}
  - {name: direct, description: Model calls that create no session.}
  - {name: server, description: 'Agents, state and memory of the server.'}
  - {name: owners, description: Owners and their tokens.}

paths:
  /sessions:
    get:
      tags: [sessions]
      operationId: listSessions
      summary: List or search sessions, most recently used first
      description: The first page fixes the order, so the pages list every session that existed throughout exactly once.
      parameters:
        - name: pageSize
          in: query
          description: Sessions per page; 100 by default.
          schema: {type: integer, minimum: 1, maximum: 1000}
        - name: pageToken
          in: query
          description: The `nextPageToken` of the previous page.
          schema: {type: string, pattern: '^[0-9]{1,19}$'}
        - name: q
          in: query
          description: |
            Lists only the sessions whose title or messages match this text, each with a `snippet`. It is text, not query
            syntax. Send the same value with every page.
          allowEmptyValue: true
          schema: {type: string, maxLength: 256}
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SessionList'}
        default: {$ref: '#/components/responses/Rejection'}
    delete:
      tags: [sessions]
      operationId: clearAllSessions
      summary: Delete all sessions
      description: Deletes every session of the token's owner, ends its single turns and `/generate` calls, and removes their KV cache.
      responses:
        '204': {description: All sessions are deleted.}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    put:
      tags: [sessions]
      operationId: getOrCreateSession
      summary: Get or create a session
      description: |
        `instructions` and `tools`, when given, apply from the next turn on. `history` imports into a new session, and is
        checked as a whole before anything changes. The body may be an export or the body of `GET /sessions/{id}`, as it
        is. An import can be repeated: if the session's history starts with `history`, the history stays as it is and
        the status is 200; any other existing session is 409 `session_exists`. Its prompt is prefilled in idle time.
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SessionRequest'}
            example: {instructions: You are a concise travel assistant.}
      responses:
        '200':
          description: The session existed.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        '201':
          description: The session is new.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default: {$ref: '#/components/responses/Rejection'}
    get:
      tags: [sessions]
      operationId: getSession
      summary: Read a session as of one instant
      description: PUT imports this body. Follow `activeTurn.cursor` to rejoin an answer in progress.
      responses:
        '200':
          description: The session.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default: {$ref: '#/components/responses/Rejection'}
    patch:
      tags: [sessions]
      operationId: updateSession
      summary: Set the title or the metadata of an existing session
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SessionUpdate'}
            example: {title: Lisbon in May, metadata: {pinned: true}}
      responses:
        '200':
          description: The updated session.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default: {$ref: '#/components/responses/Rejection'}
    delete:
      tags: [sessions]
      operationId: deleteSession
      summary: Delete a session
      description: When this returns, the session's turns have stopped and its history, events, draft and KV cache are gone.
      responses:
        '204': {description: 'The session is deleted, or did not exist.'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/export:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    get:
      tags: [sessions]
      operationId: exportSession
      summary: Export a session as one document that PUT imports
      responses:
        '200':
          description: The export.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SessionExport'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/close:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    post:
      tags: [sessions]
      operationId: closeSession
      summary: Free the id now and purge in the background
      responses:
        '202': {description: The id is free.}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/draft:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    put:
      tags: [sessions]
      operationId: putDraft
      summary: Set the text that the user has typed so far
      description: The draft is prefilled in idle time. It never enters history and never creates a session.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Draft'}
            example: {text: And what about Li}
      responses:
        '202': {description: The draft is accepted.}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/fork:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    post:
      tags: [sessions]
      operationId: forkSession
      summary: Copy a session to a new id
      description: 409 if the new id exists or a turn is running.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ForkRequest'}
            example: {newId: trip-2}
      responses:
        '201':
          description: The copy.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/rewind:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    post:
      tags: [sessions]
      operationId: rewindSession
      summary: Drop a turn and all that follow it
      description: 409 if a turn is running. To edit or regenerate, send a turn with `replaceTurnId`.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RewindRequest'}
            example: {turnId: t4k2m7q3xw5za}
      responses:
        '200':
          description: The truncated session.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/prompt:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    post:
      tags: [turns]
      operationId: previewPrompt
      summary: Show what the model would be sent for a turn
      description: It takes the body of a turn, describes that turn's first model call, and changes nothing.
      requestBody: {$ref: '#/components/requestBodies/TurnBody'}
      responses:
        '200':
          description: The prompt.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Prompt'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/turns:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    post:
      tags: [turns]
      operationId: runTurn
      summary: Send a message and stream the turn
      description: |
        Creates the session if necessary. The turn belongs to the session: dropping the connection changes nothing. With
        `Last-Event-ID` or a known `Idempotency-Key` the request attaches to its turn and starts none.
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/LastEventId'
      requestBody: {$ref: '#/components/requestBodies/TurnBody'}
      responses:
        '200': {$ref: '#/components/responses/Events'}
        '204': {description: '`Last-Event-ID` names the last event; nothing is left.'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/turns/wait:
    parameters:
      - $ref: '#/components/parameters/SessionId'
    post:
      tags: [turns]
      operationId: runTurnWait
      summary: Send a message and get the turn as JSON
      description: Returns when the turn has ended, or is `waiting` for a tool result or an approval.
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/LastEventId'
      requestBody: {$ref: '#/components/requestBodies/TurnBody'}
      responses:
        '200': {$ref: '#/components/responses/TurnState'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/turns/{turnId}:
    parameters:
      - $ref: '#/components/parameters/SessionId'
      - $ref: '#/components/parameters/TurnId'
    get:
      tags: [turns]
      operationId: getTurn
      summary: Read a turn, or long-poll it
      description: A finished turn can be read for 5 minutes; after that it is 410 and only history has it.
      parameters:
        - name: wait
          in: query
          description: Seconds to wait for the turn to end or to need the client.
          schema: {type: number, format: double, minimum: 0, maximum: 300}
      responses:
        '200': {$ref: '#/components/responses/TurnState'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/turns/{turnId}/events:
    parameters:
      - $ref: '#/components/parameters/SessionId'
      - $ref: '#/components/parameters/TurnId'
    get:
      tags: [turns]
      operationId: getTurnEvents
      summary: Rejoin a turn's stream
      description: From the start, or strictly after a cursor. Events that are gone give 410 `events_gone`, never a gap.
      security:
        - bearer: []
        - accessToken: []
      parameters:
        - $ref: '#/components/parameters/LastEventId'
        - name: after
          in: query
          description: A cursor, used when there is no `Last-Event-ID`.
          schema: {type: string, maxLength: 256}
      responses:
        '200': {$ref: '#/components/responses/Events'}
        '204': {description: Nothing is left after the cursor. This is what stops an EventSource.}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/turns/{turnId}/trace:
    parameters:
      - $ref: '#/components/parameters/SessionId'
      - $ref: '#/components/parameters/TurnId'
    get:
      tags: [turns]
      operationId: getTurnTrace
      summary: Read the timings of a turn's model calls and tool calls
      description: It is available while the turn runs, and for as long as its events are. It holds no conversation text.
      responses:
        '200':
          description: The trace so far.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Trace'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/turns/{turnId}/cancel:
    parameters:
      - $ref: '#/components/parameters/SessionId'
      - $ref: '#/components/parameters/TurnId'
    post:
      tags: [turns]
      operationId: cancelTurn
      summary: Cancel a turn and keep the session
      description: Returns once the turn has ended. Cancelling a finished turn changes nothing.
      responses:
        '200': {$ref: '#/components/responses/TurnState'}
        default: {$ref: '#/components/responses/Rejection'}

  /sessions/{id}/turns/{turnId}/tool-results:
    parameters:
      - $ref: '#/components/parameters/SessionId'
      - $ref: '#/components/parameters/TurnId'
    post:
      tags: [turns]
      operationId: postToolResults
      summary: Answer a turn's open calls
      description: |
        The results are checked together. The first answer to a call counts; a repeat, or one that comes after the call
        timed out or was cancelled, changes nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ToolResults'}
            example: {results: [{callId: c7d2k4mq, response: {state: sent}}]}
      responses:
        '200': {$ref: '#/components/responses/TurnState'}
        default: {$ref: '#/components/responses/Rejection'}

  /single-turn:
    post:
      tags: [direct]
      operationId: runSingleTurn
      summary: Run one turn without a session
      description: It ends with its request. Its temporary `sessionId` is unlisted and serves to post tool results.
      requestBody: {$ref: '#/components/requestBodies/SingleTurnBody'}
      responses:
        '200': {$ref: '#/components/responses/Events'}
        default: {$ref: '#/components/responses/Rejection'}

  /single-turn/wait:
    post:
      tags: [direct]
      operationId: runSingleTurnWait
      summary: Run a single turn and get it as JSON
      description: The model is offered no tool that would wait for the client.
      requestBody: {$ref: '#/components/requestBodies/SingleTurnBody'}
      responses:
        '200': {$ref: '#/components/responses/TurnState'}
        default: {$ref: '#/components/responses/Rejection'}

  /generate:
    post:
      tags: [direct]
      operationId: generate
      summary: Make one model call on your own contents
      description: The model sees only what the body gives, and nothing is recorded. Calls are reported, never run.
      requestBody: {$ref: '#/components/requestBodies/GenerateBody'}
      responses:
        '200': {$ref: '#/components/responses/Events'}
        default: {$ref: '#/components/responses/Rejection'}

  /generate/wait:
    post:
      tags: [direct]
      operationId: generateWait
      summary: Make one model call and get it as JSON
      description: The model's calls, if any, are in `pendingCalls`.
      requestBody: {$ref: '#/components/requestBodies/GenerateBody'}
      responses:
        '200': {$ref: '#/components/responses/TurnState'}
        default: {$ref: '#/components/responses/Rejection'}

  /count-tokens:
    post:
      tags: [direct]
      operationId: countTokens
      summary: Count the prompt that `/generate` would send
      description: 503 `model_not_ready` until the model is loaded.
      requestBody: {$ref: '#/components/requestBodies/GenerateBody'}
      responses:
        '200':
          description: The count.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TokenCount'}
        default: {$ref: '#/components/responses/Rejection'}

  /agents:
    get:
      tags: [server]
      operationId: listAgents
      summary: List the agents that the token may use
      responses:
        '200':
          description: The agents, in the order of `--agent`.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/AgentList'}
        default: {$ref: '#/components/responses/Rejection'}

  /tokens:
    post:
      tags: [owners]
      operationId: createToken
      x-requires-main-token: true
      summary: Issue a token for an owner
      description: Only its hash is kept, in memory or in `--data-dir`. 403 `forbidden` under `--no-auth`.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TokenRequest'}
            example: {owner: user-17, expiresIn: 3600}
      responses:
        '201':
          description: The token. No later response has its secret.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/IssuedToken'}
        default: {$ref: '#/components/responses/Rejection'}
    get:
      tags: [owners]
      operationId: listTokens
      x-requires-main-token: true
      summary: List the unexpired issued tokens, oldest first
      parameters:
        - name: owner
          in: query
          description: Lists only this owner's.
          schema: {$ref: '#/components/schemas/Owner'}
      responses:
        '200':
          description: The tokens, without their secrets.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TokenList'}
        default: {$ref: '#/components/responses/Rejection'}

  /tokens/{id}:
    delete:
      tags: [owners]
      operationId: revokeToken
      x-requires-main-token: true
      summary: Revoke a token
      description: Its streams, waits, single turns and `/generate` calls end. The owner's sessions and their turns stay.
      parameters:
        - name: id
          in: path
          required: true
          description: The token's `id`, not its secret.
          schema: {type: string, pattern: '^[a-zA-Z0-9_.-]{1,128}$'}
      responses:
        '204': {description: 'The token is revoked, or did not exist.'}
        default: {$ref: '#/components/responses/Rejection'}

  /owners/{owner}:
    delete:
      tags: [owners]
      operationId: deleteOwner
      x-requires-main-token: true
      summary: Revoke an owner's tokens and delete its sessions
      description: When this returns, every session is gone as after `DELETE /sessions/{id}`.
      parameters:
        - name: owner
          in: path
          required: true
          schema: {$ref: '#/components/schemas/Owner'}
          example: user-17
      responses:
        '204': {description: 'The owner is deleted, or did not exist.'}
        default: {$ref: '#/components/responses/Rejection'}

  /memory/trim:
    post:
      tags: [server]
      operationId: trimMemory
      x-requires-main-token: true
      summary: Return memory to the operating system
      description: History stays. At level `model`, model calls in progress finish first.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TrimRequest'}
            example: {level: cache}
      responses:
        '204': {description: Trimmed.}
        default: {$ref: '#/components/responses/Rejection'}

  /status:
    get:
      tags: [server]
      operationId: getStatus
      summary: Get the model's state and the memory usage
      description: The counts and sizes are those of the token's owner. `/metrics` has the totals.
      responses:
        '200':
          description: The status.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Status'}
        default: {$ref: '#/components/responses/Rejection'}

  /healthz:
    get:
      tags: [server]
      operationId: getHealth
      summary: Whether Hearth is listening
      description: HEAD is also accepted.
      security: []
      responses:
        '200':
          description: Hearth is listening, whatever the model's state.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Health'}
        default: {$ref: '#/components/responses/Rejection'}

  /metrics:
    get:
      tags: [server]
      operationId: getMetrics
      x-requires-main-token: true
      summary: Metrics for Prometheus
      responses:
        '200':
          description: The text exposition format.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: '#/components/responses/Rejection'}

  /openapi.yaml:
    get:
      tags: [server]
      operationId: getContract
      summary: This contract
      security: []
      responses:
        '200':
          description: OpenAPI 3.0.3.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: '#/components/responses/Rejection'}

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: The main token, which `hearth token` prints, or one that `POST /tokens` issued.
    accessToken:
      type: apiKey
      in: query
      name: access_token
      description: The same token, for EventSource, which cannot send headers.

  parameters:
    SessionId:
      name: id
      in: path
      required: true
      schema: {$ref: '#/components/schemas/SessionId'}
      example: trip
    TurnId:
      name: turnId
      in: path
      required: true
      schema: {$ref: '#/components/schemas/TurnId'}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: |
        Makes a retry safe. The same key and body attach to the first request's turn; another body is 422
        `idempotency_key_reused`; the key of a turn whose events or session are gone is 410 `events_gone`.
      schema: {type: string, minLength: 1, maxLength: 256}
    LastEventId:
      name: Last-Event-ID
      in: header
      description: The id of the last event received, `<turnId>:<seq>`.
      schema: {type: string, maxLength: 256}

  requestBodies:
    TurnBody:
      required: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/TurnRequest'}
          example: {text: 'What should I see in Lisbon?'}
    SingleTurnBody:
      required: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/SingleTurnRequest'}
          example: {instructions: Answer with a title of three words., text: A weekend in Lisbon with two children}
    GenerateBody:
      required: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/GenerateRequest'}
          example:
            contents:
              - {role: USER, parts: [{text: I am going to Lisbon.}]}
              - {role: MODEL, parts: [{text: 'Enjoy it!'}]}
              - {role: USER, parts: [{text: 'Where am I going?'}]}

  responses:
    Events:
      description: |
        Server-sent events, each with `id: <turnId>:<seq>`, `event: <type>` and one line of JSON. A comment goes out
        every 5 s of silence. A stream that stops before `turn_finished` was interrupted: rejoin it.
      content:
        text/event-stream:
          schema: {$ref: '#/components/schemas/AgentEvent'}
    TurnState:
      description: The turn.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Turn'}
    Rejection:
      description: The request was rejected. 429 and 503 carry `Retry-After`.
      content:
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}

  schemas:
    SessionId:
      type: string
      description: 1 to 128 of `a-z A-Z 0-9 _ . -`, but not `.` or `..`.
      pattern: '^[a-zA-Z0-9_.-]{1,128}$'
    TurnId:
      type: string
      pattern: '^[a-zA-Z0-9_.-]{1,128}$'
    AgentName:
      type: string
      description: |
        A name of `GET /agents`; by default, the first that the token may use. A session keeps the agent that it was
        created with. 404 `agent_not_found` for a name that is unknown or outside the token's `agents`.
      maxLength: 256
    Owner:
      type: string
      description: 1 to 255 bytes of printable text, such as a user id, compared exactly. Not `.` or `..`.
      minLength: 1
      maxLength: 255
    JsonValue:
      description: Any JSON value, up to 56 levels deep. Its digits and key order are kept.
      nullable: true
      x-go-type: json.RawMessage
      x-go-type-skip-optional-pointer: true
    JsonObject:
      type: object
      description: A JSON object, up to 56 levels deep. Its digits and key order are kept.
      additionalProperties: true
      x-go-type: json.RawMessage
      x-go-type-skip-optional-pointer: true

    Content:
      type: object
      description: One entry of history. Calls belong to MODEL entries, and their responses to the USER entry that follows.
      additionalProperties: false
      required: [role, parts]
      properties:
        role: {type: string, enum: [USER, MODEL]}
        turnId: {$ref: '#/components/schemas/TurnId'}
        status: {$ref: '#/components/schemas/Outcome'}
        finishReason: {$ref: '#/components/schemas/FinishReason'}
        error: {$ref: '#/components/schemas/TurnError'}
        parts:
          type: array
          items: {$ref: '#/components/schemas/Part'}
    Outcome:
      type: string
      description: How a turn ended. In history it is on the turn's last MODEL entry, with `finishReason` and `error`.
      enum: [completed, cancelled, failed]
    Part:
      type: object
      description: Exactly one of the properties.
      additionalProperties: false
      minProperties: 1
      maxProperties: 1
      properties:
        text: {type: string}
        functionCall: {$ref: '#/components/schemas/FunctionCall'}
        functionResponse: {$ref: '#/components/schemas/FunctionResponse'}
    FunctionCall:
      type: object
      additionalProperties: false
      required: [callId, name, args]
      properties:
        callId: {type: string, minLength: 1, maxLength: 128}
        name: {type: string, minLength: 1, maxLength: 128}
        args: {$ref: '#/components/schemas/JsonObject'}
    FunctionResponse:
      type: object
      description: |
        A call that started but whose result Hearth never received has `isError` and the response
        `{"error": "outcome_unknown", ...}`: its side effect may or may not have happened.
      additionalProperties: false
      required: [callId, name, response]
      properties:
        callId: {type: string, minLength: 1, maxLength: 128}
        name: {type: string, minLength: 1, maxLength: 128}
        response: {$ref: '#/components/schemas/JsonValue'}
        isError: {type: boolean}
    Tool:
      type: object
      description: A tool that the app runs. `parameters` is a JSON Schema for an object; without it the tool takes no arguments.
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, pattern: '^[a-zA-Z0-9_.-]{1,64}$'}
        description: {type: string}
        parameters: {$ref: '#/components/schemas/JsonObject'}
        needsApproval: {type: boolean}
      example:
        name: order
        description: Look up an order by its number.
        parameters: {type: object, properties: {id: {type: integer}}, required: [id]}
    Tools:
      type: array
      description: They come after the agent file's tools and the session's. A duplicate name is rejected; at most 1024 in total.
      maxItems: 1024
      items: {$ref: '#/components/schemas/Tool'}
    Options:
      type: object
      description: Each one given replaces the agent file's.
      additionalProperties: false
      properties:
        temperature: {type: number, format: double, minimum: 0, maximum: 2}
        topK: {type: integer, minimum: 0, maximum: 1000000}
        topP: {type: number, format: double, minimum: 0, maximum: 1}
        minP: {type: number, format: double, minimum: 0, maximum: 1, description: Excludes tokens whose probability is below this fraction of the most likely token's.}
        presencePenalty: {type: number, format: double, minimum: -2, maximum: 2, description: Subtracted from the logit of each token that has already occurred; 0 is off.}
        repetitionPenalty: {type: number, format: double, minimum: 0.01, maximum: 2, description: Scales down the logit of each token that has already occurred; 1 is off.}
        seed: {type: integer, minimum: 0, maximum: 2147483647}
        maxOutputTokens: {type: integer, minimum: 1, maximum: 1000000, description: For each model call.}
        stop:
          type: array
          maxItems: 16
          items: {type: string, minLength: 1, maxLength: 256}
        thinking: {type: boolean, description: 'Off by default. When on, it arrives as `reasoning` events.'}
        toolChoice:
          type: string
          description: '`required` makes the first model call use a tool; `none` offers no tools.'
          enum: [auto, required, none]

    SessionRequest:
      type: object
      description: Every property of `Session` and `SessionExport` is accepted.
      additionalProperties: false
      properties:
        instructions: {type: string, description: Replaces the agent file's.}
        tools: {$ref: '#/components/schemas/Tools'}
        history:
          type: array
          items: {$ref: '#/components/schemas/Content'}
        createdAt: {type: string, format: date-time, description: Applies to a new session only.}
        updatedAt: {type: string, format: date-time, description: Applies to a new session only.}
        version: {type: integer, minimum: 1, maximum: 1, description: The version of the export format.}
        id: {type: string, description: Ignored. The path names the session.}
        droppedTurns: {type: integer, description: Ignored. The model sees as many turns as fit.}
        activeTurn: {$ref: '#/components/schemas/JsonObject'}
        queuedTurns:
          type: array
          description: Ignored, like `activeTurn`. An import starts no turn.
          items: {$ref: '#/components/schemas/JsonObject'}
        agent: {$ref: '#/components/schemas/AgentName'}
        title: {type: string, description: As in `SessionUpdate`.}
        metadata: {$ref: '#/components/schemas/JsonObject'}
    SessionUpdate:
      type: object
      description: |
        Each property that is given replaces the session's. `metadata` is the app's own object of up to 4 KiB, which the
        model never sees; `{}` removes it.
      additionalProperties: false
      properties:
        title: {type: string, description: 'Up to 256 characters. An empty one restores the default, the start of the first message.'}
        metadata: {$ref: '#/components/schemas/JsonObject'}
    SessionExport:
      type: object
      required: [version, id, history, createdAt, updatedAt]
      properties:
        version: {type: integer, description: 'The version of the export format, 1.'}
        id: {$ref: '#/components/schemas/SessionId'}
        instructions: {type: string, description: 'The session''s own, if it has any.'}
        tools: {$ref: '#/components/schemas/Tools'}
        history:
          type: array
          description: The same as `Session.history`.
          items: {$ref: '#/components/schemas/Content'}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
        agent: {$ref: '#/components/schemas/AgentName'}
        title: {type: string, description: 'The session''s own, if it has any.'}
        metadata: {$ref: '#/components/schemas/JsonObject'}
    InstanceId:
      type: string
      description: Identifies this server process. When it changes, Hearth has restarted, and without `--data-dir` its earlier sessions are gone.
    SessionSummary:
      type: object
      required: [id, title, turnCount, busy, createdAt, updatedAt]
      properties:
        id: {$ref: '#/components/schemas/SessionId'}
        title: {type: string, description: 'The session''s own, or else the start of the first message.'}
        turnCount: {type: integer}
        busy: {type: boolean, description: A turn is in progress.}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time, description: When history last changed.}
        agent: {$ref: '#/components/schemas/AgentName'}
        metadata: {$ref: '#/components/schemas/JsonObject'}
        snippet: {type: string, description: 'With `q`: plain text around a match.'}
    SessionList:
      type: object
      required: [sessions, instanceId]
      properties:
        instanceId: {$ref: '#/components/schemas/InstanceId'}
        sessions:
          type: array
          items: {$ref: '#/components/schemas/SessionSummary'}
        nextPageToken: {type: string}
    Session:
      type: object
      required: [id, history, droppedTurns, createdAt, updatedAt]
      properties:
        id: {$ref: '#/components/schemas/SessionId'}
        instructions: {type: string, description: 'The session''s own, if it has any.'}
        tools: {$ref: '#/components/schemas/Tools'}
        history:
          type: array
          description: Every finished turn, then the message of the active one. That turn's other entries follow when it ends.
          items: {$ref: '#/components/schemas/Content'}
        activeTurn: {$ref: '#/components/schemas/Turn'}
        queuedTurns:
          type: array
          items: {$ref: '#/components/schemas/Turn'}
        droppedTurns: {type: integer, description: How many of the oldest turns the model no longer sees.}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
        agent: {$ref: '#/components/schemas/AgentName'}
        title: {type: string, description: 'The session''s own, if it has any.'}
        metadata: {$ref: '#/components/schemas/JsonObject'}
    Draft:
      type: object
      additionalProperties: false
      required: [text]
      properties:
        text: {type: string}
    ForkRequest:
      type: object
      additionalProperties: false
      required: [newId]
      properties:
        newId: {$ref: '#/components/schemas/SessionId'}
    RewindRequest:
      type: object
      additionalProperties: false
      required: [turnId]
      properties:
        turnId: {$ref: '#/components/schemas/TurnId'}

    MessageParts:
      type: array
      description: The message as text parts, instead of `text`.
      minItems: 1
      items: {$ref: '#/components/schemas/Part'}
    TurnRequest:
      type: object
      description: Give `text` or `parts`. With `responseSchema`, a JSON Schema, the answer validates or the turn fails and says why.
      additionalProperties: false
      properties:
        text: {type: string, minLength: 1}
        parts: {$ref: '#/components/schemas/MessageParts'}
        tools: {$ref: '#/components/schemas/Tools'}
        options: {$ref: '#/components/schemas/Options'}
        responseSchema: {$ref: '#/components/schemas/JsonObject'}
        ifBusy:
          type: string
          description: |
            When the session has a turn: wait in order (the default; 8 at most, then 429 `queue_full`), get 409
            `session_busy`, or cancel the running and queued turns.
          enum: [queue, reject, interrupt]
        mustExist: {type: boolean, description: Get 404 `session_not_found` rather than a new session.}
        replaceTurnId:
          type: string
          pattern: '^[a-zA-Z0-9_.-]{1,128}$'
          description: |
            Edit or regenerate, atomically. The model sees the history before this turn. That turn and all later ones are
            removed just before the new turn's first `text_message` or `function_call` event, or when it completes. If the
            request is rejected, or the turn fails or is cancelled before then, history is unchanged and does not get the
            new message. Implies `mustExist`. 404 `turn_not_found` for an unknown turn; 409 `session_busy` if the session
            has a turn in progress, unless `ifBusy` is `interrupt`, with which this may also name the running turn.
        agent: {$ref: '#/components/schemas/AgentName'}
    SingleTurnRequest:
      type: object
      description: Give `text` or `parts`.
      additionalProperties: false
      properties:
        text: {type: string, minLength: 1}
        parts: {$ref: '#/components/schemas/MessageParts'}
        instructions: {type: string, description: Replaces the agent file's.}
        tools: {$ref: '#/components/schemas/Tools'}
        options: {$ref: '#/components/schemas/Options'}
        responseSchema: {$ref: '#/components/schemas/JsonObject'}
        agent: {$ref: '#/components/schemas/AgentName'}
    GenerateRequest:
      type: object
      description: '`sessionId` is only the key of the KV cache, which a DELETE of that id removes.'
      additionalProperties: false
      required: [contents]
      properties:
        contents:
          type: array
          description: The conversation so far. To generate, it must end with a USER entry.
          minItems: 1
          items: {$ref: '#/components/schemas/Content'}
        sessionId: {$ref: '#/components/schemas/SessionId'}
        instructions: {type: string}
        tools: {$ref: '#/components/schemas/Tools'}
        options: {$ref: '#/components/schemas/Options'}
        responseSchema: {$ref: '#/components/schemas/JsonObject'}
    ToolResults:
      type: object
      additionalProperties: false
      required: [results]
      properties:
        results:
          type: array
          minItems: 1
          maxItems: 128
          items: {$ref: '#/components/schemas/ToolResult'}
    ToolResult:
      type: object
      description: |
        Give `response` or `approved`. A server's call that needs approval takes `approved`. A client's call takes
        `response`, which also approves it; after `approved: true` it stays open for its response.
      additionalProperties: false
      required: [callId]
      properties:
        callId: {type: string, maxLength: 128}
        response: {$ref: '#/components/schemas/JsonValue'}
        isError: {type: boolean}
        approved: {type: boolean}

    Turn:
      type: object
      description: '`finishReason`, `usage` and `error` appear once the turn has ended.'
      required: [sessionId, turnId, sessionCreated, status, text, pendingCalls, cursor]
      properties:
        sessionId: {type: string}
        turnId: {$ref: '#/components/schemas/TurnId'}
        sessionCreated: {type: boolean}
        status:
          type: string
          enum: [queued, running, waiting, completed, cancelled, failed]
        text: {type: string, description: 'Every text delta up to `cursor`, joined.'}
        pendingCalls:
          type: array
          description: The calls that wait for the client.
          items: {$ref: '#/components/schemas/FunctionCallEvent'}
        cursor: {type: string, description: The id of the last event so far.}
        replaceTurnId: {type: string, description: 'The request''s `replaceTurnId`, if it had one.'}
        warnings:
          type: array
          description: The `warning` events up to `cursor`, if there are any.
          items: {$ref: '#/components/schemas/WarningEvent'}
        finishReason: {$ref: '#/components/schemas/FinishReason'}
        usage: {$ref: '#/components/schemas/Usage'}
        error: {$ref: '#/components/schemas/TurnError'}
    FinishReason:
      type: string
      description: '`tool_calls` occurs on `/generate` only.'
      enum: [stop, length, max_turns, tool_calls, cancelled, error]
    Usage:
      type: object
      description: Summed over the turn's model calls. `cachedTokens` is the part of `promptTokens` that was in the KV cache.
      required: [promptTokens, cachedTokens, outputTokens]
      properties:
        promptTokens: {type: integer}
        cachedTokens: {type: integer}
        outputTokens: {type: integer}
    TurnError:
      type: object
      additionalProperties: false
      required: [code, detail]
      properties:
        code: {type: string, example: engine_failed}
        detail: {type: string}

    AgentEvent:
      oneOf:
        - $ref: '#/components/schemas/TurnStartedEvent'
        - $ref: '#/components/schemas/ProgressEvent'
        - $ref: '#/components/schemas/TextMessageEvent'
        - $ref: '#/components/schemas/ReasoningEvent'
        - $ref: '#/components/schemas/FunctionCallEvent'
        - $ref: '#/components/schemas/FunctionResponseEvent'
        - $ref: '#/components/schemas/CompactedEvent'
        - $ref: '#/components/schemas/WarningEvent'
        - $ref: '#/components/schemas/TurnFinishedEvent'
      discriminator:
        propertyName: type
        mapping:
          turn_started: '#/components/schemas/TurnStartedEvent'
          progress: '#/components/schemas/ProgressEvent'
          text_message: '#/components/schemas/TextMessageEvent'
          reasoning: '#/components/schemas/ReasoningEvent'
          function_call: '#/components/schemas/FunctionCallEvent'
          function_response: '#/components/schemas/FunctionResponseEvent'
          compacted: '#/components/schemas/CompactedEvent'
          warning: '#/components/schemas/WarningEvent'
          turn_finished: '#/components/schemas/TurnFinishedEvent'
    TurnStartedEvent:
      type: object
      description: Always first, and sent at once.
      required: [type, sessionId, turnId, sessionCreated]
      properties:
        type: {type: string, enum: [turn_started]}
        sessionId: {type: string}
        turnId: {$ref: '#/components/schemas/TurnId'}
        sessionCreated: {type: boolean, description: 'This turn created the session. If you expected it to exist, it was evicted.'}
    ProgressEvent:
      type: object
      description: Why there is no text yet. `loading` counts bytes of a download and `prefill` tokens; `total` is 0 when unknown.
      required: [type, stage, done, total]
      properties:
        type: {type: string, enum: [progress]}
        stage: {type: string, enum: [queued, loading, prefill]}
        done: {type: integer, format: int64}
        total: {type: integer, format: int64}
    TextMessageEvent:
      type: object
      description: |
        Partials are deltas; those that wait for a reader go out merged. Each model call's text then comes once whole,
        also when it was truncated.
      required: [type, text, isPartial]
      properties:
        type: {type: string, enum: [text_message]}
        text: {type: string}
        isPartial: {type: boolean}
    ReasoningEvent:
      type: object
      description: A delta of the model's thinking. It never enters history.
      required: [type, text]
      properties:
        type: {type: string, enum: [reasoning]}
        text: {type: string}
    FunctionCallEvent:
      type: object
      description: |
        The turn waits for `tool-results` if `runBy` is `client` or `needsApproval` is true, for 5 minutes unless the agent
        file sets another timeout. A call that Hearth rejects, such as one with invalid arguments, is run by `server` and
        gets an error response.
      required: [type, callId, name, args, runBy, needsApproval]
      properties:
        type: {type: string, enum: [function_call]}
        callId: {type: string}
        name: {type: string}
        args: {$ref: '#/components/schemas/JsonObject'}
        runBy: {type: string, enum: [client, server]}
        needsApproval: {type: boolean}
    FunctionResponseEvent:
      type: object
      required: [type, callId, name, response, isError]
      properties:
        type: {type: string, enum: [function_response]}
        callId: {type: string}
        name: {type: string}
        response: {$ref: '#/components/schemas/JsonValue'}
        isError: {type: boolean}
    CompactedEvent:
      type: object
      description: The oldest turns are no longer in the context window. They remain in history.
      required: [type, droppedTurns]
      properties:
        type: {type: string, enum: [compacted]}
        droppedTurns: {type: integer, description: How many the model no longer sees in total.}
    WarningEvent:
      type: object
      description: The turn continues in a degraded state, such as without an MCP server's tools or with a clipped result.
      required: [type, code, detail]
      properties:
        type: {type: string, enum: [warning]}
        code: {type: string, description: Stable; programs switch on it. Later versions may add codes.}
        detail: {type: string}
    TurnFinishedEvent:
      type: object
      description: Exactly one, always last.
      required: [type, status, finishReason, text, usage]
      properties:
        type: {type: string, enum: [turn_finished]}
        status: {$ref: '#/components/schemas/Outcome'}
        finishReason: {$ref: '#/components/schemas/FinishReason'}
        text: {type: string, description: 'Every text delta of the turn, joined.'}
        usage: {$ref: '#/components/schemas/Usage'}
        error: {$ref: '#/components/schemas/TurnError'}

    Prompt:
      type: object
      required: [text, instructions, messages, tools, declaredToolCount, droppedTurns, contextSize, tokens, exact, warnings]
      properties:
        text: {type: string, description: 'The prompt as the chat template renders it; behind `--engine-url`, the messages and tools of the request as JSON.'}
        instructions: {type: string}
        messages:
          type: array
          description: The visible history and the message, encoded and clipped as the model reads them.
          items: {$ref: '#/components/schemas/Content'}
        tools:
          type: array
          description: Those that the model is offered, of `declaredToolCount`.
          items: {$ref: '#/components/schemas/OfferedTool'}
        declaredToolCount: {type: integer}
        droppedTurns: {type: integer, description: How many of the oldest turns the model would not see.}
        contextSize: {type: integer}
        tokens: {$ref: '#/components/schemas/PromptTokens'}
        exact: {type: boolean, description: False if the counts are estimates.}
        warnings:
          type: array
          items: {$ref: '#/components/schemas/WarningEvent'}
    PromptTokens:
      type: object
      description: The parts add up to `total`. `instructions` includes the chat template's fixed text.
      required: [instructions, tools, history, attachments, message, total]
      properties:
        instructions: {type: integer}
        tools: {type: integer}
        history: {type: integer}
        attachments: {type: integer}
        message: {type: integer}
        total: {type: integer}
    OfferedTool:
      type: object
      description: A tool that the model sees. A trace omits `description` and `parameters`.
      required: [name, reason]
      properties:
        name: {type: string}
        reason:
          type: string
          description: |
            `all`: every tool is offered. `matched`: it matches a message. `searched`: the model's search found it.
            `called`: the model called it. `builtin`: it is Hearth's own.
        description: {type: string}
        parameters: {$ref: '#/components/schemas/JsonObject'}
    Trace:
      type: object
      required: [turnId, modelCalls, toolCalls]
      properties:
        turnId: {$ref: '#/components/schemas/TurnId'}
        modelCalls:
          type: array
          items: {$ref: '#/components/schemas/ModelCallTrace'}
        toolCalls:
          type: array
          items: {$ref: '#/components/schemas/ToolCallTrace'}
    ModelCallTrace:
      type: object
      required: [startedAt, durationMs, usage, tools, purpose, outcome]
      properties:
        startedAt: {type: string, format: date-time}
        durationMs: {type: number, format: double}
        timeToFirstTokenMs: {type: number, format: double, description: Absent if the call had no text or reasoning.}
        usage: {$ref: '#/components/schemas/Usage'}
        tools:
          type: array
          items: {$ref: '#/components/schemas/OfferedTool'}
        purpose: {type: string, description: '`step` (it may call a tool), `answer` (it may not), `summary`, or the cause of a retry.'}
        outcome: {type: string, description: '`running`, or a finish reason.'}
    ToolCallTrace:
      type: object
      required: [callId, name, startedAt, durationMs, approvalWaitMs, outcome]
      properties:
        callId: {type: string}
        name: {type: string, description: '`unknown` for a tool that is not declared.'}
        startedAt: {type: string, format: date-time}
        durationMs: {type: number, format: double, description: From the `function_call` event to the response.}
        approvalWaitMs: {type: number, format: double, description: The first part of `durationMs`.}
        outcome: {type: string, description: '`running`, `ok`, `error`, `outcome_unknown`, or why the call was not executed, such as `denied`.'}
    TokenCount:
      type: object
      required: [totalTokens, contextSize, exact]
      properties:
        totalTokens: {type: integer}
        contextSize: {type: integer}
        exact: {type: boolean, description: 'False behind `--engine-url`, and for text far beyond the context size.'}
    TrimRequest:
      type: object
      additionalProperties: false
      required: [level]
      properties:
        level:
          type: string
          description: '`cache` drops the KV cache; `model` also stops the runtime until it is next needed.'
          enum: [cache, model]
    Agent:
      type: object
      required: [name, isDefault, isAvailable, tools, mcpServers]
      properties:
        name: {type: string}
        description: {type: string}
        isDefault: {type: boolean, description: It serves this token's requests that name no agent.}
        isAvailable: {type: boolean, description: False if its file has never been valid.}
        tools:
          type: array
          description: The names of its own tools and of those of its running MCP servers.
          items: {type: string}
        mcpServers:
          type: array
          items: {$ref: '#/components/schemas/McpServerStatus'}
        error: {type: string, description: 'For the main token only: why its changed file was not loaded. The previous version keeps serving.'}
    AgentList:
      type: object
      required: [agents]
      properties:
        agents:
          type: array
          items: {$ref: '#/components/schemas/Agent'}
    TokenRequest:
      type: object
      additionalProperties: false
      required: [owner]
      properties:
        owner: {$ref: '#/components/schemas/Owner'}
        agents:
          type: array
          description: The agents that the token may use; by default all, later ones included.
          minItems: 1
          maxItems: 256
          items: {type: string, minLength: 1, maxLength: 256}
        expiresIn: {type: integer, minimum: 1, maximum: 315360000, description: Seconds until it expires; by default never.}
    Token:
      type: object
      required: [id, owner, createdAt]
      properties:
        id: {type: string}
        owner: {$ref: '#/components/schemas/Owner'}
        agents:
          type: array
          description: Absent for all.
          items: {type: string}
        createdAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time, description: Absent for never.}
    IssuedToken:
      type: object
      description: A `Token` with its secret.
      required: [id, token, owner, createdAt]
      properties:
        id: {type: string}
        token: {type: string, description: The bearer token.}
        owner: {$ref: '#/components/schemas/Owner'}
        agents:
          type: array
          items: {type: string}
        createdAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time}
    TokenList:
      type: object
      required: [tokens]
      properties:
        tokens:
          type: array
          items: {$ref: '#/components/schemas/Token'}
    Health:
      type: object
      required: [status]
      properties:
        status: {type: string, example: ok}
    Status:
      type: object
      description: '`owner` is absent for the main token.'
      required: [version, instanceId, model, sessions, cache, mcpServers]
      properties:
        instanceId: {$ref: '#/components/schemas/InstanceId'}
        version: {type: string}
        model: {$ref: '#/components/schemas/ModelStatus'}
        sessions: {$ref: '#/components/schemas/SessionsStatus'}
        cache: {$ref: '#/components/schemas/CacheStatus'}
        mcpServers:
          type: array
          description: Those of the agents that the token may use.
          items: {$ref: '#/components/schemas/McpServerStatus'}
        owner: {$ref: '#/components/schemas/Owner'}
    ModelStatus:
      type: object
      required: [name, state, supportsTools, contextSize, runtime, restarts]
      properties:
        name: {type: string}
        state: {type: string, enum: [downloading, loading, ready, unloaded, failed]}
        supportsTools: {type: boolean, description: Whether the template can show tools. False until the model has loaded.}
        contextSize: {type: integer, description: 'In tokens. With `--context-size auto` it may change once the model has loaded.'}
        runtime: {type: string, description: 'Where llama-server came from: `flag`, `path`, `github` or `debian`; `remote` behind `--engine-url`; empty until found.'}
        restarts: {type: integer}
        download: {$ref: '#/components/schemas/Download'}
        error: {type: string, description: Why the state is `failed`.}
        device: {type: string, description: '`cpu`, or a name that `--device` takes. Absent until chosen, and behind `--engine-url`.'}
        deviceDescription: {type: string, description: The product name of the device.}
        deviceWarning: {type: string, description: Why Hearth fell back to the CPU.}
    Download:
      type: object
      required: [what, done, total]
      properties:
        what: {type: string, description: '`runtime` or `model` while downloading; for safetensors also `converter`, `conversion` and `quantization`.'}
        done: {type: integer, format: int64}
        total: {type: integer, format: int64}
    SessionsStatus:
      type: object
      required: [count, maxCount, bytes, maxBytes, turns, queuedTurns, readers, evictions, persistent]
      properties:
        count: {type: integer, description: Sessions in memory.}
        maxCount: {type: integer}
        bytes: {type: integer, format: int64}
        maxBytes: {type: integer, format: int64}
        turns: {type: integer, description: 'Turns that have not ended, single turns and `/generate` calls included.'}
        queuedTurns: {type: integer}
        readers: {type: integer, description: Open streams and waits.}
        evictions: {type: integer, format: int64}
        persistent: {type: boolean, description: 'Sessions are stored in `--data-dir`, and survive an eviction and a restart.'}
        storedCount: {type: integer, description: 'Sessions in `--data-dir`, if `persistent`.'}
    CacheStatus:
      type: object
      required: [bytes, maxBytes, snapshots, warmSessions]
      properties:
        bytes: {type: integer, format: int64}
        maxBytes: {type: integer, format: int64}
        snapshots: {type: integer, description: Snapshots of conversations. That of the shared instructions counts in `bytes` only.}
        warmSessions: {type: integer, description: Conversations with a KV cache in a slot or a snapshot.}
    McpServerStatus:
      type: object
      required: [name, state, tools]
      properties:
        name: {type: string}
        state: {type: string, description: '`starting`, `ready` or `failed`.'}
        tools:
          type: array
          items: {type: string}
        error: {type: string, description: For the main token only.}
        agent: {type: string, description: The agent that it belongs to.}
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string, description: Stable; programs switch on it.}
        detail: {type: string, description: The cause and the remedy.}
        promptTokens: {type: integer, description: With `context_overflow`.}
        contextSize: {type: integer, description: With `context_overflow`.}
        reason:
          type: string
          description: |
            With `session_not_found`. `deleted`: a client deleted or closed this id, or deleted all sessions while it was
            known. `evicted`: Hearth removed it to stay within its limits. `unknown`: this process has no record of the id; compare
            `instanceId` with an earlier one to detect a restart.
          enum: [deleted, evicted, unknown]
        instanceId: {$ref: '#/components/schemas/InstanceId'}
      example:
        type: about:blank
        title: Conflict
        status: 409
        code: session_busy
        detail: The session has a turn in progress. Wait for it, or send ifBusy "queue" or "interrupt".
