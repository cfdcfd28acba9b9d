package hearth

import hearth.rest.apis.TurnsApi
import hearth.rest.models.AgentEvent
import hearth.rest.models.FunctionCallEvent
import hearth.rest.models.Tool
import hearth.rest.models.ToolResult
import hearth.rest.models.ToolResults
import hearth.rest.models.TurnStartedEvent
import kotlinx.coroutines.Job
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.cancelChildren
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.job
import kotlinx.coroutines.launch
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import kotlinx.coroutines.withContext
import kotlinx.coroutines.withTimeoutOrNull
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.buildJsonObject
import kotlinx.serialization.json.put
import java.io.IOException
import java.util.concurrent.ConcurrentHashMap
import kotlin.coroutines.cancellation.CancellationException

/** Bounds the delivery of a tool's result after the collector has been cancelled. */
private const val DETACHED_POST_TIMEOUT_MILLIS = 2000L

/**
 * A function of the app that the model may call. [parameters] is a JSON Schema for an object. [run] is called in the
 * collector's context; the model is shown its result, or the message of what it throws.
 */
class FunctionTool(
    val name: String,
    description: String,
    parameters: JsonObject? = null,
    needsApproval: Boolean = false,
    internal val run: suspend (args: JsonObject) -> JsonElement,
) {
    internal val declaration =
        Tool(name = name, description = description, parameters = parameters, needsApproval = needsApproval)
}

/** Decides on a call that needs approval, the server's included. It is asked about one call at a time. */
typealias Approver = suspend (call: FunctionCallEvent) -> Boolean

internal class Toolbox(private val turns: TurnsApi, private val tools: List<FunctionTool>, private val approve: Approver?) {
    /** Serializes the calls of [approve]. */
    private val approvalMutex = Mutex()

    /** The turn of each client call that has not run yet, by call id. Whoever removes an entry decides the call. */
    private val unstarted = ConcurrentHashMap<String, TurnStartedEvent>()

    /**
     * Forwards [events] and answers their calls concurrently. Work on a call is cancelled once it has a response. The client
     * that started the turn ([isOwner]) answers every call, so that the turn does not wait for a timeout; any other, only
     * those for which it has the functions.
     */
    fun answerCalls(events: Flow<AgentEvent>, isOwner: Boolean): Flow<AgentEvent> = flow {
        val jobs = mutableMapOf<String, Job?>()
        try {
            coroutineScope {
                lateinit var turn: TurnStartedEvent
                events.collect { event ->
                    if (event is AgentEvent.TurnStartedWrapper) turn = event.value
                    if (event is AgentEvent.FunctionResponseWrapper) jobs[event.value.callId]?.cancel()
                    val call = (event as? AgentEvent.FunctionCallWrapper)?.value?.takeIf { shouldAnswer(it, isOwner) }
                    val isTracked = isOwner && call?.runBy == FunctionCallEvent.RunBy.CLIENT
                    if (call != null) jobs[call.callId] = null
                    if (call != null && isTracked) unstarted[call.callId] = turn
                    emit(event)
                    if (call != null) jobs[call.callId] = launch { answerCall(turn, call, isTracked) }
                }
                coroutineContext.job.cancelChildren()
            }
        } finally {
            if (isOwner) jobs.keys.forEach(unstarted::remove)
        }
    }

    /** Has the calls recorded as not executed. After a cancel alone, the server would record their outcome as unknown. */
    suspend fun denyUnstartedCalls(turnId: String) {
        for ((callId, turn) in unstarted) {
            if (turn.turnId == turnId && unstarted.remove(callId, turn)) postResult(turn, ToolResult(callId, approved = false))
        }
    }

    private fun shouldAnswer(call: FunctionCallEvent, isOwner: Boolean): Boolean {
        val isClientCall = call.runBy == FunctionCallEvent.RunBy.CLIENT
        val hasFunctions = (approve != null || !call.needsApproval) && (!isClientCall || tools.any { it.name == call.name })
        return (isClientCall || call.needsApproval) && (isOwner || hasFunctions)
    }

    private suspend fun answerCall(turn: TurnStartedEvent, call: FunctionCallEvent, isTracked: Boolean) {
        if (isTracked && !unstarted.containsKey(call.callId)) return // denyUnstartedCalls has decided it
        val approved = !call.needsApproval || approvalMutex.withLock { approve?.invoke(call) == true }
        if (isTracked && unstarted.remove(call.callId) == null) return
        // During the approval, the call may have been resolved by an event that has not been collected yet.
        val openCalls = if (call.needsApproval) postResult(turn, ToolResult(call.callId, approved = approved)) else listOf(call)
        if (!approved || call.runBy != FunctionCallEvent.RunBy.CLIENT || openCalls.none { it.callId == call.callId }) return
        val result = runTool(call)
        try {
            postResult(turn, result)
        } catch (cancellation: CancellationException) {
            // The tool has run, so history needs its result.
            withContext(NonCancellable) {
                withTimeoutOrNull(DETACHED_POST_TIMEOUT_MILLIS) { runCatching { postResult(turn, result) } }
            }
            throw cancellation
        }
    }

    private suspend fun runTool(call: FunctionCallEvent): ToolResult {
        val tool = tools.find { it.name == call.name }
        val response = try {
            if (tool != null) return ToolResult(call.callId, response = tool.run(call.args))
            buildJsonObject {
                put("error", "This client has no function for the tool ${call.name}.")
                put("executed", false)
            }
        } catch (error: Exception) {
            currentCoroutineContext().ensureActive() // a timeout inside the tool is its error; our cancellation is not
            buildJsonObject { put("error", error.message ?: error.toString()) }
        }
        return ToolResult(call.callId, response = response, isError = true)
    }

    /** Returns the calls that are still open. A retry is safe: only the first answer to a call counts. */
    private suspend fun postResult(turn: TurnStartedEvent, result: ToolResult): List<FunctionCallEvent> {
        val backoff = Backoff(connected = true)
        while (true) {
            try {
                return turns.postToolResults(turn.sessionId, turn.turnId, ToolResults(listOf(result))).pendingCalls
            } catch (error: IOException) {
                // The stream reports how the turn ended.
                if ((error as? HearthException)?.status in listOf(404, 410)) return emptyList()
                backoff.waitToRetry(error)
            }
        }
    }
}
