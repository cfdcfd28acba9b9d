package hearth

import hearth.rest.models.AgentEvent
import hearth.rest.models.Draft
import hearth.rest.models.Options
import hearth.rest.models.Prompt
import hearth.rest.models.Session
import hearth.rest.models.SessionUpdate
import hearth.rest.models.TextMessageEvent
import hearth.rest.models.Trace
import hearth.rest.models.Turn
import hearth.rest.models.TurnRequest
import hearth.rest.models.TurnStartedEvent
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.emitAll
import kotlinx.coroutines.flow.flow
import kotlinx.serialization.json.JsonObject
import okhttp3.Request
import java.io.Closeable
import java.util.UUID
import java.util.concurrent.atomic.AtomicBoolean

/**
 * An open conversation. Once the server has evicted or deleted it, its turns fail with the code `session_not_found`
 * instead of creating an empty one.
 */
class HearthSession internal constructor(
    private val client: HearthClient,
    val id: String,
    /** Whether opening the session created it. */
    val created: Boolean,
    private val toolbox: Toolbox,
) : Closeable {
    private val closed = AtomicBoolean()

    /**
     * Each collection sends [text] as a new turn and emits its events once each, also across dropped connections. A turn
     * that fails emits its last event and then throws. Cancelling the collector leaves the turn running; see [cancel].
     * [replaceTurnId] edits or regenerates that turn atomically.
     */
    fun run(
        text: String,
        options: Options? = null,
        responseSchema: JsonObject? = null,
        ifBusy: TurnRequest.IfBusy? = null,
        replaceTurnId: String? = null,
    ): Flow<AgentEvent> = run(
        TurnRequest(
            text = text,
            options = options,
            responseSchema = responseSchema,
            ifBusy = ifBusy,
            replaceTurnId = replaceTurnId,
        ),
    )

    /** Like the other [run], with every field that the contract has. */
    fun run(request: TurnRequest): Flow<AgentEvent> = flow {
        if (closed.get()) throw HearthException(404, "session_not_found", "The session $id is closed.")
        val call = client.turns.runTurnRequestConfig(id, request.copy(mustExist = true), UUID.randomUUID().toString(), null)
        val start = client.streams.buildRequest(call)
        val events = client.streams.readEvents(null) { cursor -> cursor?.let(::buildEventsRequest) ?: start }
        emitAll(toolbox.answerCalls(events, isOwner = true))
    }

    /** Like [observe], but answers the calls for which this session has the functions. */
    fun rejoin(turn: Turn): Flow<AgentEvent> = toolbox.answerCalls(observe(turn), isOwner = false)

    /**
     * Emits the `activeTurn` of [get] and answers no call: its start, its warnings, the text so far as one delta, the open
     * calls and then the rest.
     */
    fun observe(turn: Turn): Flow<AgentEvent> = flow {
        val started = TurnStartedEvent(TurnStartedEvent.Type.TURN_STARTED, id, turn.turnId, turn.sessionCreated)
        emit(AgentEvent.TurnStartedWrapper(started))
        turn.warnings?.forEach { emit(AgentEvent.WarningWrapper(it)) }
        if (turn.text.isNotEmpty()) {
            emit(AgentEvent.TextMessageWrapper(TextMessageEvent(TextMessageEvent.Type.TEXT_MESSAGE, turn.text, true)))
        }
        turn.pendingCalls.forEach { emit(AgentEvent.FunctionCallWrapper(it)) }
        emitAll(client.streams.readEvents(turn.cursor) { cursor -> buildEventsRequest(cursor ?: turn.cursor) })
    }

    /** The history and the active turn, as of one instant. */
    suspend fun get(): Session = client.sessions.getSession(id)

    /** Replaces the title or the metadata, and returns the session. An empty value removes it. */
    suspend fun update(title: String? = null, metadata: JsonObject? = null): Session =
        client.sessions.updateSession(id, SessionUpdate(title = title, metadata = metadata))

    /** What the model would be sent for [text]. It changes nothing. */
    suspend fun previewPrompt(text: String): Prompt = previewPrompt(TurnRequest(text = text))

    /** Like the other [previewPrompt], with every field that the contract has. */
    suspend fun previewPrompt(request: TurnRequest): Prompt = client.turns.previewPrompt(id, request.copy(mustExist = true))

    /** The timings of a running or recent turn's model calls and tool calls. */
    suspend fun getTrace(turnId: String): Trace = client.turns.getTurnTrace(id, turnId)

    /** One JSON document for [HearthClient.importSession], exactly as the server wrote it. */
    suspend fun export(): String =
        client.executeRequest(client.streams.buildRequest(client.sessions.exportSessionRequestConfig(id))) { it.body.string() }

    /** Sends what the user has typed so far, to be prefilled in idle time. */
    suspend fun draft(text: String): Unit = client.sessions.putDraft(id, Draft(text))

    /** Stops a turn, by default the active one, and keeps the session. Returns once the turn has ended. */
    suspend fun cancel(turnId: String? = null) {
        val targetTurnId = turnId ?: get().activeTurn?.turnId ?: return
        // Not a child of the caller, which may be an approver that the denial cancels.
        CoroutineScope(Dispatchers.IO).async {
            toolbox.denyUnstartedCalls(targetTurnId)
            client.turns.cancelTurn(id, targetTurnId)
        }.await()
    }

    /** Returns once the session and all its state are gone. */
    suspend fun delete(): Unit = client.deleteSession(id)

    /** Cancels running work and evicts the session in the background. It returns at once, so `onCleared` can call it. */
    override fun close() {
        if (!closed.getAndSet(true)) client.closeInBackground(id)
    }

    private fun buildEventsRequest(cursor: String): Request =
        client.streams.buildRequest(client.turns.getTurnEventsRequestConfig(id, cursor.substringBefore(':'), cursor, null))
}
